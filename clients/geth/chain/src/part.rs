//! What geth stores of each block.

use alloy_primitives::B256;
use serde::{Deserialize, Serialize};

/// One of the things that geth stores for each block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// The hash of the canonical block at a height.
    Hash,
    /// The header.
    Header,
    /// The transactions, uncles and withdrawals.
    Body,
    /// The receipts.
    Receipts,
    /// The record by which geth finds a block from its hash.
    Number,
    /// The total difficulty, which geth kept before v1.15.
    Difficulty,
    /// The access list of a frozen block. geth can do without it, but not with a table cut short.
    AccessList,
    /// BSC's sidecars of blob transactions.
    Blobs,
    /// bor's receipt for the block's state sync, if it has one.
    BorReceipts,
}

/// A block, by its height and its hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct BlockId {
    /// Its height.
    pub number: u64,
    /// The hash of its header.
    pub hash: B256,
}

/// Whether a body or receipts are those that a header names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Sound,
    /// They are well-formed, and of a fork whose rules are not known here.
    Unjudged,
    Damaged,
}
