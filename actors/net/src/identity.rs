//! The node's secp256k1 key and its file.

use std::fmt;
use std::path::{Path, PathBuf};

use libp2p::PeerId;
use libp2p::identity::{Keypair, secp256k1};
use reknit_store::{DataDir, file};

const KEY_FILE: &str = "identity.key";
/// The peer id of the key that was last used, by which a lost or replaced key is noticed.
const ID_FILE: &str = "peer-id";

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
    #[error(
        "{0:?} does not hold a secp256k1 private key as 64 hex digits: put the key back. A data \
         directory without that file makes a new one, and so gets another peer id"
    )]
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
        let path = Self::path_in(datadir.path());
        if !path.exists() {
            let text = hex::encode(Self::generate().secret()) + "\n";
            // If another process was first, its key stands.
            file::create(&path, text.as_bytes())
                .or_else(|error| if path.exists() { Ok(()) } else { Err(error) })?;
        }
        let identity = Self::load(&path)?;
        identity.note_id(&path);
        Ok(identity)
    }

    /// The note only serves a warning, so a failure to keep it stops nothing.
    fn note_id(&self, key_path: &Path) {
        let path = key_path.with_file_name(ID_FILE);
        let id = self.peer_id();
        let noted = file::read_text(&path).ok();
        let earlier: Option<PeerId> = noted.and_then(|text| text.trim().parse().ok());
        if earlier == Some(id) {
            return;
        }
        if let Some(earlier) = earlier {
            tracing::warn!(
                "the key in {key_path:?} was lost or replaced: this node was {earlier}, and is now \
                 {id}. Put the old key back, or give its peers the new id"
            );
        }
        file::replace(&path, format!("{id}\n").as_bytes()).ok();
    }

    /// Where [`Self::load_or_create`] keeps the key of the data directory at `datadir`.
    #[doc(hidden)]
    pub fn path_in(datadir: &Path) -> PathBuf {
        datadir.join(KEY_FILE)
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
