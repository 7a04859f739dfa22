//! Bytes that must not be printed.

use std::fmt;

use serde::{Deserialize, Serialize};
use zeroize::Zeroize;

use crate::keys::hex_string;

/// A share, a piece of one, a nonce or a channel's key. It is wiped when dropped.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Secret(#[serde(with = "hex_string")] pub Vec<u8>);

impl Drop for Secret {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}
