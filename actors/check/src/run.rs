//! One check, from finding the database to the verdict.

use std::sync::Arc;

use futures::{StreamExt, stream};
use reknit_supervise::Scope;
use tokio::time::Instant;
use tracing::warn;

use crate::error::Error;
use crate::files::{Files, GethFiles};
use crate::job::Job;
use crate::progress::Progress;
use crate::report::Report;
use crate::session::{Checked, Session};
use crate::setup::Setup;
use crate::shard;
use crate::walk::Walk;

/// Checks a stopped client's files, and says whether it will start and keep what it has.
///
/// Damage is a [`Report`], not an error. To interrupt it, cancel `scope` and go on awaiting: it
/// saves its progress and fails with [`Error::Interrupted`]. It needs a running actix system.
pub async fn check(scope: &Scope, setup: Setup) -> Result<Report, Error> {
    let began = Instant::now();
    setup.config.check()?;
    #[cfg(feature = "rocksdb")]
    if let Some(folder) = crate::fukuii::find(&setup.dir) {
        return crate::fukuii::check(scope, folder, &setup).await;
    }
    let (dir, options) = (setup.dir.clone(), setup.options());
    let open = move || GethFiles::open(&dir, &options);
    let files = scope.blocking("open database", open).await??;
    Ok(check_files(scope, Arc::new(files), setup, began).await?.report)
}

pub(crate) async fn check_files(
    scope: &Scope,
    files: Arc<dyn Files>,
    setup: Setup,
    began: Instant,
) -> Result<Checked, Error> {
    let open = move || (Session::open(files, &setup), setup);
    let (session, setup) = scope.blocking("plan check", open).await?;
    let now = Instant::now();
    let mut run = Run {
        scope: scope.child(),
        setup,
        session: session?,
        began: now,
        saved: now,
        can_save: true,
    };
    let result = run.all_parts().await;
    run.scope.shutdown().await;
    if let Err(error) = result {
        return Err(run.give_up(error).await);
    }

    let Run { session, setup, .. } = run;
    let watcher = scope.clone();
    let close = move || session.close(began.elapsed(), &|| watcher.is_cancelled());
    let checked = scope.blocking("close check", close).await??;
    let Report { nodes_read, faults, .. } = checked.report;
    setup.progress.send_replace(Progress {
        percent: 100.0,
        seconds_left: Some(0),
        nodes_read,
        faults,
    });
    Ok(checked)
}

struct Run {
    scope: Scope,
    setup: Setup,
    session: Session,
    began: Instant,
    saved: Instant,
    /// Whether the last save worked.
    can_save: bool,
}

impl Run {
    async fn all_parts(&mut self) -> Result<(), Error> {
        self.publish();
        self.run_jobs(self.session.jobs(false)).await?;
        self.session.share_codes();
        self.walk().await?;
        self.session.share_lack_of_holes();
        self.run_jobs(self.session.jobs(true)).await
    }

    async fn run_jobs(&mut self, jobs: Vec<Job>) -> Result<(), Error> {
        let scope = self.scope.clone();
        let run_job = async |job: Job| (job.part, shard::run(&scope, job).await);
        let mut ended =
            stream::iter(jobs).map(run_job).buffer_unordered(self.setup.config.worker_count());
        while let Some((part, found)) = ended.next().await {
            self.session.record(part, found?);
            if self.saved.elapsed() >= self.setup.config.save_interval {
                self.save().await;
            }
            self.publish();
        }
        Ok(())
    }

    async fn walk(&mut self) -> Result<(), Error> {
        let shared = self.session.shared.clone();
        let root = shared.state.as_ref().map(|state| state.root);
        let (Some(part), Some(root)) = (self.session.walk_left(), root) else { return Ok(()) };
        // The healer saves its own queue, which counts only beside a checkpoint.
        self.save().await;
        let mut inherited = (!self.session.is_resumed()).then_some(0.0);
        let observe = |status: &reknit_heal::Status| {
            let inherited = *inherited.get_or_insert(status.percent);
            let progress =
                self.session.walk_progress(status.percent, inherited, self.began.elapsed());
            let nodes_read = status.counts.nodes_read;
            self.setup.progress.send_replace(Progress { nodes_read, ..progress });
        };
        let walk = Walk { shared, root, readers: self.setup.config.worker_count(), part };
        let found = walk.run(&self.scope, observe).await?;
        self.session.record(Some(part), found);
        self.save().await;
        self.publish();
        Ok(())
    }

    fn publish(&self) {
        self.setup.progress.send_replace(self.session.progress(self.began.elapsed()));
    }

    async fn save(&mut self) {
        let checkpoint = self.session.checkpoint().clone();
        let shared = self.session.shared.clone();
        let save = move || shared.workspace.save(&checkpoint).map_err(Error::from);
        let result = self.scope.blocking("save check", save).await.map_err(Error::from).flatten();
        if let Err(error) = &result
            && self.can_save
        {
            warn!(%error, "the check goes on, but its progress is not saved");
        }
        self.can_save = result.is_ok();
        self.saved = Instant::now();
    }

    /// Saves what is done, and gives the reason that tells the operator most.
    async fn give_up(mut self, error: Error) -> Error {
        self.save().await;
        if matches!(error, Error::Interrupted { .. }) {
            return Error::Interrupted {
                is_saved: self.can_save && self.session.shared.workspace.is_kept(),
            };
        }
        // A geth that starts meanwhile takes files away from under the reader.
        let unchanged =
            self.scope.blocking("compare files", move || self.session.ensure_unchanged());
        unchanged.await.ok().and_then(Result::err).unwrap_or(error)
    }
}
