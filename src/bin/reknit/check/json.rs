//! A check's result, for scripts.

use std::borrow::Cow;

use reknit::check::{
    ChainReport, DamageKind, Engine, FaultCounts, Finding, FlatState, NoState, Report, Scheme,
    Unchecked,
};
use reknit::heal::B256;
use serde::Serialize;

#[derive(Serialize)]
pub struct Checked<'a> {
    complete: bool,
    engine: Engine,
    scheme: Option<Scheme>,
    root: Option<B256>,
    nodes_read: u64,
    faults: FaultCounts,
    not_checked: &'a [Unchecked],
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
            engine: report.engine,
            scheme: report.scheme,
            root: report.root,
            nodes_read: report.nodes_read,
            faults: report.faults,
            not_checked: &report.not_checked,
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
        }
    }
}
