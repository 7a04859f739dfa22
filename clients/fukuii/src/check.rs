//! The check of Fukuii's database: the checksums of every column family, then a descent
//! of the state.

use std::sync::Arc;

use reknit_driver::{
    Check, Damage, Details, Engine, Error, FaultCounts, Focus, Location, Report, Setup, Stage,
    Task, TaskContext, TaskOutput, Term,
};
use reknit_ethereum::{
    Finding, FlatState, HashWalk, LOST_BY_HASH, Tally, Unchecked, describe_state, fault_lines,
    has_root_node, outline_share, outline_shares,
};
use reknit_kv::KeyRange;
use reknit_lsm::FileSpan;
use reknit_sweep::Scheme;
use serde::Serialize;
use tracing::info;

use crate::database::{Database, NODES};
use crate::error::NoState;
use crate::reader::Reader;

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
    database: Database,
    pub reader: Result<Arc<Reader>, NoState>,
    focus: Option<Focus>,
}

#[derive(Clone, Copy, Serialize)]
pub enum Work {
    Files(FileSpan),
    /// The nodes whose hashes begin with a byte from the first to the second.
    Outline(u8, u8),
}

impl FukuiiCheck {
    pub fn open(location: &Location, setup: &Setup) -> Result<Self, Error> {
        setup.refuse_geths_flags(location.client_name)?;
        let folder = &location.database;
        let database = Database::open(&setup.disk(), folder)?;
        let reader = Reader::of(&database)?;
        match reader.as_ref().map(|reader| reader.state) {
            Ok(state) => info!(mode = ?state.wrapper, root = %state.root, "checking {folder:?}"),
            Err(reason) => info!("checking only the files of {folder:?}, not its state: {reason}"),
        }
        let has_root = match &reader {
            Ok(reader) if setup.quick => has_root_node(&**reader, reader.state.root)?,
            _ => true,
        };
        // A state without its root node is not safe to start from, and takes a full check to mend.
        let focus = if has_root { Focus::find(setup, [&database.0])? } else { None };
        if focus.as_ref().is_some_and(|focus| !focus.lost(0).is_empty()) {
            return Err(Error::needs_full_check(LOST_BY_HASH));
        }
        Ok(Self { database, reader, focus })
    }

    /// The keys whose blocks the outline reads.
    fn outlined(&self) -> Vec<KeyRange> {
        Vec::from_iter(self.reader.iter().map(|_| self.database.range(NODES, &KeyRange::ALL)))
    }
}

impl Check for FukuiiCheck {
    type Task = Work;
    type Findings = Tally;
    type Diagnosis = Tally;

    fn stages(self: &Arc<Self>) -> Result<Vec<Stage<Self>>, Error> {
        if self.focus.is_some() {
            return Ok(Vec::new());
        }
        let spans = self.database.0.file_spans(&self.outlined()).into_iter();
        let mut tasks: Vec<_> =
            spans.map(|(span, bytes)| Task::new(Work::Files(span), bytes / 8)).collect();
        let Ok(reader) = &self.reader else { return Ok(vec![Stage::Tasks(tasks)]) };
        let task = |((first, last), bytes)| Task::new(Work::Outline(first, last), bytes);
        tasks.extend(outline_shares(&**reader).map(task));
        let walk = HashWalk { store: reader.clone(), root: reader.state.root };
        Ok(vec![Stage::Tasks(tasks), Stage::Walk(Box::new(walk))])
    }

    fn subject(&self) -> impl Serialize {
        format!("{:?}", self.reader.as_ref().map(|reader| reader.state))
    }

    fn fingerprint(&self) -> Result<u64, Error> {
        Ok(self.database.0.fingerprint())
    }

    fn engine(&self) -> Engine {
        Engine::RocksDb
    }

    fn focus(&self) -> Option<&Focus> {
        self.focus.as_ref()
    }

    fn databases(&self) -> Vec<&reknit_lsm::Database> {
        vec![&self.database.0]
    }

    fn run_task(
        &self,
        work: Work,
        context: TaskContext<'_, Tally>,
    ) -> Result<TaskOutput<Tally>, Error> {
        let TaskContext { workspace, cancel, .. } = context;
        match (work, &self.reader) {
            (Work::Files(span), _) => {
                self.database.0.verify_files(span, &self.outlined(), cancel)?
            }
            (Work::Outline(first, last), Ok(reader)) => {
                outline_share(&**reader, (first, last), workspace, cancel)?
            }
            (Work::Outline(..), Err(_)) => {}
        }
        Ok(TaskOutput { findings: Tally::default(), nodes_read: 0 })
    }

    fn damage(&self) -> Vec<Damage> {
        self.database.0.damage()
    }

    fn recall(&self, damage: &[Damage]) {
        self.database.0.recall(damage);
    }

    fn count_faults(&self, tally: &Tally) -> FaultCounts {
        tally.counts()
    }

    fn judge(&self, tally: Tally, report: &mut Report) -> Result<Tally, Error> {
        let state = self.reader.as_ref().map(|reader| reader.state).map_err(|reason| *reason);
        if let Err(reason) = state
            && report.damage.is_empty()
        {
            // A node that has yet to sync loses nothing by a start.
            if self.focus.is_none() || reason != NoState::NoNodes {
                return Err(reason.into());
            }
            report.is_engine_only = true;
        }
        report.client = "fukuii";
        describe_state(report, state.map(|state| (Scheme::Hash, state.root)), self.focus.is_none());
        report.fault_lines = fault_lines(&tally.findings, Scheme::Hash);
        report.unlisted = tally.unlisted;
        report.not_checked = not_checked(state.is_ok(), &tally);
        let advice = "so it leaves them as they are. Test the disk and the RAM, then restore a backup or sync again.";
        if state.is_err() && !report.is_complete() {
            report.beyond_repair =
                Some(format!("In these files reknit finds no state to prove, {advice}"));
        } else if report.damage.iter().any(|own| self.database.loses_unproved_values(own)) {
            report.beyond_repair = Some(format!(
                "These files have lost blocks or notes, which reknit cannot prove, {advice}"
            ));
        }
        report.details = Details::new(CheckDetails {
            findings: tally.findings.clone(),
            no_state: state.err(),
            flat_state: state.ok().map(|_| FlatState::Absent),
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
    terms.push(Term::new("pruning", "the counts and notes by which nodes are pruned"));
    terms
}
