//! What a check found, and what it did not look at.

use std::path::PathBuf;

use alloy_primitives::{Address, B256};
use reknit_lsm::{Damage, Engine};
use reknit_sweep::{Fault, Scheme};
use serde::{Deserialize, Serialize};

use crate::chain::ChainReport;
use crate::counts::{FaultCounts, FlatState, Unchecked};
use crate::error::NoState;
use crate::start::Start;
use crate::surroundings::SideFile;

/// The result of a check.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The folder of the engine's files.
    pub database: PathBuf,
    /// The client that the database is of: `geth`, `bsc`, `bor`, `op-geth`, `nitro` or `fukuii`.
    pub client: &'static str,
    /// What the client will do when it is started. None with [`Self::no_state`], and for Fukuii.
    pub start: Option<Start>,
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
    /// Damaged files that hold no chain data.
    pub side_files: Vec<SideFile>,
    /// Keys, files and settings that no known client has. They are left as they are.
    pub unknown: Vec<String>,
    /// What the verdict says nothing about.
    pub not_checked: Vec<Unchecked>,
}

impl Report {
    /// Whether all that was checked is sound, and the client will start and keep what it has.
    pub fn is_complete(&self) -> bool {
        self.faults.is_zero()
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
