//! Public keys, signatures and hashes, and the bytes that are signed.

use std::fmt;
use std::time::Duration;

use ed25519_dalek::VerifyingKey;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub(crate) fn hex_digits(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(text)
}

macro_rules! hex_bytes {
    ($(#[$doc:meta])* $name:ident, $size:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "String")]
        pub struct $name(pub(crate) [u8; $size]);

        impl AsRef<[u8]> for $name {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }

        /// Lower-case `0x` hex. A precision, as in `{:.10}`, cuts it short.
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&format!("0x{}", hex::encode(self.0)))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

pub(crate) use hex_bytes;

hex_bytes!(
    /// A SHA-256 hash. That of a roster's first record is its group id.
    Hash, 32
);
hex_bytes!(
    /// The key that names a guardian, a coordinator or a requester.
    PublicKey, 32
);
hex_bytes!(
    /// An Ed25519 signature.
    Signature, 64
);

impl Hash {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

impl PublicKey {
    /// The starts of several keys, for a message.
    pub fn names<'a>(keys: impl IntoIterator<Item = &'a Self>) -> String {
        keys.into_iter().map(|key| format!("{key:.10}")).collect::<Vec<_>>().join(", ")
    }

    /// Anyone can sign for a weak key, and a second spelling would let one key count twice.
    pub(crate) fn is_sound(&self) -> bool {
        VerifyingKey::from_bytes(&self.0)
            .is_ok_and(|key| !key.is_weak() && key.to_edwards().compress().0 == self.0)
    }
}

/// Bytes to sign or hash. The kind and the group lead, so that no signature fits anywhere else.
pub(crate) struct Statement(pub Vec<u8>);

impl Statement {
    pub fn new(kind: &str, group: Option<Hash>) -> Self {
        Self(Vec::new()).bytes(format!("reknit/guardian/1/{kind}")).hash_or_empty(group)
    }

    pub fn number(mut self, number: u64) -> Self {
        self.0.extend_from_slice(&number.to_be_bytes());
        self
    }

    pub fn time(self, time: Duration) -> Self {
        self.number(time.as_millis().try_into().unwrap_or(u64::MAX))
    }

    pub fn bytes(self, bytes: impl AsRef<[u8]>) -> Self {
        let mut statement = self.number(bytes.as_ref().len() as u64);
        statement.0.extend_from_slice(bytes.as_ref());
        statement
    }

    pub fn hash_or_empty(self, hash: Option<Hash>) -> Self {
        self.bytes(hash.as_ref().map_or(&[][..], Hash::as_ref))
    }

    pub fn keys(self, keys: &[PublicKey]) -> Self {
        keys.iter().fold(self.number(keys.len() as u64), Self::bytes)
    }

    pub fn hash(&self) -> Hash {
        Hash::of(&self.0)
    }
}

/// For `#[serde(with)]`: bytes of any length as `0x` hex.
pub(crate) mod hex_string {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&format!("0x{}", hex::encode(bytes)))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<u8>, D::Error> {
        hex::decode(crate::keys::hex_digits(&String::deserialize(from)?)).map_err(de::Error::custom)
    }
}
