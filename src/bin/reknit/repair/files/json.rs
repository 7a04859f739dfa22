//! A repair's result, for scripts.

use std::borrow::Cow;

use reknit::check::repair::{Index, LostKeys, Step, Summary};
use reknit::check::{ChainFault, FaultCounts, Finding, Unchecked};
use serde::Serialize;

use crate::check::json::Checked;

#[derive(Serialize)]
pub struct Repaired<'a> {
    pub complete: bool,
    faults: FaultCounts,
    left: FaultCounts,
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
        let is_declined = summary.has_writes() && summary.kept.is_none();
        Self {
            complete: if is_declined { summary.found.is_complete() } else { summary.is_complete() },
            faults: summary.found.faults,
            left: if is_declined { summary.found.faults } else { summary.left },
            applied: summary.kept.is_some(),
            written: summary.written,
            unmendable: summary.left,
            steps: &summary.steps,
            bytes: if summary.has_writes() { summary.bytes } else { 0 },
            harmless: summary.harmless,
            lost: &summary.lost,
            reset: &summary.reset,
            log_cut: summary.is_log_cut,
            findings: &summary.left_findings,
            chain_faults: &summary.left_chain,
            rewind: if is_declined { summary.found.rewind } else { summary.rewind },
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
