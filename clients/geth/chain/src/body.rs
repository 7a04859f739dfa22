//! Judges a block's body by its header.

use std::sync::LazyLock;

use alloy_primitives::{B256, keccak256};
use alloy_rlp::EMPTY_LIST_CODE;
use reknit_trie::{EMPTY_ROOT_HASH, list_root};

use crate::header::Header;
use crate::part::Verdict;
use crate::profile::{Profile, ReceiptForm};
use crate::rlp::Item;

const BLOB_TYPE: u8 = 3;
/// Nitro's wrapper around a transaction of the chain that it succeeded.
pub const ARBITRUM_LEGACY_TYPE: u8 = 0x78;

static NO_UNCLES: LazyLock<B256> = LazyLock::new(|| keccak256([EMPTY_LIST_CODE]));

/// What the receipts need of a body that is not damaged.
pub struct Body {
    pub(crate) verdict: Verdict,
    /// Of each transaction.
    pub types: Vec<u8>,
}

impl Body {
    /// None if it is damaged.
    pub fn judge(profile: &Profile, header: &Header, stored: &[u8]) -> Option<Self> {
        let fields = Item::whole(stored)?.items()?;
        let (transactions, uncles) = (fields.first()?.items()?, fields.get(1)?);
        let has_uncles = match uncles.encoded {
            [EMPTY_LIST_CODE] => header.uncles == *NO_UNCLES,
            uncles => header.uncles == keccak256(uncles),
        };
        if !has_uncles {
            return None;
        }
        let types: Vec<u8> = transactions.iter().map(type_of).collect::<Option<_>>()?;
        let mut values: Vec<&[u8]> = transactions.iter().map(as_hashed).collect();
        if profile.receipts == ReceiptForm::Arbitrum {
            for value in values.iter_mut().filter(|value| value[0] == ARBITRUM_LEGACY_TYPE) {
                *value = Item::whole(&value[1..])?.items()?.first()?.encoded;
            }
        }
        // Every fork hashes its transactions alike, so that a mismatch is damage whatever their
        // types.
        if list_root(&values) != header.transactions {
            return None;
        }
        if has_its_withdrawals(profile, header, fields.get(2)) {
            return Some(Self { verdict: Verdict::Sound, types });
        }
        if profile.can_judge(&types) {
            None
        } else {
            Some(Self { verdict: Verdict::Unjudged, types })
        }
    }

    /// The transactions of a body, as their hashes are taken.
    pub fn transactions(stored: &[u8]) -> Option<Vec<&[u8]>> {
        let transactions = Item::whole(stored)?.items()?.first()?.items()?;
        Some(transactions.iter().map(as_hashed).collect())
    }

    pub(crate) fn has_blobs(&self) -> bool {
        self.types.contains(&BLOB_TYPE)
    }
}

/// A typed transaction is stored inside a string, and hashed without it.
fn as_hashed<'a>(transaction: &Item<'a>) -> &'a [u8] {
    if transaction.is_list { transaction.encoded } else { transaction.payload }
}

fn type_of(transaction: &Item<'_>) -> Option<u8> {
    if transaction.is_list {
        return Some(0);
    }
    transaction.payload.first().copied().filter(|kind| *kind < 0x80)
}

fn has_its_withdrawals(profile: &Profile, header: &Header, stored: Option<&Item<'_>>) -> bool {
    // BSC has zeros in the field where a block has no withdrawals at all.
    let Some(root) = header.withdrawals.filter(|root| !root.is_zero()) else { return true };
    let Some(withdrawals) = stored.and_then(|list| list.items()) else { return false };
    // From Isthmus on, OP's chains keep the root of a contract's storage in that field.
    if profile.receipts == ReceiptForm::Optimism {
        return withdrawals.is_empty();
    }
    list_root(&withdrawals.iter().map(|withdrawal| withdrawal.encoded).collect::<Vec<_>>()) == root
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

/// A block as `geth import` reads it.
pub fn whole_block(header: &[u8], body: &[u8]) -> Option<Vec<u8>> {
    let mut block = Vec::new();
    crate::rlp::write_list(&[header, Item::whole(body)?.payload], &mut block);
    Some(block)
}
