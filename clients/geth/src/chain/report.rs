//! What the chain's tasks found, and what that amounts to.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use reknit_chain::{
    BlockFaults, Chain, HistoryFaults, HistoryKind, Index, IndexSums, ItemDigests, Pointer,
};
use reknit_driver::FaultCounts;
use reknit_ethereum::Unchecked;
use reknit_freezer::Numbers;
use reknit_sweep::Span;
use reknit_trie::B256;
use serde::{Deserialize, Serialize};

use super::faults::ChainFault;
use super::inspection::ChainInspection;
use super::path_scheme::JournalState;
use super::proof::CodeUse;
use crate::start::prediction::Hazard;

/// Of each kind.
const MAX_RUNS: usize = 20;

/// The blocks, the notes, the indexes, the histories and the journal of a database.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ChainReport {
    /// The number of the head block.
    pub head: u64,
    /// How many blocks were checked.
    pub blocks: u64,
    /// The blocks before this belong in the freezer.
    pub frozen: u64,
    /// The bodies and receipts before this block are pruned or erased.
    pub pruned_before: u64,
    /// Whether the freezer is flawless and ends too early, as one that is no longer in use would.
    pub ends_early: bool,
    /// Blocks with a body or receipts of a fork whose rules are not known here.
    pub unjudged: u64,
    /// In the path scheme, what geth will make of its journal.
    pub journal: Option<JournalState>,
    /// The faults, with up to 20 runs of each kind: the oldest, and the newest one.
    pub faults: Vec<ChainFault>,
}

/// What the chain's tasks have found. The order of merging changes nothing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ChainFound {
    pub blocks: BlockFaults,
    pub digests: ItemDigests,
    pub histories: BTreeMap<HistoryKind, HistoryFaults>,
    /// The journal's first layer that is proved wrong.
    pub wrong_layer: Option<usize>,
    /// The spans in which the journal is wrong or rests on a hole. The proof of any other holds
    /// whatever a repair writes, since it consists of hashes.
    pub doubted_spans: Vec<Span>,
    /// The codes that accounts in the journal have, and the database lacks.
    pub journal_codes: BTreeMap<B256, CodeUse>,
    /// Whether a rollback has gone through all the items that a reorg may need.
    pub is_rollback_proved: bool,
    /// In the hash scheme, the first block of each damaged old state.
    pub old_states: Numbers,
    pub is_flat_base_damaged: bool,
    /// What the flat state hashes to below each first nibble, where it has no trie.
    pub flat_hashes: BTreeMap<u8, Option<B256>>,
    pub sums: IndexSums,
    /// Judged from the sums, once every task is done.
    pub indexes: BTreeSet<Index>,
}

impl ChainFound {
    pub fn merge(&mut self, other: &Self) {
        self.blocks.merge(&other.blocks);
        self.digests.merge(&other.digests);
        for (kind, faults) in &other.histories {
            self.histories.entry(*kind).or_default().merge(faults);
        }
        self.wrong_layer = self.wrong_layer.into_iter().chain(other.wrong_layer).min();
        self.doubted_spans.extend(&other.doubted_spans);
        self.doubted_spans.sort_unstable_by_key(|span| span.first);
        for (hash, first_use) in &other.journal_codes {
            let own = self.journal_codes.entry(*hash).or_insert(*first_use);
            *own = (*own).min(*first_use);
        }
        self.is_rollback_proved |= other.is_rollback_proved;
        self.old_states.merge(&other.old_states);
        self.is_flat_base_damaged |= other.is_flat_base_damaged;
        self.flat_hashes.extend(&other.flat_hashes);
        self.sums.merge(&other.sums);
        self.indexes.extend(&other.indexes);
    }

    /// The items of a history that have a fault in any table.
    pub fn bad_items(&self, kind: HistoryKind) -> Numbers {
        self.histories.get(&kind).map(HistoryFaults::items).unwrap_or_default()
    }
}

/// Faults for the report, and their counts. A run is listed once, and counts for all that it has.
#[derive(Default)]
pub struct Listed {
    pub faults: Vec<ChainFault>,
    pub counts: FaultCounts,
}

impl Listed {
    fn add(&mut self, fault: ChainFault, count: fn(&mut FaultCounts) -> &mut u64) {
        self.faults.push(fault);
        *count(&mut self.counts) += 1;
    }

    fn add_runs(&mut self, numbers: &Numbers, fault: impl Fn(u64, u64) -> ChainFault) {
        self.faults.extend(some_runs(numbers).map(|run| fault(run.start, run.end - 1)));
    }
}

impl ChainInspection {
    pub fn report(&self, found: &ChainFound) -> ChainReport {
        let of_chain = |field: fn(&Chain) -> u64| self.chain.as_ref().map_or(0, field);
        ChainReport {
            head: of_chain(|chain| chain.head.number),
            blocks: of_chain(|chain| chain.numbers().count() as u64),
            frozen: of_chain(|chain| chain.frozen),
            pruned_before: of_chain(|chain| chain.tail),
            ends_early: self.freezer_ends_early,
            unjudged: found.blocks.unjudged,
            journal: self.journal_state,
            faults: self.list(found).faults,
        }
    }

