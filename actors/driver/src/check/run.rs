//! Runs the stages of a check, saves its progress, and asks the client for the verdict.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use futures::future::LocalBoxFuture;
use reknit_kv::CancellationToken;
use tokio::time::Instant;
use tracing::{info, warn};
use xxhash_rust::xxh3::xxh3_64;

use super::checkpoint::Checkpoint;
use super::focus::Focus;
use super::jobs::{Shared, TaskJob};
use super::proofs::Proofs;
use super::recent::{self, Recent};
use super::stage::{Check, Findings, Stage, Task, TaskOutput, Walk, WalkContext};
use super::start::Start;
use super::unchanged::{self, Proved};
use crate::counts::FaultCounts;
use crate::details::Details;
use crate::error::{Error, Widening};
use crate::fault_list::FaultList;
use crate::progress::{Progress, Work};
use crate::report::Report;
use crate::session::{Locks, Session};
use crate::setup::Setup;
use crate::workspace::{Record, Workspace};

/// Any [`Check`], with its own types hidden.
pub trait Checkable: Send + Sync {
    /// As [`Session::check`], for a caller that will not repair.
    fn run_to_report(
        self: Arc<Self>,
        session: &Session,
    ) -> LocalBoxFuture<'_, Result<Report, Error>>;
}

impl<C: Check> Checkable for C {
    fn run_to_report(
        self: Arc<Self>,
        session: &Session,
    ) -> LocalBoxFuture<'_, Result<Report, Error>> {
        Box::pin(async move { Ok(session.check(self).await?.0) })
    }
}

impl Session {
    /// Runs `check` to its verdict, from where an interrupted check of the same files stopped. A
    /// repair takes the findings of one that has just ended. The lists of faults and the scratch
    /// files stay in the workspace.
    pub async fn check<C: Check>(&self, check: Arc<C>) -> Result<(Report, C::Diagnosis), Error> {
        let session = self.clone();
        let (mut run, stages) = self.blocking("plan check", |_| Run::open(session, check)).await?;
        if let Err(error) = run.run_stages(stages).await {
            return Err(run.give_up(error).await);
        }
        self.blocking("close check", |cancel| run.conclude(cancel)).await
    }
}

struct Run<C: Check> {
    session: Session,
    check: Arc<C>,
    /// Of the files when the run began.
    fingerprint: u64,
    checkpoint: Checkpoint<C::Findings>,
    change_stamp: u64,
    proofs: Arc<Proofs>,
    /// An earlier check that found these very files sound.
    proved: Option<Proved<C::Findings>>,
    is_by_checksums: bool,
    is_resumed: bool,
    /// When the check ended whose findings this run has taken over.
    ended_earlier: Option<SystemTime>,
    work: Work,
    nodes_read: u64,
    began: Instant,
    last_save: Instant,
    has_last_save_failed: bool,
}

