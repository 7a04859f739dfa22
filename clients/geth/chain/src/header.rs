//! The fields of a block header that name other things.

use alloy_primitives::{B256, U256, keccak256};

use crate::keys::big_endian;
use crate::part::BlockId;
use crate::rlp::Item;

const DIFFICULTY: usize = 7;
const NUMBER: usize = 8;
const TIME: usize = 11;
const WITHDRAWALS_ROOT: usize = 16;
const BLOB_GAS_USED: usize = 17;

/// The fields of a block header that name other things.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    /// Its own hash.
    pub hash: B256,
    /// Its height.
    pub number: u64,
    /// The hash of the header before it.
    pub parent: B256,
    /// The root of the state after its block.
    pub root: B256,
    pub(crate) uncles: B256,
    pub(crate) transactions: B256,
    /// The root of its receipts.
    pub receipts: B256,
    /// The root of its withdrawals, from Shanghai on.
    pub withdrawals: Option<B256>,
    /// Zero after a merge.
    pub difficulty: U256,
    pub(crate) time: u64,
    pub(crate) field_count: usize,
}

impl Header {
    /// Decodes a stored header. Further fields, which forks add, are allowed.
    pub fn decode(stored: &[u8]) -> Option<Self> {
        let fields = Item::whole(stored)?.items()?;
        let hash = |index: usize| B256::try_from(fields.get(index)?.payload).ok();
        Some(Self {
            number: alloy_rlp::decode_exact(fields.get(NUMBER)?.encoded).ok()?,
            parent: hash(0)?,
            uncles: hash(1)?,
            root: hash(3)?,
            transactions: hash(4)?,
            receipts: hash(5)?,
            withdrawals: hash(WITHDRAWALS_ROOT),
            difficulty: U256::try_from_be_slice(fields[DIFFICULTY].payload)?,
            time: fields.get(TIME).and_then(|time| big_endian(time.payload)).unwrap_or(0),
            field_count: fields.len(),
            hash: keccak256(stored),
        })
    }

    /// Its block.
    pub fn id(&self) -> BlockId {
        BlockId { number: self.number, hash: self.hash }
    }

    /// Whether its block can have blob transactions.
    pub(crate) fn is_after_cancun(&self) -> bool {
        self.field_count > BLOB_GAS_USED
    }
}
