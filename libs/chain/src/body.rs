//! Judges a block's body by its header.

use std::sync::LazyLock;

use alloy_primitives::{B256, keccak256};
use alloy_rlp::EMPTY_LIST_CODE;
use reknit_trie::{EMPTY_ROOT_HASH, list_root};

use crate::header::Header;
use crate::part::Verdict;
use crate::rlp::Item;

/// Ethereum's own types of transaction go up to this one.
const NEWEST_TYPE: u8 = 4;

static NO_UNCLES: LazyLock<B256> = LazyLock::new(|| keccak256([EMPTY_LIST_CODE]));

/// What the receipts need of a body that is not damaged.
pub struct Body {
    pub verdict: Verdict,
    /// Of each transaction.
    pub types: Vec<u8>,
}

impl Body {
    /// None if it is damaged.
    pub fn judge(header: &Header, stored: &[u8]) -> Option<Self> {
        let fields = Item::whole(stored)?.items()?;
        let (transactions, uncles) = (fields.first()?.items()?, fields.get(1)?);
        let has_uncles = match uncles.encoded {
            [EMPTY_LIST_CODE] => header.uncles == *NO_UNCLES,
            uncles => header.uncles == keccak256(uncles),
        };
        // A typed transaction is stored inside a string, and hashed without it.
        let values: Vec<_> = transactions
            .iter()
            .map(|tx| if tx.is_list { tx.encoded } else { tx.payload })
            .collect();
        let type_of = |tx: &Item<'_>| match tx.is_list {
            true => Some(0),
            false => tx.payload.first().copied().filter(|kind| *kind < 0x80),
        };
        let types = transactions.iter().map(type_of).collect::<Option<_>>()?;
        if !has_uncles || list_root(&values) != header.transactions {
            return None;
        }

        let mut body = Self { verdict: Verdict::Sound, types };
        let Some(root) = header.withdrawals else { return Some(body) };
        let withdrawals = fields.get(2).and_then(|withdrawals| withdrawals.items());
        let encoded = |all: Vec<Item<'_>>| {
            list_root(&all.iter().map(|withdrawal| withdrawal.encoded).collect::<Vec<_>>())
        };
        if withdrawals.map(encoded) != Some(root) {
            // OP's chains keep the root of a contract's storage in that field.
            body.verdict = body.is_of_a_fork().then_some(Verdict::Unjudged)?;
        }
        Some(body)
    }

    pub fn is_of_a_fork(&self) -> bool {
        self.types.iter().any(|kind| *kind > NEWEST_TYPE)
    }
}

/// The body of a block that has nothing in it.
pub fn empty(header: &Header) -> Option<&'static [u8]> {
    let is_empty = header.transactions == EMPTY_ROOT_HASH && header.uncles == *NO_UNCLES;
    match header.withdrawals {
        None if is_empty => Some(&[0xc2, 0xc0, 0xc0]),
        Some(EMPTY_ROOT_HASH) if is_empty => Some(&[0xc3, 0xc0, 0xc0, 0xc0]),
        _ => None,
    }
}