impl<C: Check> Run<C> {
    /// Blocks.
    fn open(session: Session, check: Arc<C>) -> Result<(Self, Vec<Stage<C>>), Error> {
        let (fingerprint, change_stamp) = (check.fingerprint()?, recent::change_stamp(&session));
        let stages = check.stages()?;
        let mut tasks: Vec<Task<Option<C::Task>>> = Vec::new();
        for stage in &stages {
            match stage {
                Stage::Tasks(own) => tasks.extend(own.iter().map(|task| Task {
                    what: Some(task.what),
                    cost: task.cost,
                    fills_cache: task.fills_cache,
                })),
                Stage::Walk(walk) => tasks.push(Task::new(None, walk.cost())),
            }
        }
        let Setup { ancient, pruned_before, only, .. } = &session.setup;
        let request = (ancient.as_ref().map(|folder| folder.as_os_str()), pruned_before, only);
        let request = (request, check.focus());
        let subject = (env!("CARGO_PKG_VERSION"), fingerprint, request, check.subject(), &tasks);
        let json = serde_json::to_vec(&subject).expect("a subject has only plain fields");
        drop(subject);
        let subject = xxh3_64(&json);

        let Start { checkpoint, is_resumed, ended_earlier } =
            Start::find(&session, subject, change_stamp)?;
        check.recall(&checkpoint.damage);
        let (mut proofs, mut proved) = (None, None);
        if !session.setup.rescan && check.focus().is_none() {
            proofs = session.workspace.load_record(Record::Proofs);
            // Whoever repairs a node that was just found sound doubts that finding.
            if session.locks == Locks::NotHeld && !is_resumed {
                proved = session.workspace.load_record(Record::Proved).filter(|own: &Proved<_>| {
                    own.checkpoint.subject == subject && own.change_stamp == change_stamp
                });
            }
        }
        let total: f64 = tasks.iter().map(|task| task.cost as f64).sum();
        let finished = checkpoint.done.iter().filter_map(|number| tasks.get(*number));
        let done: f64 = finished.map(|task| task.cost as f64).sum();
        let work = Work { total, done, inherited: done };
        if is_resumed && ended_earlier.is_none() {
            info!("resuming an interrupted check at {:.1}%", work.percent());
        }
        let now = Instant::now();
        let run = Self {
            session,
            check,
            fingerprint,
            checkpoint,
            change_stamp,
            proofs: Arc::new(proofs.map(Proofs::of).unwrap_or_default()),
            proved,
            is_by_checksums: false,
            is_resumed,
            ended_earlier,
            work,
            nodes_read: 0,
            began: now,
            last_save: now,
            has_last_save_failed: false,
        };
        Ok((run, stages))
    }

    async fn run_stages(&mut self, stages: Vec<Stage<C>>) -> Result<(), Error> {
        self.publish(self.work, self.nodes_read);
        if self.ended_earlier.is_some() {
            return Ok(());
        }
        if let Some(proved) = self.proved.take()
            && unchanged::is_still_sound(&self.session, &self.check, &self.proofs, &stages, &proved)
                .await?
        {
            (self.checkpoint, self.nodes_read) = (proved.checkpoint, proved.nodes_read);
            self.is_by_checksums = true;
            return Ok(());
        }
        let mut next_number = 0;
        for stage in stages {
            match stage {
                Stage::Tasks(tasks) => {
                    self.run_tasks(next_number, &tasks).await?;
                    next_number += tasks.len();
                }
                Stage::Walk(walk) => {
                    self.run_walk(next_number, &*walk).await?;
                    next_number += 1;
                }
            }
        }
        Ok(())
    }

    async fn run_tasks(&mut self, first: usize, tasks: &[Task<C::Task>]) -> Result<(), Error> {
        let shared = Arc::new(Shared {
            check: self.check.clone(),
            workspace: self.session.workspace.clone(),
            proofs: self.proofs.clone(),
            earlier: self.checkpoint.findings.clone(),
            are_tables_proved: false,
        });
        let mut jobs: Vec<TaskJob<C>> = Vec::new();
        for (number, task) in (first..).zip(tasks) {
            let is_repeat = self.checkpoint.done.contains(&number);
            if !is_repeat || task.fills_cache {
                let (shared, task) = (shared.clone(), task.what);
                jobs.push(TaskJob { shared, task, number, lists_faults: !is_repeat });
            }
        }
        let session = self.session.clone();
        let record = async |(number, output): (usize, TaskOutput<C::Findings>)| {
            let task = &tasks[number - first];
            if self.check.reads_other_files(task.what) {
                self.checkpoint.other_files ^= unchanged::digest(number, &output.findings);
            }
            self.record(number, task.cost, output);
            if self.last_save.elapsed() >= self.session.setup.config.save_interval {
                self.save().await;
            }
        };
        session.run_jobs(jobs, record).await
    }

