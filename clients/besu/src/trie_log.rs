//! A trie log: what one block has changed, with the values from before and after it.

use alloy_primitives::{B256, keccak256};
use alloy_rlp::EMPTY_STRING_CODE;
use reknit_chain::rlp::Item;
use reknit_trie::Account;

use crate::files::as_hash;

const ADDRESS_LENGTH: usize = 20;

/// Places in a [`Change`].
pub const BEFORE: usize = 0;
pub const AFTER: usize = 1;

/// A value before and after the block, as the trie's leaf has it. Each is empty if there is none.
pub type Change<'a> = [&'a [u8]; 2];

/// The changes of one account.
pub struct Changes<'a> {
    /// The hash of its address.
    pub key: B256,
    pub account: Option<Change<'a>>,
    /// Not encoded.
    pub code: Option<Change<'a>>,
    pub slots: Vec<(B256, Change<'a>)>,
}

/// `None` unless Besu would read `stored` as the log of the block `hash`.
pub fn decode(stored: &[u8], hash: B256) -> Option<Vec<Changes<'_>>> {
    let items = Item::whole(stored)?.items()?;
    let (block, accounts) = items.split_first()?;
    if as_hash(block.payload)? != hash {
        return None;
    }
    accounts.iter().map(|account| decode_account(*account)).collect()
}

fn decode_account(stored: Item<'_>) -> Option<Changes<'_>> {
    let [address, account, code, slots] = *stored.items()?.first_chunk()?;
    let account = fields_of(account)?.first_chunk().map(|pair| pair.map(as_leaf));
    let code = fields_of(code)?.first_chunk().map(|pair| pair.map(|own: Item<'_>| own.payload));
    let slots = fields_of(slots)?.into_iter().map(decode_slot).collect::<Option<_>>()?;
    let is_account = |leaf: &&[u8]| leaf.is_empty() || Account::decode(leaf).is_some();
    if address.payload.len() != ADDRESS_LENGTH || !account.iter().flatten().all(is_account) {
        return None;
    }
    Some(Changes { key: keccak256(address.payload), account, code, slots })
}

fn decode_slot(stored: Item<'_>) -> Option<(B256, Change<'_>)> {
    let [slot, before, after] = *stored.items()?.first_chunk()?;
    Some((as_hash(slot.payload)?, [before, after].map(as_leaf)))
}

/// An empty string stands for no change.
fn fields_of(change: Item<'_>) -> Option<Vec<Item<'_>>> {
    if change.encoded == [EMPTY_STRING_CODE] { Some(Vec::new()) } else { change.items() }
}

fn as_leaf(value: Item<'_>) -> &[u8] {
    if value.encoded == [EMPTY_STRING_CODE] { &[] } else { value.encoded }
}
