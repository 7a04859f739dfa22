//! What a client's code runs with during one check or repair.

use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, stream};
use reknit_kv::CancellationToken;
use reknit_supervise::Scope;
use tokio::time::Instant;

use crate::error::Error;
use crate::location::Location;
use crate::setup::Setup;
use crate::shard::{self, Job};
use crate::workspace::{Record, Workspace};

/// Whether this process holds the client's lock files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Locks {
    Held,
    NotHeld,
    /// The client may hold them, and the session reads its files as they were at one moment.
    Live,
}

/// One check or repair of one node. Clones share the workspace.
#[derive(Clone)]
pub struct Session {
    /// Cancelling it interrupts the session.
    pub scope: Scope,
    /// What was asked for.
    pub setup: Setup,
    /// The node's files.
    pub location: Location,
    /// reknit's own folder for this node.
    pub workspace: Arc<Workspace>,
    pub(crate) locks: Locks,
    /// Whether a quick repair may still begin again with more files, since it has written nothing.
    pub(crate) may_widen: bool,
    pub(crate) began: Instant,
    /// Of the databases, before anything was read from them.
    fingerprints: Vec<Option<u64>>,
}

impl Session {
    /// Blocks.
    pub(crate) fn open(
        scope: Scope,
        mut setup: Setup,
        location: Location,
        locks: Locks,
    ) -> Result<Self, Error> {
        let (began, fingerprints) = (Instant::now(), location.fingerprints());
        let workspace = Workspace::open(&setup, &location.database)?;
        if setup.quick {
            let earlier: Option<Vec<String>> = workspace.load_record(Record::Suspects);
            setup.suspects.extend(earlier.unwrap_or_default());
        }
        Ok(Self {
            scope,
            setup,
            location,
            workspace: Arc::new(workspace),
            locks,
            may_widen: locks == Locks::Held,
            began,
            fingerprints,
        })
    }

    /// A session for a client's own tests, whose files need not be on disk.
    #[doc(hidden)]
    pub fn unlocked(scope: Scope, setup: Setup, location: Location) -> Result<Self, Error> {
        Self::open(scope, setup, location, Locks::NotHeld)
    }

    /// The same session, which nothing interrupts. Once new files are in place, an interruption
    /// must not hide their verdict.
    pub(crate) fn uncancellable(&self) -> Self {
        Self { scope: self.scope.uncancellable(), ..self.clone() }
    }

    /// Fails if an engine has written since the session began. Blocks.
    pub(crate) fn ensure_unwritten(&self) -> Result<(), Error> {
        if self.location.fingerprints() == self.fingerprints { Ok(()) } else { Err(Error::Changed) }
    }

    /// Runs `work` once, on a thread where it may block.
    pub async fn blocking<T: Send + 'static>(
        &self,
        name: &'static str,
        work: impl FnOnce(&CancellationToken) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let cancel = self.scope.token();
        self.scope.blocking(name, move || work(&cancel)).await?
    }

    /// Runs each job in a supervised actor, several at once, and gives `take` each output. After a
    /// failure, it returns when the other jobs have stopped.
    pub async fn run_jobs<J: Job>(
        &self,
        jobs: impl IntoIterator<Item = J>,
        mut take: impl AsyncFnMut(J::Output),
    ) -> Result<(), Error> {
        let scope = self.scope.child();
        let running = stream::iter(jobs).map(|job| shard::run(&scope, job));
        let mut ended = running.buffer_unordered(self.setup.config.worker_count());
        while let Some(result) = ended.next().await {
            match result {
                Ok(output) => take(output).await,
                Err(error) => {
                    scope.shutdown().await;
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// As [`Self::close`], when the files are as the check found them. A repair that follows soon
    /// then takes its findings.
    pub(crate) async fn close_unchanged(&self) -> Result<Option<PathBuf>, Error> {
        let workspace = self.workspace.clone();
        let close = move |_: &CancellationToken| {
            workspace.keep_findings();
            Ok(workspace.finish())
        };
        self.blocking("close workspace", close).await
    }

    /// Empties the workspace, and gives the list of faults if there is one.
    pub async fn close(&self) -> Result<Option<PathBuf>, Error> {
        let workspace = self.workspace.clone();
        self.blocking("close workspace", move |_| Ok(workspace.finish())).await
    }
}
