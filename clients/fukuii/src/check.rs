//! The check of Fukuii's database: the checksums of every column family, then a descent
//! of the state.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use alloy_primitives::B256;
use futures::future::LocalBoxFuture;
use reknit_driver::{
    Check, Damage, DamageKind, Details, Engine, Error, FaultCounts, Only, Report, Setup, Stage,
    Task, TaskContext, TaskOutput, Term, Walk, WalkContext,
};
use reknit_ethereum::{
    Descended, Finding, FlatState, Tally, Unchecked, describe_state, fault_lines, find_holes,
    outline_folder, record_holes,
};
use reknit_heal::{Item, Kind};
use reknit_kv::{CancellationToken, KeyRange};
use reknit_outline::OutlineWriter;
use reknit_sweep::{CancelPoller, Scheme};
use serde::Serialize;
use tracing::info;

use crate::database::{Database, NODES};
use crate::error::NoState;
use crate::inspect::{State, inspect};
use crate::reader::Reader;

/// A column family is scanned in parts of about this size, cut by the first byte of the keys.
const SCAN_BYTES: u64 = 64 << 20;

/// What a check of Fukuii's database adds to the report.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CheckDetails {
    /// The first 100 findings in the state.
    pub findings: Vec<Finding>,
    /// Why only the files were checked. It is set only if they are damaged, which may be the cause.
    pub no_state: Option<NoState>,
    /// Absent if there is a state, since Fukuii's flat accounts and slots are not compared.
    pub flat_state: Option<FlatState>,
}

pub struct FukuiiCheck {
    folder: PathBuf,
    /// The error is the damage that keeps RocksDB from opening it.
    database: Result<Arc<Database>, Damage>,
    state: Result<State, NoState>,
}

/// Verifies the checksums of one of `parts` equal shares of a column family, and outlines the nodes
/// in it.
#[derive(Clone, Copy, Serialize)]
pub struct Scan {
    /// Its index among the database's families.
    family: usize,
    part: u64,
    parts: u64,
}

impl Scan {
    fn range(self) -> KeyRange {
        // An empty key leaves its end of the range open.
        let bound = |part: u64| match part % self.parts {
            0 => Vec::new(),
            part => vec![(part * 256 / self.parts) as u8],
        };
        KeyRange { from: bound(self.part), to: bound(self.part + 1) }
    }
}

impl FukuiiCheck {
    pub fn open(folder: &Path, setup: &Setup) -> Result<Self, Error> {
        if setup.ancient.is_some() {
            return Err(only_for_geth("--ancient"));
        }
        if setup.only == Some(Only::Chain) {
            return Err(only_for_geth("--only chain"));
        }
        let database = Database::open(folder)?.map(Arc::new);
        let state = match &database {
            Ok(database) => inspect(database)?,
            Err(_) => Err(NoState::Unopened),
        };
        match &state {
            Ok(state) => info!(mode = ?state.wrapper, root = %state.root, "checking {folder:?}"),
            Err(reason) => info!("checking only the files of {folder:?}, not its state: {reason}"),
        }
        Ok(Self { folder: folder.to_owned(), database, state })
    }

    /// The state and a reader of its nodes, if there is a state.
    pub fn readable_state(&self) -> Option<(State, Arc<Reader>)> {
        let (state, database) = (self.state.ok()?, self.database.clone().ok()?);
        Some((state, Arc::new(Reader { database, wrapper: state.wrapper })))
    }
}

pub fn only_for_geth(flag: &str) -> Error {
    let text = format!("{flag} is for geth's blocks, and this database is Fukuii's: leave it out");
    Error::Client(text.into())
}

impl Check for FukuiiCheck {
    type Task = Scan;
    type Findings = Tally;
    type Diagnosis = Tally;

    fn stages(self: &Arc<Self>) -> Result<Vec<Stage<Self>>, Error> {
        let Ok(database) = &self.database else { return Ok(Vec::new()) };
        let mut scans: Vec<Task<Scan>> = Vec::new();
        for (family, name) in database.families.iter().enumerate() {
            let size = database.size(name);
            let parts = size.div_ceil(SCAN_BYTES).clamp(1, 256);
            scans.extend(
                (0..parts).map(|part| Task::new(Scan { family, part, parts }, size / parts)),
            );
        }
        let mut stages = vec![Stage::Tasks(scans)];
        if let Some((state, reader)) = self.readable_state() {
            let cost = database.size(NODES) / 2 + 1;
            stages.push(Stage::Walk(Box::new(StateWalk { reader, root: state.root, cost })));
        }
        Ok(stages)
    }

