//! What the chain's half of a check found.

use std::ops::Range;

use reknit_chain::{BlockFaults, Chain, History, HistoryFaults, Part, Pointer};
use reknit_freezer::{Flaw, Numbers};
use serde::{Deserialize, Serialize};

use super::survey::ChainSurvey;
use crate::report::{FaultCounts, Unchecked};

/// Of each kind.
const MAX_RUNS: usize = 20;

/// The blocks, the state history and the journal of a database.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ChainReport {
    /// The number of the head block.
    pub head: u64,
    /// How many blocks were checked.
    pub blocks: u64,
    /// The blocks before this belong in the freezer.
    pub frozen: u64,
    /// The bodies and receipts before this block are pruned, which is no damage.
    pub pruned_before: u64,
    /// Whether the freezers are in a folder that was not named, and so were not checked.
    pub ancient_elsewhere: bool,
    /// Blocks with a body or receipts of a fork whose rules are not known here.
    pub unjudged: u64,
    /// In the path scheme, what geth will make of its journal.
    pub journal: Option<JournalState>,
    /// The faults, with up to 20 runs of each kind: the oldest, and the newest one.
    pub faults: Vec<ChainFault>,
}

/// What geth will make of its journal. None of these is damage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JournalState {
    /// It will use it.
    Usable,
    /// There is none.
    Absent,
    /// It will discard it, as out of date or unreadable.
    Unusable,
    /// It fits the state on disk, but is of a geth before v1.15 or too large to check.
    OtherFormat,
}

/// A fault outside the state and the engine's files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChainFault {
    /// One part of adjoining blocks is missing or wrong.
    #[non_exhaustive]
    Blocks {
        /// Which part.
        part: Part,
        /// The first block.
        first: u64,
        /// The last block.
        last: u64,
    },
    /// geth would cut or refuse a table of a freezer.
    #[non_exhaustive]
    Table {
        /// Its name.
        table: &'static str,
        /// What is wrong with it.
        flaw: Flaw,
    },
    /// A record of where the chain ends is absent, leads nowhere or is out of date.
    #[non_exhaustive]
    Pointer {
        /// Which record.
        name: Pointer,
    },
    /// geth will find no state for the head or a block before it, and go back to the genesis.
    HeadState,
    /// Adjoining items of the state history cannot be used.
    #[non_exhaustive]
    History {
        /// The first item.
        first: u64,
        /// The last item.
        last: u64,
    },
    /// The state history ends before the state, or starts after it.
    #[non_exhaustive]
    HistoryGap {
        /// The state's id.
        state: u64,
        /// The id at which the history starts.
        start: u64,
        /// The id at which it ends.
        end: u64,
    },
    /// The journal holds a write that its own roots contradict.
    #[non_exhaustive]
    Journal {
        /// The first such layer. 0 is the write buffer, and each later one a block.
        layer: usize,
    },
}

/// What the chain's tasks have found. The order of merging changes nothing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ChainFound {
    pub blocks: BlockFaults,
    pub history: HistoryFaults,
    pub wrong_layer: Option<usize>,
}

impl ChainFound {
    pub fn merge(&mut self, other: &Self) {
        self.blocks.merge(&other.blocks);
        self.history.merge(&other.history);
        self.wrong_layer = self.wrong_layer.or(other.wrong_layer);
    }
}

impl ChainSurvey {
    pub fn report(&self, found: &ChainFound) -> ChainReport {
        let mut faults = self.chain_flaws();
        for (part, numbers) in &found.blocks.parts {
            let runs = some_runs(numbers);
            faults.extend(runs.map(|run| ChainFault::Blocks {
                part: *part,
                first: run.start,
                last: run.end - 1,
            }));
        }
        faults.extend(self.history_flaws(found));
        let items = found.history.items();
        let runs = some_runs(&items);
        faults.extend(runs.map(|run| ChainFault::History { first: run.start, last: run.end - 1 }));
        let of_chain = |field: fn(&Chain) -> u64| self.chain.as_ref().map_or(0, field);
        ChainReport {
            head: of_chain(|chain| chain.head.number),
            blocks: of_chain(|chain| chain.numbers().count() as u64),
            frozen: of_chain(|chain| chain.frozen.max(chain.first)),
            pruned_before: of_chain(|chain| chain.tail),
            ancient_elsewhere: self.is_elsewhere,
            unjudged: found.blocks.unjudged,
            journal: self.journal_state,
            faults,
        }
    }

    pub fn counts(&self, found: &ChainFound) -> FaultCounts {
        FaultCounts {
            blocks: found.blocks.blocks().len() + self.chain_flaws().len() as u64,
            history: found.history.items().len() + self.history_flaws(found).len() as u64,
            ..FaultCounts::default()
        }
    }

    pub fn not_checked(&self, found: &ChainFound) -> Vec<Unchecked> {
        let words = [
            (Unchecked::Journal, self.journal_state == Some(JournalState::OtherFormat)),
            (Unchecked::Blocks, self.chain.as_ref().is_some_and(|chain| chain.first > 0)),
            (Unchecked::History, self.journal_state.is_some() && self.history.is_none()),
            (Unchecked::ForkTypes, found.blocks.unjudged > 0),
            (Unchecked::OtherTables, self.has_other_tables),
            (Unchecked::OldStates, true),
        ];
        words.into_iter().filter(|(_, applies)| *applies).map(|(word, _)| word).collect()
    }

    fn chain_flaws(&self) -> Vec<ChainFault> {
        let pointers = self.chain.as_ref().map_or(&Pointer::ALL[..], |chain| &chain.bad_pointers);
        let mut faults: Vec<_> =
            pointers.iter().map(|name| ChainFault::Pointer { name: *name }).collect();
        faults.extend(self.is_stranded.then_some(ChainFault::HeadState));
        if let Some(Chain { flaws, tables, .. }) = &self.chain {
            let name = |part: &Part| tables[part].layout().name;
            faults.extend(
                flaws
                    .iter()
                    .map(|(part, flaw)| ChainFault::Table { table: name(part), flaw: *flaw }),
            );
        }
        faults
    }

    fn history_flaws(&self, found: &ChainFound) -> Vec<ChainFault> {
        let mut faults =
            Vec::from_iter(found.wrong_layer.map(|layer| ChainFault::Journal { layer }));
        let Some(history @ History { tail, end, id, .. }) = &self.history else { return faults };
        let gap = ChainFault::HistoryGap { state: *id, start: *tail, end: *end };
        faults.extend(history.has_gap().then_some(gap));
        for (table, flaw) in history.tables.iter().zip(history.flaws) {
            faults.extend(flaw.map(|flaw| ChainFault::Table { table: table.layout().name, flaw }));
        }
        faults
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
