//! The encrypted packets of the key exchange: `size | R | iv | ciphertext | tag`.

use aes::Aes128;
use aes::cipher::{KeyIvInit, StreamCipher};
use alloy_primitives::B256;
use hmac::{Hmac, KeyInit, Mac};
use secp256k1::PublicKey;
use sha2::{Digest, Sha256};

use crate::error::Error;
use crate::key::NodeKey;

const OVERHEAD: usize = 65 + 16 + 32;

/// The packet that only the owner of `recipient` can open.
pub fn seal(recipient: &PublicKey, plain: &[u8]) -> Vec<u8> {
    let sender = NodeKey::generate();
    let iv = rand::random();
    let size = ((plain.len() + OVERHEAD) as u16).to_be_bytes();
    let keys = Keys::derive(sender.agree(recipient));
    let mut text = plain.to_vec();
    keys.apply_cipher(&iv, &mut text);
    let tag = keys.tag(&iv, &text, &size).finalize().into_bytes();
    [&size[..], &sender.0.public_key().serialize_uncompressed(), &iv, &text, &tag].concat()
}

/// What `packet` holds, if it was sealed for `key`.
pub fn open(key: &NodeKey, packet: &[u8]) -> Result<Vec<u8>, Error> {
    let open = || {
        let (size, rest) = packet.split_first_chunk::<2>()?;
        let (sender, rest) = rest.split_first_chunk::<65>()?;
        let (iv, rest) = rest.split_first_chunk::<16>()?;
        let (text, tag) = rest.split_last_chunk::<32>()?;
        let keys = Keys::derive(key.agree(&PublicKey::from_slice(sender).ok()?));
        keys.tag(iv, text, size).verify_slice(tag).ok()?;
        let mut plain = text.to_vec();
        keys.apply_cipher(iv, &mut plain);
        Some(plain)
    };
    open().ok_or(Error::Breach("its handshake does not decrypt"))
}

/// The cipher's key, then the seed of the tag's key.
struct Keys([u8; 32]);

impl Keys {
    fn derive(shared: B256) -> Self {
        Self(Sha256::new().chain_update(1u32.to_be_bytes()).chain_update(shared).finalize().into())
    }

    fn apply_cipher(&self, iv: &[u8; 16], text: &mut [u8]) {
        ctr::Ctr128BE::<Aes128>::new_from_slices(&self.0[..16], iv)
            .expect("the key and the IV have 16 bytes")
            .apply_keystream(text);
    }

    fn tag(&self, iv: &[u8; 16], text: &[u8], size: &[u8; 2]) -> Hmac<Sha256> {
        Hmac::<Sha256>::new_from_slice(&Sha256::digest(&self.0[16..]))
            .expect("HMAC takes a key of any length")
            .chain_update(iv)
            .chain_update(text)
            .chain_update(size)
    }
}
