//! Finds the holes in a state that is keyed by hash, by the ordinary healer with no peer to ask.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use reknit_heal::{
    Heal, Healer, Healing, NodeReader, Outcome, Overlay, ParityStore, Report, Status,
};
use reknit_store::DataDir;
use reknit_supervise::Scope;
use reknit_sweep::{Defect, Fault};
use reknit_trie::{B256, Item, Kind};

use crate::error::Error;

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
    pub async fn open(
        scope: &Scope,
        datadir: impl FnOnce() -> Result<DataDir, Error> + Send + 'static,
        state: Arc<dyn NodeReader>,
        readers: usize,
    ) -> Result<Self, Error> {
        let open = move || Ok::<_, Error>(ParityStore::open(&datadir()?)?);
        let journal = Arc::new(scope.blocking("open queue", open).await??);
        let mut config = reknit_heal::Config::default();
        config.readers = readers;
        config.chunk_size = CHUNK_SIZE;
        config.visited_cap = VISITED_CAP;
        config.report_limit = MAX_NAMED_HOLES;
        // The check logs its own progress, of which this walk is only a part.
        config.pulse_interval = Duration::from_secs(86_400);
        let store = Arc::new(Overlay::new(state, journal.clone()));
        let healer_scope = scope.child();
        let healer = Healing::from(Healer::start(&healer_scope, store, config)?);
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
                Ok(report) => break report?,
                Err(_) => observe(&self.healer.status().await?),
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

/// Visits a fault for each hole that a walk names, and returns how many more there are. Blocks.
pub fn for_each_fault(
    state: &dyn NodeReader,
    report: &Report,
    mut visit: impl FnMut(Fault),
) -> Result<u64, Error> {
    // The healer meets a value that accounts share once as a rule, but again after a restart.
    let mut seen = HashSet::new();
    for hole in report.holes.iter().filter(|hole| seen.insert(hole.content())) {
        let is_held = state.values(&[*hole])?.pop().flatten().is_some();
        let defect = if is_held { Defect::Wrong } else { Defect::Missing };
        let Item { hash, owner: account, path, .. } = *hole;
        visit(match hole.kind {
            Kind::Node => Fault::Node { defect, hash, account, path },
            Kind::Code => Fault::Code { defect, hash, account },
        });
    }
    Ok(report.holes_left.saturating_sub(report.holes.len() as u64))
}
