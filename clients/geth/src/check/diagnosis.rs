//! What a check of a geth's files gives besides the report: details for hosts, and facts for a repair.

use reknit_driver::{Damage, FaultCounts};
use reknit_ethereum::{Finding, FlatState};
use serde::Serialize;

use super::found::Found;
use crate::chain::inspection::ChainInspection;
use crate::chain::report::ChainReport;
use crate::error::NoState;
use crate::surroundings::SideFile;

/// What a check of a geth's files adds to the report.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CheckDetails {
    /// The first 100 findings in the state.
    pub findings: Vec<Finding>,
    /// Why only the files were checked. It is set only if they are damaged, which may be the cause.
    pub no_state: Option<NoState>,
    /// How much of the flat state was checked. None if the state was not.
    pub flat_state: Option<FlatState>,
    /// Flat accounts and slots that lie below damaged nodes.
    pub out_of_reach: u64,
    /// The blocks, the state history and the journal, if they were checked.
    pub chain: Option<ChainReport>,
    /// Damaged files that hold no chain data.
    pub side_files: Vec<SideFile>,
}

/// What a repair decides by.
pub enum Diagnosis {
    /// Only the engine's files could be checked, for this reason.
    EngineOnly(NoState),
    Contents(Box<CheckedContents>),
}

pub struct CheckedContents {
    pub inspection: ChainInspection,
    pub found: Found,
    pub damage: Vec<Damage>,
    pub faults: FaultCounts,
    pub flat_state: Option<FlatState>,
}
