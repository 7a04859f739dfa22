//! A repair's result, for scripts.

use std::borrow::Cow;
use std::collections::BTreeSet;

use reknit::check::repair::{Discard, Harm, Index, LostKeys, Step, Summary};
use reknit::check::{ChainFault, FaultCounts, Finding, NextStep, Unchecked};
use serde::Serialize;

use crate::check::json::{Checked, Predicted, SideFile};

#[derive(Serialize)]
pub struct Repaired<'a> {
    pub complete: bool,
    faults: FaultCounts,
    left: FaultCounts,
    #[serde(flatten)]
    start: Predicted<'a>,
    next_step: NextStep,
    applied: bool,
    written: FaultCounts,
    /// What is left once the plan is applied, whether or not it was.
    unmendable: FaultCounts,
    steps: &'a [Step],
    bytes: u64,
    harmless: u64,
    lost: &'a [LostKeys],
    reset: &'a [Index],
    log_cut: bool,
    findings: &'a [Finding],
    chain_faults: &'a [ChainFault],
    side_files: Vec<SideFile<'a>>,
    needs_discard: &'a BTreeSet<Discard>,
    withheld: Option<Harm>,
    saved_blocks: Option<Cow<'a, str>>,
    rewind: Option<u64>,
    fault_list: Option<Cow<'a, str>>,
    peer_trouble: &'a [String],
    discovery: Option<&'a str>,
    not_checked: &'a [Unchecked],
    kept: Option<Cow<'a, str>>,
    kept_beside: Vec<Cow<'a, str>>,
    check: Checked<'a>,
}

impl<'a> Repaired<'a> {
    pub fn new(summary: &'a Summary) -> Self {
        Self {
            complete: summary.is_complete(),
            faults: summary.found.faults,
            left: summary.left,
            start: Predicted::new(summary.start.as_ref()),
            next_step: summary.next_step(),
            applied: summary.kept.is_some(),
            written: summary.written,
            unmendable: summary.unmendable,
            steps: &summary.steps,
            bytes: if summary.has_writes() { summary.bytes } else { 0 },
            harmless: summary.harmless,
            lost: &summary.lost,
            reset: &summary.reset,
            log_cut: summary.is_log_cut,
            findings: &summary.left_findings,
            chain_faults: &summary.left_chain,
            side_files: SideFile::list(&summary.left_side_files),
            needs_discard: &summary.needs_discard,
            withheld: summary.withheld,
            saved_blocks: summary.saved_blocks.as_ref().map(|path| path.to_string_lossy()),
            rewind: summary.rewind,
            fault_list: summary.left_list.as_ref().map(|path| path.to_string_lossy()),
            peer_trouble: &summary.peer_trouble,
            discovery: summary.discovery.as_deref(),
            not_checked: &summary.not_checked,
            kept: summary.kept.as_ref().map(|path| path.to_string_lossy()),
            kept_beside: summary.kept_beside.iter().map(|path| path.to_string_lossy()).collect(),
            check: Checked::new(&summary.found),
        }
    }
}