    async fn run_walk(&mut self, number: usize, walk: &dyn Walk<C::Findings>) -> Result<(), Error> {
        if self.checkpoint.done.contains(&number) {
            return Ok(());
        }
        // The walk saves its own progress, which counts only beside a checkpoint.
        self.save().await;
        let cost = walk.cost() as f64;
        // What a resumed walk reports first was done by an earlier run, and says nothing of the speed.
        let mut inherited_percent = if self.is_resumed { None } else { Some(0.0) };
        let report_progress = &mut |percent: f64, nodes_read: u64| {
            let mut work = self.work;
            work.done += cost * percent / 100.0;
            work.inherited += cost * *inherited_percent.get_or_insert(percent) / 100.0;
            self.publish(work, self.nodes_read + nodes_read);
        };
        let fault_list = FaultList::new(&self.session.workspace, number);
        let output =
            walk.run(WalkContext { session: &self.session, fault_list, report_progress }).await?;
        self.record(number, walk.cost(), output);
        self.save().await;
        Ok(())
    }

    fn record(&mut self, number: usize, cost: u64, output: TaskOutput<C::Findings>) {
        if self.checkpoint.done.insert(number) {
            self.checkpoint.findings.merge(output.findings);
            self.work.done += cost as f64;
            self.nodes_read += output.nodes_read;
            self.publish(self.work, self.nodes_read);
        }
    }

    fn publish(&self, work: Work, nodes_read: u64) {
        self.session.setup.progress.send_replace(Progress {
            percent: work.percent(),
            seconds_left: work.seconds_left(self.began.elapsed()),
            nodes_read,
            faults: self.faults(),
        });
    }

    fn faults(&self) -> FaultCounts {
        let files = self.checkpoint.damaged_files();
        FaultCounts { files, ..self.check.count_faults(&self.checkpoint.findings) }
    }

    /// Brings what the engine's reader has met into the checkpoint.
    fn collect_from_reader(&mut self) {
        self.checkpoint.add_damage(self.check.damage());
        self.checkpoint.unknown_keys.extend(self.check.unknown_keys());
    }

    /// A failure costs only the means to resume, so the check goes on.
    async fn save(&mut self) {
        self.collect_from_reader();
        let (workspace, checkpoint) = (self.session.workspace.clone(), self.checkpoint.clone());
        let save = move |_: &CancellationToken| workspace.save_checkpoint(&checkpoint);
        let result = self.session.blocking("save check", save).await;
        if let Err(error) = &result
            && !self.has_last_save_failed
        {
            warn!(%error, "the check goes on, but its progress is not saved");
        }
        self.has_last_save_failed = result.is_err();
        self.last_save = Instant::now();
    }

    /// Saves what is done, and gives the reason that tells the operator most.
    async fn give_up(mut self, error: Error) -> Error {
        self.save().await;
        if matches!(error, Error::Interrupted { .. }) {
            let is_saved = !self.has_last_save_failed
                && self.session.workspace.is_kept()
                && self.session.locks != Locks::Live;
            return Error::Interrupted { is_saved };
        }
        // A client that starts meanwhile takes files away from under the reader.
        let session = self.session.clone();
        let unchanged = session.blocking("compare files", move |_| self.ensure_unchanged()).await;
        unchanged.err().unwrap_or(error)
    }

    /// Fails if the database is in use or has been written to, which voids all that was found.
    fn ensure_unchanged(&self) -> Result<(), Error> {
        if self.session.locks == Locks::Live {
            return Ok(());
        }
        if self.session.locks == Locks::NotHeld {
            self.session.location.ensure_stopped()?;
            self.session.ensure_unwritten()?;
        }
        if self.check.fingerprint()? == self.fingerprint { Ok(()) } else { Err(Error::Changed) }
    }

