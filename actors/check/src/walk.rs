//! The hash scheme's trie and code, by the ordinary healer with no peer to ask.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use reknit_heal::{Heal, Healer, Healing, Outcome, Overlay, ParityStore, Report, Status};
use reknit_supervise::Scope;
use reknit_sweep::{Defect, Fault, Span};
use reknit_trie::{B256, Item, Kind};

use crate::error::Error;
use crate::hash_reader::HashReader;
use crate::job::{Found, Shared};
use crate::places::Places;

/// The holes that the healer names, at about 150 bytes each. It only counts the rest.
const MAX_NAMED_HOLES: usize = 100_000;
/// Far below the healer's defaults, which are for a process that has the machine to itself.
const CHUNK_SIZE: usize = 8192;
const VISITED_CAP: usize = 500_000;
const STATUS_INTERVAL: Duration = Duration::from_millis(250);

fn fault(reader: &HashReader, hole: &Item) -> Result<Fault, Error> {
    let defect = if reader.value(hole)?.is_some() { Defect::Wrong } else { Defect::Missing };
    let Item { hash, owner: account, path, .. } = *hole;
    Ok(match hole.kind {
        Kind::Node => Fault::Node { defect, hash, account, path },
        Kind::Code => Fault::Code { defect, hash, account },
    })
}

pub struct Walk {
    pub shared: Arc<Shared>,
    pub root: B256,
    pub readers: usize,
    /// Its number among the parts of the check.
    pub part: usize,
}

impl Walk {
    /// Walks, or carries on from the queue that an interrupted check has left.
    pub async fn run(self, scope: &Scope, observe: impl FnMut(&Status)) -> Result<Found, Error> {
        let shared = self.shared.clone();
        let open = move || Ok::<_, Error>(ParityStore::open(&shared.workspace.healer_datadir()?)?);
        let journal = Arc::new(scope.blocking("open queue", open).await??);

        let healer_scope = scope.child();
        let report = self.heal(&healer_scope, journal.clone(), observe).await;
        healer_scope.shutdown().await;
        let close = || Arc::into_inner(journal).map_or(Ok(()), ParityStore::close);
        scope.blocking("close queue", close).await??;
        if scope.is_cancelled() {
            return Err(Error::INTERRUPTED);
        }
        let report = report?;
        scope.blocking("list holes", move || self.record(&report)).await?
    }

    async fn heal(
        &self,
        scope: &Scope,
        journal: Arc<ParityStore>,
        mut observe: impl FnMut(&Status),
    ) -> Result<Report, Error> {
        let mut config = reknit_heal::Config::default();
        config.readers = self.readers;
        config.chunk_size = CHUNK_SIZE;
        config.visited_cap = VISITED_CAP;
        config.report_limit = MAX_NAMED_HOLES;
        // The check logs its own progress, of which this walk is only a part.
        config.pulse_interval = Duration::from_secs(86_400);
        let store = Overlay::new(Arc::new(HashReader(self.shared.files.clone())), journal);
        let healer = Healing::from(Healer::start(scope, Arc::new(store), config)?);

        // Unlike a verification, a heal resumes. With no source it ends where fetching would begin.
        let mut healing =
            Box::pin(healer.heal(Heal::root(self.root).give_up_after(Duration::ZERO)));
        loop {
            match tokio::time::timeout(STATUS_INTERVAL, &mut healing).await {
                Ok(report) => return Ok(report?),
                Err(_) => observe(&healer.status().await?),
            }
        }
    }

    fn record(&self, report: &Report) -> Result<Found, Error> {
        match (report.outcome, report.holes_left) {
            (Outcome::Complete, 0) | (Outcome::RootUnavailable, 1..) => {}
            _ => return Err(Error::INTERRUPTED),
        }
        let reader = HashReader(self.shared.files.clone());
        let mut recorder = self.shared.workspace.recorder(self.part);
        // The healer meets a value that accounts share once as a rule, but again after a restart.
        let mut seen = HashSet::new();
        let mut places = Places::default();
        for hole in report.holes.iter().filter(|hole| seen.insert(hole.content())) {
            let fault = fault(&reader, hole)?;
            places.add(&fault);
            recorder.record(fault);
        }
        if report.holes_left > report.holes.len() as u64 {
            places.state.add(Span::ALL);
        }
        let mut tally = recorder.close();
        tally.add_unnamed_holes(report.holes_left.saturating_sub(report.holes.len() as u64));
        Ok(Found { tally, places, nodes_read: report.counts.nodes_read, ..Found::default() })
    }
}
