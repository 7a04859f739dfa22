//! The kinds of threshold key, and their public halves.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::suite::{self, Suite};
use crate::keys::hex_bytes;
use crate::{Error, PublicKey};

/// The kind of signature that a threshold key makes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scheme {
    /// Ed25519, as in RFC 8032.
    Ed25519 = 0,
    /// Schnorr signatures on secp256k1, as in BIP-340.
    Bip340 = 1,
}

impl Scheme {
    pub(crate) fn suite(self) -> &'static dyn Suite {
        match self {
            Self::Ed25519 => &suite::ED25519,
            Self::Bip340 => &suite::BIP340,
        }
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ed25519 => "ed25519",
            Self::Bip340 => "bip340",
        })
    }
}

impl FromStr for Scheme {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().replace('-', "").as_str() {
            "ed25519" => Ok(Self::Ed25519),
            "bip340" => Ok(Self::Bip340),
            _ => Err(Error::Invalid(
                "the schemes are ed25519 and bip340; FROST makes no ECDSA or BLS signature".into(),
            )),
        }
    }
}

hex_bytes!(
    /// An ordinary signature of its [`Scheme`], made with a threshold key.
    ThresholdSignature, 64, "a signature"
);

/// The public half of the key that the guardians share. It never changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThresholdKey {
    pub(crate) scheme: Scheme,
    pub(crate) public_key: PublicKey,
}

impl ThresholdKey {
    /// The kind of signature that it makes.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// The key as its scheme writes it. For BIP-340 that is the x coordinate.
    pub fn to_bytes(&self) -> [u8; 32] {
        self.public_key.0
    }

    /// Checks that `signature` is this key's, on exactly `message`.
    pub fn verify(&self, message: &[u8], signature: &ThresholdSignature) -> Result<(), Error> {
        let is_valid = self.scheme.suite().verify(&self.to_bytes(), message, &signature.0);
        is_valid.then_some(()).ok_or(Error::Forged(self.public_key))
    }
}

/// Lower-case `0x` hex. A precision, as in `{:.10}`, cuts it short.
impl fmt::Display for ThresholdKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.public_key, f)
    }
}
