//! Bytes of any length in a message, and the limit on their size.

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::keys::hex_string;
use crate::limits::MAX_PAYLOAD;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Payload(#[serde(with = "hex_string")] pub Vec<u8>);

impl AsRef<[u8]> for Payload {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub(crate) fn check_size(what: &str, bytes: &[u8]) -> Result<(), Error> {
    match bytes.len() {
        0..=MAX_PAYLOAD => Ok(()),
        size => Err(Error::Invalid(format!("{what} has {size} bytes; the limit is {MAX_PAYLOAD}"))),
    }
}
