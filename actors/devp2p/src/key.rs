//! secp256k1 keys as RLPx uses them.

use std::fmt;

use alloy_primitives::{B256, B512};
use secp256k1::ecdsa::{RecoverableSignature, RecoveryId};
use secp256k1::{Message, PublicKey, SecretKey, ecdh};

/// The key that names this node to Ethereum clients. A client accepts one connection per key.
#[derive(Clone)]
pub struct NodeKey(pub(crate) SecretKey);

impl NodeKey {
    /// A new random key.
    pub fn generate() -> Self {
        loop {
            if let Some(key) = Self::from_secret(rand::random()) {
                return key;
            }
        }
    }

    /// The key with this secret, unless it is out of range.
    pub fn from_secret(secret: [u8; 32]) -> Option<Self> {
        SecretKey::from_secret_bytes(secret).ok().map(Self)
    }

    /// The public key as it is sent.
    pub(crate) fn id(&self) -> B512 {
        to_wire(&self.0.public_key())
    }

    /// The x coordinate of the Diffie-Hellman point, unhashed.
    pub(crate) fn agree(&self, other: &PublicKey) -> B256 {
        B256::from_slice(&ecdh::shared_secret_point(other, &self.0)[..32])
    }

    /// `r`, `s` and the recovery id.
    pub(crate) fn sign(&self, digest: B256) -> [u8; 65] {
        let message = Message::from_digest(digest.0);
        let (recovery, compact) =
            RecoverableSignature::sign_ecdsa_recoverable(message, &self.0).serialize_compact();
        let mut signature = [recovery.to_u8(); 65];
        signature[..64].copy_from_slice(&compact);
        signature
    }
}

impl fmt::Debug for NodeKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NodeKey").field(&self.id()).finish()
    }
}

/// The key that made a signature of [`NodeKey::sign`]'s form.
pub(crate) fn recover(digest: B256, signature: &[u8; 65]) -> Option<PublicKey> {
    let recovery = RecoveryId::from_u8_masked(signature[64]);
    let signature = RecoverableSignature::from_compact(&signature[..64], recovery).ok()?;
    signature.recover(Message::from_digest(digest.0)).ok()
}

/// Both coordinates, without the `04` prefix.
pub(crate) fn to_wire(key: &PublicKey) -> B512 {
    B512::from_slice(&key.serialize_uncompressed()[1..])
}

pub(crate) fn from_wire(key: &B512) -> Option<PublicKey> {
    PublicKey::from_slice(&[&[4], key.as_slice()].concat()).ok()
}
