//! Ed25519 keys, signatures and hashes, and the bytes that are signed.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use reknit_store::file;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::Error;
use crate::secret::Secret;

pub(crate) fn hex_digits(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(text)
}

macro_rules! hex_bytes {
    ($(#[$doc:meta])* $name:ident, $size:literal, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "String")]
        pub struct $name(pub(crate) [u8; $size]);

        impl AsRef<[u8]> for $name {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                let mut bytes = [0; $size];
                hex::decode_to_slice($crate::keys::hex_digits(text), &mut bytes).map_err(|_| {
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
    Hash, 32, "a hash"
);
hex_bytes!(
    /// The key that names a guardian, a coordinator or a requester.
    PublicKey, 32, "a public key"
);
hex_bytes!(
    /// An Ed25519 signature.
    Signature, 64, "a signature"
);

impl Hash {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

impl PublicKey {
    /// The starts of several keys, for a message.
    pub(crate) fn names<'a>(keys: impl IntoIterator<Item = &'a Self>) -> String {
        keys.into_iter().map(|key| format!("{key:.10}")).collect::<Vec<_>>().join(", ")
    }

    /// Anyone can sign for a weak key, and a second spelling would let one key count twice.
    pub(crate) fn is_sound(&self) -> bool {
        VerifyingKey::from_bytes(&self.0)
            .is_ok_and(|key| !key.is_weak() && key.to_edwards().compress().0 == self.0)
    }

    pub(crate) fn verify(&self, statement: &Statement, signature: &Signature) -> Result<(), Error> {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        VerifyingKey::from_bytes(&self.0)
            .and_then(|key| key.verify_strict(&statement.0, &signature))
            .map_err(|_| Error::Forged(*self))
    }
}

/// A private key. It is never printed.
#[derive(Clone)]
pub struct Key(Box<SigningKey>);

impl Key {
    /// A new random key.
    pub fn generate() -> Self {
        Self::from_secret(rand::random())
    }

    /// The key with this secret.
    pub fn from_secret(secret: [u8; 32]) -> Self {
        Self(Box::new(SigningKey::from_bytes(&secret)))
    }

    /// Reads a file that [`Key::save`] wrote.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let mut text = Zeroizing::new(file::read_text(path)?);
        text.make_ascii_lowercase();
        // The label keeps a public key, which is as long, from being taken for a private one.
        let secret = text.trim().strip_prefix(SECRET_LABEL).and_then(Secret::from_hex);
        secret.as_ref().and_then(Self::from_stored).ok_or_else(|| {
            Error::Invalid(format!(
                "{path:?} is not a guardian key file: expected `{SECRET_LABEL}` and 64 hex digits"
            ))
        })
    }

    /// Writes it to a new file that only its owner can read. An existing file is never replaced.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let digits = self.secret().to_hex();
        let text = Zeroizing::new([SECRET_LABEL, " ", hex_digits(&digits), "\n"].concat());
        Ok(file::create(path, text.as_bytes())?)
    }

    /// Its public half.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    pub(crate) fn secret(&self) -> Secret {
        Secret(self.0.as_bytes().to_vec())
    }

    pub(crate) fn from_stored(secret: &Secret) -> Option<Self> {
        Some(Self(Box::new(SigningKey::from_bytes(secret.0[..].try_into().ok()?))))
    }

    pub(crate) fn sign(&self, statement: &Statement) -> Signature {
        Signature(self.0.sign(&statement.0).to_bytes())
    }
}

const SECRET_LABEL: &str = "reknit-guardian-secret";

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Key").field(&self.public()).finish()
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
        hex::decode(super::hex_digits(&String::deserialize(from)?)).map_err(de::Error::custom)
    }
}
