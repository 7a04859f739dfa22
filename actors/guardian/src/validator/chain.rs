//! The chain that a validator's key serves.

use std::fmt;
use std::str::FromStr;

use arrayvec::ArrayString;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::keys::{PublicKey, Statement};

/// CometBFT's `MaxChainIDLen`.
const LONGEST: usize = 50;

/// The id of a CometBFT chain, as its genesis file gives it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ChainId(ArrayString<LONGEST>);

impl ChainId {
    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for ChainId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // The id is kept for good, so a stray space or line end must not get into it.
        let is_plain = !text.is_empty() && text.trim() == text && !text.contains(char::is_control);
        match ArrayString::from(text) {
            Ok(id) if is_plain => Ok(Self(id)),
            _ => Err(Error::Invalid(format!(
                "a chain id has 1 to {LONGEST} bytes, with no control character and no space around it"
            ))),
        }
    }
}

impl TryFrom<String> for ChainId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<ChainId> for String {
    fn from(id: ChainId) -> Self {
        id.as_str().into()
    }
}

impl fmt::Display for ChainId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What makes a threshold key a validator's. Every sharing of the key has the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Validator {
    pub chain: ChainId,
    /// The public key, if the whole private one has been in one place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported: Option<PublicKey>,
}

impl Validator {
    pub fn append_to(&self, statement: Statement) -> Statement {
        let imported = self.imported.as_ref().map_or(&[][..], PublicKey::as_ref);
        statement.bytes("validator").bytes(self.chain.as_str()).bytes(imported)
    }
}
