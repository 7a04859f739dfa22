//! What a check found, and what it did not look at.

use std::path::PathBuf;

use alloy_primitives::{Address, B256};
use reknit_lsm::{Damage, Engine};
use reknit_sweep::{Fault, Scheme};
use serde::{Deserialize, Serialize};

use crate::chain::ChainReport;
use crate::error::NoState;

/// The result of a check.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The folder of the engine's files.
    pub database: PathBuf,
    /// The engine that wrote them.
    pub engine: Engine,
    /// geth's state scheme. None with [`Self::no_state`].
    pub scheme: Option<Scheme>,
    /// The root of the state on disk. None with [`Self::no_state`].
    pub root: Option<B256>,
    /// Why only the files were checked. It is set only if they are damaged, which may be the cause.
    pub no_state: Option<NoState>,
    /// After an unclean stop: by how many blocks geth will go back, to one whose state it has.
    pub rewind: Option<u64>,
    /// How much of the flat state was checked. None with [`Self::no_state`].
    pub flat_state: Option<FlatState>,
    /// Whether it carried on from an interrupted check.
    pub resumed: bool,
    /// Trie nodes read in this run.
    pub nodes_read: u64,
    /// How long this run took.
    pub seconds: f64,
    /// All that was found, by kind.
    pub faults: FaultCounts,
    /// The first 100 findings in the state.
    pub findings: Vec<Finding>,
    /// What is wrong with the engine's files.
    pub damage: Vec<Damage>,
    /// A file with each [`Fault`] as a line of JSON, if there are any and it could be kept.
    pub fault_list: Option<PathBuf>,
    /// Faults that are counted, but that the list had no room for.
    pub unlisted: u64,
    /// Flat accounts and slots that lie below damaged nodes.
    pub out_of_reach: u64,
    /// The blocks, the state history and the journal, if they were checked.
    pub chain: Option<ChainReport>,
    /// What the verdict says nothing about.
    pub not_checked: Vec<Unchecked>,
}

impl Report {
    /// Whether all that was checked is sound.
    pub fn is_complete(&self) -> bool {
        self.faults == FaultCounts::default()
    }
}

/// Faults by kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FaultCounts {
    /// Trie nodes.
    pub nodes: u64,
    /// Codes. One that accounts share counts once, up to 20,000 codes.
    pub codes: u64,
    /// Accounts and slots of the flat state.
    pub flat: u64,
    /// Files of the engine.
    pub files: u64,
    /// Blocks with any faulty part, head pointers, and flaws of the freezer's tables.
    pub blocks: u64,
    /// Items of the state history, a gap in it, flaws of its tables, and a wrong journal.
    pub history: u64,
}

impl FaultCounts {
    pub(crate) fn add(&mut self, other: Self) {
        self.nodes += other.nodes;
        self.codes += other.codes;
        self.flat += other.flat;
        self.blocks += other.blocks;
        self.history += other.history;
    }

    /// Each count, with the name of its field.
    pub fn by_kind(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let Self { nodes, codes, flat, files, blocks, history } = *self;
        let names = ["nodes", "codes", "flat", "files", "blocks", "history"];
        names.into_iter().zip([nodes, codes, flat, files, blocks, history])
    }
}

/// A fault, standing for all like it: the slots of one account, or the accounts of one code.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The first of them.
    #[serde(flatten)]
    pub fault: Fault,
    /// How many there are. It is 0 for a wrong code that no account within reach has.
    pub count: u64,
    /// The address of the fault's account, if geth has stored it.
    pub address: Option<Address>,
}

/// How much of the flat state was compared with the trie. None of these is damage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FlatState {
    /// All of it, except below damaged nodes.
    Checked,
    /// Only the part that geth has built so far.
    Unfinished,
    /// There is none that geth would use.
    Absent,
    /// It belongs to another root, whose trie is not on disk, or only in part.
    OtherRoot,
}

/// Something that a check did not look at.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unchecked {
    /// The trie, the flat state and the code: see [`NoState`].
    State,
    /// All that lies below a damaged trie node.
    BelowHoles,
    /// The flat state, or a part of it: see [`FlatState`].
    Flat,
    /// The changes of the newest blocks, which geth keeps apart from the state on disk.
    Journal,
    /// Headers, bodies and receipts, beyond the checksums of the engine's files.
    Blocks,
    /// The state history.
    History,
    /// The indexes of transactions and logs, beyond the checksums of the engine's files.
    Indexes,
    /// The values of older states, which nothing but a rollback can prove.
    OldStates,
    /// The bodies or receipts of a fork whose rules are not known here.
    ForkTypes,
    /// A fork's own tables in the freezer, or geth's history of trie nodes.
    OtherTables,
}
