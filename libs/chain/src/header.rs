//! The fields of a block header that name other things.

use alloy_primitives::{B256, U256, keccak256};

use crate::rlp::Item;

const DIFFICULTY: usize = 7;
const NUMBER: usize = 8;
const WITHDRAWALS_ROOT: usize = 16;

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
    pub(crate) receipts: B256,
    pub(crate) withdrawals: Option<B256>,
    pub(crate) difficulty: U256,
}

impl Header {
    /// It takes any further fields.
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
            hash: keccak256(stored),
        })
    }
}
