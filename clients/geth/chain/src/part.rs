//! What geth stores of each block.

use alloy_primitives::B256;
use reknit_freezer::{Codec, Layout};
use serde::{Deserialize, Serialize};

use crate::profile::Profile;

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

impl Part {
    /// Its table in the freezer of this client, if it has one.
    pub(crate) fn layout(self, profile: &Profile) -> Option<Layout> {
        let (name, codec) = match self {
            Self::Hash => ("hashes", Codec::Fixed(32)),
            Self::Header => ("headers", Codec::Snappy),
            Self::Body => ("bodies", Codec::Snappy),
            Self::Receipts => ("receipts", Codec::Snappy),
            Self::Number => return None,
            Self::Difficulty => ("diffs", Codec::Number),
            Self::AccessList => ("bals", Codec::Snappy),
            Self::Blobs => ("blobs", Codec::Snappy),
            Self::BorReceipts => ("matic-bor-receipts", Codec::Snappy),
        };
        let is_prunable = match self {
            Self::Hash | Self::Header => profile.prunes_headers,
            Self::Difficulty => profile.keeps_difficulty,
            _ => true,
        };
        Some(Layout { name, codec, is_prunable, is_optional: self == Self::BorReceipts })
    }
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