    fn subject(&self) -> impl Serialize {
        format!("{:?}", self.state)
    }

    fn fingerprint(&self) -> Result<u64, Error> {
        Ok(reknit_lsm::fingerprint(&self.folder)?)
    }

    fn engine(&self) -> Engine {
        Engine::RocksDb
    }

    fn run_task(
        &self,
        scan: Scan,
        context: TaskContext<'_, Tally>,
    ) -> Result<TaskOutput<Tally>, Error> {
        if let Ok(database) = &self.database {
            let family = &database.families[scan.family];
            let reader = self.readable_state().filter(|_| family == NODES);
            let folder = outline_folder(context.workspace);
            let mut outline = OutlineWriter::new(&folder, database.size(NODES));
            let mut poller = CancelPoller::new(context.cancel);
            database.scan(family, &scan.range(), &mut |key, stored| {
                if let (Some((_, reader)), Ok(hash)) = (&reader, B256::try_from(key)) {
                    outline.add(hash, reader.unwrap(Kind::Node, stored));
                }
                poller.step().is_ok()
            })?;
            outline.finish();
        }
        Ok(TaskOutput { findings: Tally::default(), nodes_read: 0 })
    }

    fn damage(&self) -> Vec<Damage> {
        match &self.database {
            Ok(database) => database.damage(),
            Err(damage) => vec![damage.clone()],
        }
    }

    fn count_faults(&self, tally: &Tally) -> FaultCounts {
        tally.counts()
    }

    fn judge(&self, tally: Tally, report: &mut Report) -> Result<Tally, Error> {
        if let Err(reason) = self.state
            && report.damage.is_empty()
        {
            return Err(reason.into());
        }
        // RocksDB tells only which file is damaged, so one entry for each says all.
        report.damage.dedup_by(|a, b| a.file == b.file);
        report.client = "fukuii";
        describe_state(report, self.state.map(|state| (Scheme::Hash, state.root)), true);
        report.fault_lines = fault_lines(&tally.findings, Scheme::Hash);
        report.unlisted = tally.unlisted;
        report.not_checked = not_checked(self.state.is_ok(), &tally);
        // Fukuii would stop at a damaged table, whatever is written above it.
        let has_sound_tables = report.damage.iter().all(|damage| damage.kind == DamageKind::BadLog);
        if !has_sound_tables || self.state.is_err() {
            let text = "reknit cannot mend these files of RocksDB's, and Fukuii will stop at them. \
                        Test the disk and the RAM, then restore a backup or sync again.";
            report.beyond_repair = Some(text.into());
        }
        report.details = Details::new(CheckDetails {
            findings: tally.findings.clone(),
            no_state: self.state.err(),
            flat_state: self.state.ok().map(|_| FlatState::Absent),
        });
        Ok(tally)
    }
}

pub fn not_checked(has_state: bool, tally: &Tally) -> Vec<Term> {
    let mut terms: Vec<Term> = Vec::new();
    if tally.counts().nodes > 0 {
        terms.push(Unchecked::BelowHoles.term());
    }
    if has_state {
        terms.push(Term::new(Unchecked::Flat, "Fukuii's flat accounts and slots"));
    } else {
        terms.push(Unchecked::State.term());
    }
    terms.extend([Unchecked::Blocks.term(), Unchecked::OldStates.term()]);
    terms
}

struct StateWalk {
    reader: Arc<Reader>,
    root: B256,
    cost: u64,
}

impl Walk<Tally> for StateWalk {
    fn cost(&self) -> u64 {
        self.cost
    }

    fn run<'a>(
        &'a self,
        context: WalkContext<'a>,
    ) -> LocalBoxFuture<'a, Result<TaskOutput<Tally>, Error>> {
        let WalkContext { session, fault_list, report_progress } = context;
        let reader = self.reader.clone();
        Box::pin(async move {
            let tops = vec![Item::root(self.root)];
            let Descended { holes, nodes_read } =
                find_holes(session, reader, tops, report_progress).await?;
            let record = move |_: &CancellationToken| {
                Ok(TaskOutput { findings: record_holes(&holes, fault_list), nodes_read })
            };
            session.blocking("list holes", record).await
        })
    }
}
