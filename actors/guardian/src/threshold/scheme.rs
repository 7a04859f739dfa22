//! The kinds of threshold key, and their public halves.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::keys::{PublicKey, hex_bytes};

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

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ed25519 => "ed25519",
            Self::Bip340 => "bip340",
        })
    }
}

hex_bytes!(
    /// An ordinary signature of its [`Scheme`], made with a threshold key.
    ThresholdSignature, 64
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
}

/// Lower-case `0x` hex. A precision, as in `{:.10}`, cuts it short.
impl fmt::Display for ThresholdKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.public_key, f)
    }
}
