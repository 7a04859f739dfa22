//! Finds the holes in a state that is keyed by hash, by the ordinary healer with no peer to ask.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use reknit_driver::{Error, FaultList, Session};
use reknit_heal::{
    Heal, Healer, Healing, NodeReader, Outcome, Overlay, ParityStore, Report, Status,
};
use reknit_store::DataDir;
use reknit_supervise::Scope;
use reknit_sweep::{Defect, Fault};
use reknit_trie::{B256, Item, Kind};

use crate::recorder::Recorder;
use crate::tally::Tally;

/// The holes that the healer names, at about 150 bytes each. It only counts the rest.
const MAX_NAMED_HOLES: usize = 100_000;
/// Far below the healer's defaults, which are for a process that has the machine to itself.
const CHUNK_SIZE: usize = 8192;
const VISITED_CAP: usize = 500_000;
const STATUS_INTERVAL: Duration = Duration::from_millis(250);

/// A healer over a state that it only reads. It must be closed.
pub struct HoleFinder {
    scope: Scope,
    healer_scope: Scope,
    healer: Healing,
    /// Holds the queue. A value that is committed to it fills its hole in the next walk.
    pub journal: Arc<ParityStore>,
}

impl HoleFinder {
    /// Opens the queue in the session's workspace, as an earlier finder has left it.
    pub async fn open(session: &Session, state: Arc<dyn NodeReader>) -> Result<Self, Error> {
        let (scope, folder) = (&session.scope, session.workspace.unfinished().join("walk"));
        let open = move || Ok::<_, Error>(ParityStore::open(&DataDir::open(folder)?)?);
        let journal = Arc::new(scope.blocking("open queue", open).await??);
        let mut config = reknit_heal::Config::default();
        config.readers = session.setup.config.worker_count();
        config.chunk_size = CHUNK_SIZE;
        config.visited_cap = VISITED_CAP;
        config.report_limit = MAX_NAMED_HOLES;
        // The check logs its own progress, of which this walk is only a part.
        config.pulse_interval = Duration::from_secs(86_400);
        let store = Arc::new(Overlay::new(state, journal.clone()));
        let healer_scope = scope.child();
        let healer = Healing::from(Healer::start(&healer_scope, store, config).map_err(failure)?);
        Ok(Self { scope: scope.clone(), healer_scope, healer, journal })
    }

    /// Walks, or carries on from where the last walk ended or was interrupted.
    pub async fn walk(
        &self,
        root: B256,
        mut observe: impl FnMut(&Status),
    ) -> Result<Report, Error> {
        // Unlike a verification, a heal resumes. With no source it ends where fetching would begin.
        let request = Heal::root(root).give_up_after(Duration::ZERO);
        let mut healing = Box::pin(self.healer.heal(request));
        let report = loop {
            match tokio::time::timeout(STATUS_INTERVAL, &mut healing).await {
                Ok(report) => break report.map_err(failure)?,
                Err(_) => observe(&self.healer.status().await.map_err(failure)?),
            }
        };
        match (report.outcome, report.holes_left) {
            (Outcome::Complete, 0) | (Outcome::RootUnavailable, 1..) => Ok(report),
            _ => Err(Error::INTERRUPTED),
        }
    }

    /// Saves the queue. An interruption outranks whatever it made a walk fail with.
    pub async fn close(self) -> Result<(), Error> {
        let Self { scope, healer_scope, healer, journal } = self;
        drop(healer);
        healer_scope.shutdown().await;
        let close = || Arc::into_inner(journal).map_or(Ok(()), ParityStore::close);
        scope.blocking("close queue", close).await??;
        if scope.is_cancelled() { Err(Error::INTERRUPTED) } else { Ok(()) }
    }
}

fn failure(error: reknit_heal::Error) -> Error {
    Error::Client(error.into())
}

/// The walk of a check: finds the holes below `root`, and saves its queue for a repair to go on from.
pub async fn walk_for_check(
    session: &Session,
    state: Arc<dyn NodeReader>,
    root: B256,
    report_progress: &mut dyn FnMut(f64, u64),
) -> Result<Report, Error> {
    let finder = HoleFinder::open(session, state).await?;
    let observe = |status: &Status| report_progress(status.percent, status.counts.nodes_read);
    let walk = finder.walk(root, observe).await;
    finder.close().await?;
    walk
}

/// Records and visits a fault for each hole that `walk` names, and counts the others. Blocks.
pub fn record_holes(
    state: &dyn NodeReader,
    walk: &Report,
    list: FaultList,
    mut visit: impl FnMut(&Fault),
) -> Result<Tally, Error> {
    let mut recorder = Recorder::new(list);
    // The healer meets a value that accounts share once as a rule, but again after a restart.
    let mut seen = HashSet::new();
    for hole in walk.holes.iter().filter(|hole| seen.insert(hole.content())) {
        let is_stored = state.values(&[*hole])?.pop().flatten().is_some();
        let defect = if is_stored { Defect::Wrong } else { Defect::Missing };
        let Item { hash, owner: account, path, .. } = *hole;
        let fault = match hole.kind {
            Kind::Node => Fault::Node { defect, hash, account, path },
            Kind::Code => Fault::Code { defect, hash, account },
        };
        visit(&fault);
        recorder.record(fault);
    }
    let mut tally = recorder.close();
    tally.add_unnamed_holes(walk.holes_left.saturating_sub(walk.holes.len() as u64));
    Ok(tally)
}
