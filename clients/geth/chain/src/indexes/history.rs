//! An archive node's index of a history: for each account, slot or node, the states that changed
//! it.
//!
//! The ids of those states lie in numbered blocks, and a list describes each subject's blocks.

use std::ops::Range;

use alloy_rlp::Decodable;
use reknit_kv::{Snapshot, StoreError};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::kind::Index;
use super::sums::{IndexSums, add, spread, subtract};
use crate::history::History;
use crate::history_item::{HistoryKind, old_values, take_varint};
use crate::keys::big_endian;

/// geth builds an index of any other version anew.
const VERSION: u64 = 0;
/// A block's highest id, how many it has, and its number. For trie nodes a bitmap may follow.
const DESCRIPTION_BYTES: usize = 14;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct HistoryIndex {
    kind: HistoryKind,
    /// The items that it covers. Item `n` is indexed under the id `n + 1`.
    pub items: Range<u64>,
}

impl HistoryIndex {
    pub fn inspect(store: &dyn Snapshot, history: &History) -> Result<Option<Self>, StoreError> {
        let marker = Index::of_history(history.kind).marker(store)?.unwrap_or_default();
        let fields = Vec::<u64>::decode(&mut &marker[..]).unwrap_or_default();
        let [VERSION, last] = fields[..] else { return Ok(None) };
        Ok(Some(Self { kind: history.kind, items: history.tail..last.min(history.id) }))
    }

    pub fn add_item(&self, number: u64, parts: &[&[u8]], sums: &mut IndexSums) {
        if !self.items.contains(&number) || sums.items.contains(number) {
            return;
        }
        let accounts = old_values(parts).unwrap_or_default();
        let entries: usize = accounts.iter().map(|account| 1 + account.slots.len()).sum();
        add(&mut sums.history_entries, spread(number + 1).wrapping_mul(entries as u64));
        sums.items.insert(number);
    }

    pub fn add_entry(&self, key: &[u8], value: &[u8], sums: &mut IndexSums) {
        let is_own = |letter: u8| (letter == b't') == (self.kind == HistoryKind::TrieNode);
        let added = match key {
            [b'm', b'b', subject @ .., _, _, _, _] if is_own(subject[0]) => {
                self.add_block(subject, &key[key.len() - 4..], value, sums)
            }
            [b'm', b'b', ..] => Some(()),
            [b'm', subject @ ..] if is_own(subject[0]) => self.add_list(subject, value, sums),
            _ => Some(()),
        };
        if added.is_none() {
            sums.broken.insert(Index::of_history(self.kind));
        }
    }

    /// The sum for the lists gains a term for each block that is described, and loses it again for
    /// the block itself. Blocks of pruned states do not count, since geth removes those at leisure.
    fn block_term(&self, subject: &[u8], number: &[u8], highest: u64, count: u64) -> u64 {
        if highest <= self.items.start {
            return 0;
        }
        let description = spread(highest) ^ count << 32 ^ big_endian(number).unwrap_or(0);
        xxh3_64_with_seed(subject, description)
    }

    fn add_list(&self, subject: &[u8], list: &[u8], sums: &mut IndexSums) -> Option<()> {
        let size = DESCRIPTION_BYTES + bitmap_bytes(subject);
        if !list.len().is_multiple_of(size) {
            return None;
        }
        for description in list.chunks(size) {
            let (highest, count) =
                (big_endian(&description[..8])?, big_endian(&description[8..10])?);
            let term = self.block_term(subject, &description[10..14], highest, count);
            add(sums.history_lists.entry(self.kind).or_default(), term);
        }
        Some(())
    }

    fn add_block(
        &self,
        subject: &[u8],
        number: &[u8],
        block: &[u8],
        sums: &mut IndexSums,
    ) -> Option<()> {
        let ids = decode_block(block, self.kind == HistoryKind::TrieNode)?;
        let term = self.block_term(subject, number, *ids.last()?, ids.len() as u64);
        subtract(sums.history_lists.entry(self.kind).or_default(), term);
        if self.kind == HistoryKind::State {
            for id in ids.into_iter().filter(|id| self.items.contains(&id.wrapping_sub(1))) {
                subtract(&mut sums.history_entries, spread(id));
            }
        }
        Some(())
    }

    pub fn is_damaged(&self, sums: &IndexSums) -> bool {
        let is_summed =
            sums.items.within(self.items.clone()).len() == self.items.clone().count() as u64;
        let lacks_entries =
            self.kind == HistoryKind::State && is_summed && sums.history_entries != 0;
        lacks_entries
            || sums.broken.contains(&Index::of_history(self.kind))
            || sums.history_lists.get(&self.kind).is_some_and(|sum| *sum != 0)
    }
}

/// A subject in the history of trie nodes is three levels of a trie, with a bit for each node in
/// them. The account trie's first subjects are two levels.
fn bitmap_bytes(subject: &[u8]) -> usize {
    match subject {
        [b't', owner @ .., _] if *owner == [0; 32] => 2,
        [b't', ..] => 34,
        _ => 0,
    }
}

/// Ids as varints, each the difference from the one before, but for those at the offsets that the
/// block's end lists.
fn decode_block(block: &[u8], has_extensions: bool) -> Option<Vec<u64>> {
    let (restart_count, rest) = block.split_last()?;
    let (data, restarts) =
        rest.split_at_checked(rest.len().checked_sub(2 * usize::from(*restart_count))?)?;
    let mut restarts = restarts
        .as_chunks()
        .0
        .iter()
        .map(|offset| usize::from(u16::from_be_bytes(*offset)))
        .peekable();
    let (mut ids, mut input) = (Vec::new(), data);
    let mut id: u64 = 0;
    while !input.is_empty() {
        if restarts.next_if_eq(&(data.len() - input.len())).is_some() {
            id = 0;
        }
        id = id.checked_add(take_varint(&mut input)?)?;
        ids.push(id);
        if has_extensions {
            let length = take_varint(&mut input)?;
            input.split_off(..usize::try_from(length).ok()?)?;
        }
    }
    if restarts.next().is_none() { Some(ids) } else { None }
}
