//! A check's result, for scripts.

use std::borrow::Cow;

use reknit::check::{
    ChainReport, DamageKind, Engine, FaultCounts, Finding, FlatState, Hazard, NextStep, NoState,
    Report, Scheme, SideFileKind, Start, Unchecked,
};
use reknit::heal::B256;
use serde::Serialize;

#[derive(Serialize)]
pub struct Checked<'a> {
    complete: bool,
    client: &'static str,
    engine: Engine,
    scheme: Option<Scheme>,
    root: Option<B256>,
    nodes_read: u64,
    faults: FaultCounts,
    not_checked: &'a [Unchecked],
    #[serde(flatten)]
    start: Predicted<'a>,
    next_step: NextStep,
    database: Cow<'a, str>,
    flat_state: Option<FlatState>,
    no_state: Option<NoState>,
    rewind: Option<u64>,
    resumed: bool,
    seconds: f64,
    findings: &'a [Finding],
    damage: Vec<FileDamage<'a>>,
    fault_list: Option<Cow<'a, str>>,
    unlisted: u64,
    out_of_reach: u64,
    chain: Option<&'a ChainReport>,
    side_files: Vec<SideFile<'a>>,
    unknown: &'a [String],
}

/// What the client will do when it is started.
#[derive(Serialize)]
pub struct Predicted<'a> {
    starts_at: Option<u64>,
    erases: u64,
    hazards: &'a [Hazard],
}

impl<'a> Predicted<'a> {
    pub fn new(start: Option<&'a Start>) -> Self {
        Self {
            starts_at: start.and_then(Start::starts_at),
            erases: start.map_or(0, Start::erases),
            hazards: start.map_or(&[], |start| &start.hazards),
        }
    }
}

#[derive(Serialize)]
pub struct SideFile<'a> {
    path: Cow<'a, str>,
    kind: SideFileKind,
}

impl<'a> SideFile<'a> {
    pub fn list(files: &'a [reknit::check::SideFile]) -> Vec<Self> {
        files
            .iter()
            .map(|file| Self { path: file.path.to_string_lossy(), kind: file.kind })
            .collect()
    }
}

#[derive(Serialize)]
struct FileDamage<'a> {
    file: &'a str,
    kind: DamageKind,
    offset: u64,
    /// The first key that may be lost, and the first beyond those.
    lost: Option<[String; 2]>,
}

impl<'a> Checked<'a> {
    pub fn new(report: &'a Report) -> Self {
        let hex = |key: &[u8]| format!("0x{}", hex::encode(key));
        let damage = report.damage.iter().map(|damage| FileDamage {
            file: &damage.file,
            kind: damage.kind,
            offset: damage.offset,
            lost: damage.lost.as_ref().map(|range| [hex(&range.from), hex(&range.to)]),
        });
        Self {
            complete: report.is_complete(),
            client: report.client,
            engine: report.engine,
            scheme: report.scheme,
            root: report.root,
            nodes_read: report.nodes_read,
            faults: report.faults,
            not_checked: &report.not_checked,
            start: Predicted::new(report.start.as_ref()),
            next_step: report.next_step(),
            database: report.database.to_string_lossy(),
            flat_state: report.flat_state,
            no_state: report.no_state,
            rewind: report.rewind,
            resumed: report.resumed,
            seconds: report.seconds,
            findings: &report.findings,
            damage: damage.collect(),
            fault_list: report.fault_list.as_ref().map(|path| path.to_string_lossy()),
            unlisted: report.unlisted,
            out_of_reach: report.out_of_reach,
            chain: report.chain.as_ref(),
            side_files: SideFile::list(&report.side_files),
            unknown: &report.unknown,
        }
    }
}
