//! An account, as the trie holds it and in the slim form of flat states.

use alloy_primitives::B256;
use alloy_rlp::{Encodable, Header};
use alloy_trie::{EMPTY_ROOT_HASH, KECCAK_EMPTY};

/// The four fields of an account. The numbers stay bytes, since nothing here computes with them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Account<'a> {
    nonce: &'a [u8],
    balance: &'a [u8],
    /// The root of its storage trie.
    pub storage_root: B256,
    /// The hash of its code.
    pub code_hash: B256,
}

impl<'a> Account<'a> {
    /// Decodes the value of a leaf of the account trie.
    #[inline]
    pub fn decode(value: &'a [u8]) -> Option<Self> {
        let [nonce, balance, storage_root, code_hash] = fields(value)?;
        let storage_root = B256::try_from(storage_root).ok()?;
        let code_hash = B256::try_from(code_hash).ok()?;
        Some(Self { nonce, balance, storage_root, code_hash })
    }

    /// Decodes the slim form, in which an empty trie and an empty code are empty strings.
    #[inline]
    pub fn decode_slim(value: &'a [u8]) -> Option<Self> {
        let hash_or = |field: &[u8], empty: B256| match field {
            [] => Some(empty),
            hash => B256::try_from(hash).ok(),
        };
        let [nonce, balance, storage_root, code_hash] = fields(value)?;
        let storage_root = hash_or(storage_root, EMPTY_ROOT_HASH)?;
        let code_hash = hash_or(code_hash, KECCAK_EMPTY)?;
        Some(Self { nonce, balance, storage_root, code_hash })
    }

    /// The value of its leaf.
    pub fn encode(&self) -> Vec<u8> {
        encode([self.nonce, self.balance, &self.storage_root[..], &self.code_hash[..]])
    }

    /// Its slim form.
    pub fn encode_slim(&self) -> Vec<u8> {
        let storage_root = if self.has_storage() { &self.storage_root[..] } else { &[] };
        let code_hash = if self.has_code() { &self.code_hash[..] } else { &[] };
        encode([self.nonce, self.balance, storage_root, code_hash])
    }

    /// Whether its storage trie has any node.
    #[inline]
    pub fn has_storage(&self) -> bool {
        self.storage_root != EMPTY_ROOT_HASH
    }

    /// Whether it is a contract.
    #[inline]
    pub fn has_code(&self) -> bool {
        self.code_hash != KECCAK_EMPTY
    }
}

#[inline]
fn fields(mut value: &[u8]) -> Option<[&[u8]; 4]> {
    let mut list = Header::decode_bytes(&mut value, true).ok()?;
    let mut fields: [&[u8]; 4] = [&[]; 4];
    for field in &mut fields {
        *field = Header::decode_bytes(&mut list, false).ok()?;
    }
    // A further field might refer to something that a walk would not see.
    if list.is_empty() && value.is_empty() { Some(fields) } else { None }
}

fn encode(fields: [&[u8]; 4]) -> Vec<u8> {
    let payload_length = fields.iter().map(|field| field.length()).sum();
    let mut value = Vec::with_capacity(payload_length + 2);
    Header { list: true, payload_length }.encode(&mut value);
    for field in fields {
        field.encode(&mut value);
    }
    value
}
