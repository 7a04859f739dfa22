//! Turns the findings of a check into its report.

use reknit_driver::{Details, Error, FaultCounts, Report, Start, Term, count, first_lines};
use reknit_supervise::text::printable;
use serde_json::json;

use crate::error::Refusal;
use crate::files::Files;
use crate::findings::Findings;
use crate::home::Signed;
use crate::inspect::{Inspection, Part};

pub const LOST_SIGNING_STATE: &str = "Keep the node stopped. reknit never writes priv_validator_state.json, \
    and an old copy would let the validator sign twice. Write one by hand, with a height above any at \
    which this key can have signed, and check again.";

pub const PRUNES_LIVE_NODES: &str = "prunes_live_nodes";

/// What a repair needs to know besides the report.
pub struct Diagnosis {
    pub findings: Findings,
    /// The stores whose trees lead into IAVL's legacy format.
    pub legacy_stores: Vec<String>,
}

impl Diagnosis {
    pub fn ensure_proved(&self) -> Result<(), Error> {
        if self.legacy_stores.is_empty() {
            return Ok(());
        }
        let stores = self.legacy_stores.join(", ");
        Err(Refusal::OtherStore(format!("legacy IAVL trees (stores: {stores}; all else is sound)"))
            .into())
    }
}

/// `first_version` is set if old versions were checked.
pub fn judge(
    files: &Files,
    inspection: &Inspection,
    first_version: Option<u64>,
    is_pruning: bool,
    mut findings: Findings,
    report: &mut Report,
) -> Result<Diagnosis, Error> {
    let mut legacy_stores = Vec::new();
    for store in findings.stores.keys().cloned().collect::<Vec<_>>() {
        let faults = findings.stores[&store];
        if faults.nodes + faults.old_nodes > 0 && files.app().tree(&store).has_legacy_nodes()? {
            findings.stores.remove(&store);
            let store = printable(store.chars());
            findings.lines.retain(|line| !line.starts_with(&format!("store {store}:")));
            report.unknown.push(format!("the legacy IAVL tree of store {store}"));
            legacy_stores.push(store);
        }
    }
    report.faults = FaultCounts { files: report.faults.files, ..findings.counts() };
    for obstacle in &inspection.obstacles {
        match obstacle.part {
            Part::Blocks => report.faults.blocks += 1,
            Part::Consensus | Part::App | Part::Signer => report.faults.metadata += 1,
        }
    }
    let obstacles = inspection.obstacles.iter().map(|obstacle| obstacle.line.clone());
    report.fault_lines = first_lines(obstacles.chain(findings.lines.iter().cloned()), "and more");
    report.unlisted = findings.unlisted;
    report.client = "cosmos";
    report.scheme = Some("iavl");
    report.root = inspection.info.as_ref().map(|info| info.app_hash().into());
    report.start = Some(start(inspection, report.faults, is_pruning));
    report.overview = overview(inspection, first_version, report);
    report.not_checked = not_checked(first_version.is_some());
    if inspection.has(Part::Signer)
        && report.faults == (FaultCounts { metadata: 1, ..FaultCounts::default() })
    {
        report.beyond_repair = Some(LOST_SIGNING_STATE.into());
    }
    report.details = Details::new(json!({
        "heights": {
            "app": inspection.version,
            "state": inspection.state_height(),
            "first_block": inspection.extent.base,
            "last_block": inspection.extent.height,
            "signed": if let Signed::UpTo(height) = inspection.signed { Some(height) } else { None },
            "first_version": first_version,
        },
        "fault_lines": report.fault_lines,
    }));
    Ok(Diagnosis { findings, legacy_stores })
}

fn start(inspection: &Inspection, faults: FaultCounts, is_pruning: bool) -> Start {
    let mut hazards = Vec::new();
    if !inspection.obstacles.is_empty() {
        hazards.push(Term::new("fails", "fail, at once or within a block"));
    }
    if faults.nodes + faults.flat > 0 {
        hazards.push(Term::new("wrong_app_hash", "risk a wrong app hash, with no error"));
    }
    if faults.history > 0 && is_pruning {
        hazards.push(Term::new(PRUNES_LIVE_NODES, "delete nodes that it needs, when it prunes"));
    }
    let starts_at = if inspection.obstacles.is_empty() { Some(inspection.version) } else { None };
    let rewind = starts_at.map_or(0, |version| inspection.top().saturating_sub(version));
    Start { starts_at, rewind, erases: 0, hazards }
}

fn overview(inspection: &Inspection, first_version: Option<u64>, report: &Report) -> Vec<String> {
    let (version, extent) = (inspection.version, inspection.extent);
    let mut lines = Vec::new();
    if let Some(info) = &inspection.info {
        let versions = match first_version {
            Some(first) => format!("versions {first} to {version}"),
            None => format!("version {version}"),
        };
        lines.push(format!(
            "App: {versions} of {}, with the app hash {}. {} read.",
            count(info.trees().count() as u64, "store"),
            hex::encode_upper(info.app_hash()),
            count(report.nodes_read, "tree node"),
        ));
    }
    if extent.height > 0 {
        lines.push(format!("Blocks: {} to {}.", extent.base, extent.height));
    }
    if let Signed::UpTo(signed) = inspection.signed
        && signed > inspection.top() + 1
        && !report.is_live
    {
        lines.push(format!(
            "The validator has signed up to height {signed}. It will sign nothing before that, so it \
             needs peers to catch up. Leave priv_validator_state.json as it is."
        ));
    }
    lines
}

fn not_checked(has_old_versions: bool) -> Vec<Term> {
    let mut terms = vec![
        Term::new("binary", "that the node's binary is the right one"),
        Term::new("indexes", "the keys of the transaction index, the evidence and the snapshots"),
        Term::new("results", "the stored results of old blocks"),
        Term::new("priorities", "proposer priorities beyond their sum"),
        Term::new("side_files", "cs.wal and wasm code"),
    ];
    if !has_old_versions {
        terms.insert(0, Term::new("old_versions", "older versions, which --versions all checks"));
    }
    terms
}