    pub fn list(&self, found: &ChainFound) -> Listed {
        let mut listed = Listed::default();
        if self.checks_chain {
            self.list_notes(&mut listed);
            self.list_blocks(found, &mut listed);
            self.list_histories(found, &mut listed);
        }
        if self.checks_state {
            self.list_states(found, &mut listed);
        }
        for index in &found.indexes {
            listed.add(ChainFault::Index { index: *index }, |counts| &mut counts.indexes);
        }
        listed
    }

    fn list_notes(&self, listed: &mut Listed) {
        let pointers = self.chain.as_ref().map_or(&Pointer::ALL[..], |chain| &chain.bad_pointers);
        let mut notes: Vec<ChainFault> =
            pointers.iter().map(|name| ChainFault::Pointer { name: *name }).collect();
        notes.extend(self.config_flaw.map(|flaw| ChainFault::Config { flaw }));
        if let Some(path) = self.path.as_ref().filter(|path| path.stored_id != path.disk_id) {
            notes.push(ChainFault::DiskStateId { stored: path.stored_id, right: path.disk_id });
        }
        if self.has_sync_flag {
            notes.push(ChainFault::SyncFlag);
        }
        notes.into_iter().for_each(|fault| listed.add(fault, |counts| &mut counts.metadata));
    }

    fn list_blocks(&self, found: &ChainFound, listed: &mut Listed) {
        if self.mended_start.has(Hazard::Stranded) {
            listed.add(ChainFault::HeadState, |counts| &mut counts.blocks);
        }
        let Some(chain) = &self.chain else { return };
        if chain.is_tail_erased {
            listed.faults.push(ChainFault::ErasedBodies { before: chain.tail });
            listed.counts.blocks += chain.tail;
        }
        for (part, flaw) in &chain.flaws {
            let fault = ChainFault::Table { table: chain.tables[part].layout().name, flaw: *flaw };
            listed.add(fault, |counts| &mut counts.blocks);
        }
        for (part, numbers) in &found.blocks.parts {
            listed.add_runs(numbers, |first, last| ChainFault::Blocks { part: *part, first, last });
        }
        listed.counts.blocks += found.blocks.blocks().len();
    }

    fn list_histories(&self, found: &ChainFound, listed: &mut Listed) {
        let Some(path) = &self.path else { return };
        let broken_at =
            path.journal.as_ref().filter(|own| own.is_broken).map(|own| own.layers.len());
        if let Some(layer) = found.wrong_layer.or(broken_at) {
            listed.add(ChainFault::Journal { layer }, |counts| &mut counts.history);
        }
        for own in &path.histories {
            let history = own.kind;
            if own.has_gap() {
                let gap = ChainFault::HistoryGap {
                    history,
                    state: own.id,
                    start: own.tail,
                    end: own.end,
                };
                listed.add(gap, |counts| &mut counts.history);
            }
            for (table, flaw) in own.tables.iter().zip(&own.flaws) {
                if let Some(flaw) = *flaw {
                    listed.add(ChainFault::Table { table: table.layout().name, flaw }, |counts| {
                        &mut counts.history
                    });
                }
            }
            let Some(faults) = found.histories.get(&history) else { continue };
            listed.add_runs(&faults.items(), |first, last| ChainFault::History {
                history,
                first,
                last,
            });
            listed.add_runs(&faults.state_ids, |first, last| ChainFault::StateIds { first, last });
            listed.counts.history += faults.items().len() + faults.state_ids.len();
        }
    }

    fn list_states(&self, found: &ChainFound, listed: &mut Listed) {
        if self.lost_genesis_root.is_some() {
            listed.add(ChainFault::GenesisState, |counts| &mut counts.nodes);
        }
        listed.add_runs(&found.old_states, |first, last| ChainFault::OldStates { first, last });
        listed.counts.nodes += found.old_states.len();
        if found.is_flat_base_damaged {
            listed.add(ChainFault::FlatBase, |counts| &mut counts.flat);
        }
    }

    /// What a check of the chain leaves unproved.
    pub fn not_checked(&self, found: &ChainFound) -> Vec<Unchecked> {
        let is_old_journal = self.journal_state == Some(JournalState::OtherFormat);
        let has_own_part = self.profile.own_part.is_some() || self.has_unchecked_tables;
        let are_indexes_proved =
            self.profile.has_geths_indexes && self.indexes.is_fully_summed(&found.sums);
        let words = [
            (Unchecked::Journal, is_old_journal),
            (Unchecked::ForkTypes, found.blocks.unjudged > 0),
            (Unchecked::OtherTables, has_own_part),
            (Unchecked::OldStates, true),
            (Unchecked::Indexes, !are_indexes_proved),
        ];
        words.into_iter().filter(|(_, applies)| *applies).map(|(word, _)| word).collect()
    }
}

/// The newest is always among them, since it decides whether geth can start.
fn some_runs(numbers: &Numbers) -> impl Iterator<Item = Range<u64>> + use<> {
    let mut runs = numbers.runs();
    let oldest: Vec<_> = runs.by_ref().take(MAX_RUNS - 1).collect();
    oldest.into_iter().chain(runs.last())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_run_is_listed_however_many_come_before_it() {
        let mut numbers = Numbers::default();
        (0..100).for_each(|number| numbers.insert(2 * number));
        let runs: Vec<_> = some_runs(&numbers).collect();
        assert_eq!((runs.len(), &runs[0], runs.last()), (MAX_RUNS, &(0..1), Some(&(198..199))));
    }
}
