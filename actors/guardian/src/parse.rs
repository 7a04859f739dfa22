//! Reading hashes, keys, signatures and schemes from text.

use std::str::FromStr;

use crate::error::Error;
use crate::keys::{Hash, PublicKey, Signature, hex_digits};
use crate::threshold::scheme::{Scheme, ThresholdSignature};

macro_rules! parse_hex {
    ($name:ident, $size:literal, $what:literal) => {
        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                let mut bytes = [0; $size];
                hex::decode_to_slice(hex_digits(text), &mut bytes).map_err(|_| {
                    let start: String = text.chars().take(20).collect();
                    let digits = 2 * $size;
                    Error::Invalid(format!("{} is {digits} hex digits, unlike {start:?}…", $what))
                })?;
                Ok(Self(bytes))
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self, Error> {
                text.parse()
            }
        }
    };
}

parse_hex!(Hash, 32, "a hash");
parse_hex!(PublicKey, 32, "a public key");
parse_hex!(Signature, 64, "a signature");
parse_hex!(ThresholdSignature, 64, "a signature");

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
