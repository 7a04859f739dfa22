//! A node's Ed25519 private key: its file, signing with it, and checking its signatures.

use std::fmt;
use std::path::Path;

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use reknit_store::file;
use zeroize::Zeroizing;

use crate::error::Error;
use crate::keys::{PublicKey, Signature, Statement, hex_digits};
use crate::secret::Secret;

const SECRET_LABEL: &str = "reknit-guardian-secret";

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

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Key").field(&self.public()).finish()
    }
}

impl PublicKey {
    pub(crate) fn verify(&self, statement: &Statement, signature: &Signature) -> Result<(), Error> {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        VerifyingKey::from_bytes(&self.0)
            .and_then(|key| key.verify_strict(&statement.0, &signature))
            .map_err(|_| Error::Forged(*self))
    }
}
