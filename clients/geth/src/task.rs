//! The pieces into which a check is cut.

use std::ops::Range;

use reknit_chain::HistoryKind;
use reknit_sweep::Span;
use serde::Serialize;

/// Enough tasks that no worker idles for long at the end.
pub const TASKS: u64 = 128;
/// So many blocks of mainnet take about a second. A longer chain than `MAX_TASKS` of them has more.
const MAX_TASK_ITEMS: u64 = 2048;
const MIN_TASK_ITEMS: u64 = 32;
const MAX_TASKS: u64 = 16_384;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Task {
    /// Verifies the checksums of the parts of tables that hold no keys.
    Metadata,
    /// Verifies the checksums of keys that no other task reads in full.
    Checksums(Span),
    /// Reads such keys, to account for each and to sum up the indexes.
    Keys(Span),
    /// The same in the hash scheme, where it also outlines the nodes among them.
    Outline(Span),
    /// Hashes the stored codes.
    Codes(Span),
    /// The path scheme's trie, flat state and references to code.
    Sweep(Span),
    /// The hash scheme's flat state.
    Compare(Span),
    /// The blocks from the first number up to the second.
    Blocks(u64, u64),
    /// The same for the items of a history.
    History(HistoryKind, u64, u64),
    /// Proves what each state in the journal has in this span.
    Journal(Span),
    /// Compares the id of the journal's write buffer with the database's record of it.
    JournalId,
    /// Reports the damaged codes that the proofs of the journal have met in its sound layers.
    JournalCodes,
    /// Proves the states below the journal that a reorg may need.
    Rollback,
    /// The hash scheme's other states, among the blocks from the first number up to the second.
    OldStates(u64, u64),
    /// The hash scheme's state below the flat state's journal.
    FlatBase,
    /// Hashes the flat accounts that start with this nibble, where they have no trie.
    FlatHash(u8),
}

impl Task {
    /// Whether it comes after all that do not.
    pub fn reads_state(self) -> bool {
        matches!(self, Self::Sweep(_) | Self::Compare(_) | Self::JournalCodes)
    }
}

/// Cuts blocks, or items of history, into the ranges of single tasks. The cuts stay where they are
/// as a chain grows, so that the proof of a range serves later checks.
pub fn shares(numbers: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let count = numbers.end.saturating_sub(numbers.start);
    let size = (count / TASKS).clamp(MIN_TASK_ITEMS, MAX_TASK_ITEMS).max(count / MAX_TASKS);
    let (size, Range { start, end }) = (size.next_power_of_two(), numbers);
    let cuts = (start - start % size..end).step_by(size as usize);
    cuts.map(move |cut| cut.max(start)..end.min(cut + size)).filter(|range| !range.is_empty())
}