    /// Gives the verdict, once every task is done. Blocks.
    fn conclude(mut self, cancel: &CancellationToken) -> Result<(Report, C::Diagnosis), Error> {
        let findings_of_tasks = self.checkpoint.findings.clone();
        self.check.finish_reading(&mut self.checkpoint.findings, cancel)?;
        self.collect_from_reader();
        let (workspace, locks) = (self.session.workspace.clone(), self.session.locks);
        // A repair goes on to stage values in the workspace, and a resumed check would take them for
        // the client's. A check alone does not give up its verdict for a failure here.
        if let Err(error) = workspace.forget_checkpoint()
            && locks == Locks::Held
        {
            return Err(error);
        }
        match self.check.focus() {
            Some(focus) => self.ensure_has_all_damage(focus)?,
            None => workspace.save_record(Record::Proofs, &*self.proofs.records()),
        }
        let suspects = self.check.focus().map(|focus| focus.suspects.clone());
        let recent = Recent {
            checkpoint: Checkpoint { findings: findings_of_tasks, ..self.checkpoint.clone() },
            ended: self.ended_earlier.unwrap_or_else(SystemTime::now),
            change_stamp: self.change_stamp,
        };
        let (report, diagnosis) = self.judge().inspect_err(|_| _ = workspace.finish())?;
        if locks != Locks::Live {
            leave_records(&workspace, locks, &report, recent, suspects);
        }
        Ok((report, diagnosis))
    }

    /// A quick repair must not replace a file whose losses it has not looked for.
    fn ensure_has_all_damage(&self, focus: &Focus) -> Result<(), Error> {
        let files = focus.files_beyond(&self.checkpoint.damage);
        if self.session.may_widen && !files.is_empty() {
            return Err(Error::TooNarrow(Widening::Files(files)));
        }
        Ok(())
    }

    fn judge(self) -> Result<(Report, C::Diagnosis), Error> {
        self.ensure_unchanged()?;
        let faults = self.faults();
        let Self { session, check, checkpoint, nodes_read, .. } = self;
        let mut report = Report {
            database: session.location.database.clone(),
            client: session.location.client_name,
            client_name: session.location.client_name,
            engine: check.engine(),
            scheme: None,
            root: None,
            start: None,
            is_partial: false,
            is_engine_only: false,
            is_quick: false,
            is_live: session.locks == Locks::Live,
            is_by_checksums: self.is_by_checksums,
            resumed: self.is_resumed,
            nodes_read,
            seconds: session.began.elapsed().as_secs_f64(),
            faults,
            damage: checkpoint.damage,
            overview: Vec::new(),
            fault_lines: Vec::new(),
            fault_list: None,
            unlisted: 0,
            unknown: checkpoint.unknown_keys.into_iter().collect(),
            not_checked: Vec::new(),
            beyond_repair: None,
            details: Details::default(),
        };
        let diagnosis = check.judge(checkpoint.findings, &mut report)?;
        if let Some(focus) = check.focus() {
            focus.describe_in(&mut report);
        }
        if report.is_by_checksums {
            let line = "No file has changed since an earlier check proved it, so checksums \
                        sufficed. --rescan proves all again.";
            report.overview.push(line.into());
        }
        let end =
            Progress { percent: 100.0, seconds_left: Some(0), nodes_read, faults: report.faults };
        session.setup.progress.send_replace(end);
        Ok((report, diagnosis))
    }
}

/// Saves what a later check or repair can take from this one. `suspects` are those of a quick check.
fn leave_records<F: Findings>(
    workspace: &Workspace,
    locks: Locks,
    report: &Report,
    recent: Recent<F>,
    suspects: Option<BTreeSet<String>>,
) {
    if !report.is_complete() {
        workspace.forget_record(Record::Proved);
        match suspects {
            Some(suspects) => workspace.save_record(Record::Suspects, &suspects),
            None => workspace.set_findings_aside(&recent),
        }
        return;
    }
    // A repair also checks previews, which vouch for no file.
    if locks == Locks::Held {
        return;
    }
    workspace.forget_record(Record::Suspects);
    // A resumed check does not know how many nodes there are.
    if !report.is_quick && !report.resumed {
        let (Recent { checkpoint, change_stamp, .. }, nodes_read) = (recent, report.nodes_read);
        workspace.save_record(Record::Proved, &Proved { checkpoint, change_stamp, nodes_read });
    }
}
