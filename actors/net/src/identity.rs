//! The node's secp256k1 key and its file.

use std::fmt;
use std::path::{Path, PathBuf};

use libp2p::PeerId;
use libp2p::identity::{Keypair, secp256k1};
use reknit_store::{DataDir, file};

const KEY_FILE: &str = "identity.key";

/// The key that names this node to its peers.
#[derive(Clone)]
pub struct Identity(secp256k1::Keypair);

/// A key file that cannot be used. It never quotes the file's contents.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum IdentityError {
    /// It could not be read or written.
    #[error(transparent)]
    File(#[from] reknit_store::Error),
    /// It holds something else.
    #[error("{0:?} does not hold a secp256k1 private key as 64 hex digits")]
    Malformed(PathBuf),
}

impl Identity {
    /// A new random key.
    pub fn generate() -> Self {
        Self(secp256k1::Keypair::generate())
    }

    /// The key with this secret, unless it is out of range.
    pub fn from_secret(secret: [u8; 32]) -> Option<Self> {
        secp256k1::SecretKey::try_from_bytes(secret).ok().map(|secret| Self(secret.into()))
    }

    /// Reads a key written as hex, with or without `0x`.
    pub fn load(path: &Path) -> Result<Self, IdentityError> {
        let text = file::read_text(path)?.trim().to_ascii_lowercase();
        hex::FromHex::from_hex(text.strip_prefix("0x").unwrap_or(&text))
            .ok()
            .and_then(Self::from_secret)
            .ok_or_else(|| IdentityError::Malformed(path.into()))
    }

    /// The data directory's key. The first call creates it, readable by its owner alone.
    pub fn load_or_create(datadir: &DataDir) -> Result<Self, IdentityError> {
        let path = datadir.path().join(KEY_FILE);
        if !path.exists() {
            let text = hex::encode(Self::generate().secret()) + "\n";
            // If another process was first, its key stands.
            file::create(&path, text.as_bytes())
                .or_else(|error| if path.exists() { Ok(()) } else { Err(error) })?;
        }
        Self::load(&path)
    }

    /// The libp2p id.
    pub fn peer_id(&self) -> PeerId {
        self.keypair().public().to_peer_id()
    }

    /// The compressed public key.
    pub fn public_key(&self) -> [u8; 33] {
        self.0.public().to_bytes()
    }

    /// The private key, for other protocols that the node speaks under the same name.
    pub fn secret(&self) -> [u8; 32] {
        self.0.secret().to_bytes()
    }

    pub(crate) fn keypair(&self) -> Keypair {
        self.0.clone().into()
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Identity").field(&self.peer_id()).finish()
    }
}
