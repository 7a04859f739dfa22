//! One repair, from finding geth's state to writing the patch.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::Address;
use reknit_heal::{AddSource, GetStatus, Heal, Healer, Item, NodeSource, unfinished_root};
use reknit_store::DataDir;
use reknit_supervise::Scope;
use tokio::time::Instant;
use url::Url;

use crate::error_line::{Finding, Way};
use crate::reader::RpcReader;
use crate::rebuild::Rebuilder;
use crate::rpc_state::{FIRST_PATIENCE, RpcState};
use crate::salvage::{FETCH_TIME, Salvager};
use crate::store::PatchStore;
use crate::{Error, Fault, Follower, GethErrorLine, Outcome, Report, patch, peer_fit};

/// A chunk is the unit of progress, and reads over RPC are slow, so chunks are kept small.
const MAX_CHUNK: usize = 4 * crate::rpc_state::KEYS_PER_BATCH;

/// What to repair, and from where.
#[non_exhaustive]
pub struct Setup {
    /// The JSON-RPC endpoint of the damaged geth, with the `eth` and `debug` APIs.
    pub rpc: Url,
    /// Where to fetch from. With none, the repair only diagnoses.
    pub peers: Vec<Arc<dyn NodeSource>>,
    /// Gives a root that the peers serve, for when they have forgotten the one on disk.
    pub follower: Option<Follower>,
    /// Look only at the place that this error names, and below it.
    pub complaint: Option<GethErrorLine>,
    /// Where to write the patch, gzipped if the name ends in `.gz`.
    pub out: Option<PathBuf>,
    /// Walk from the top even if an earlier walk could be resumed.
    pub rescan: bool,
    /// How long to go on when only fetching is left and no peer yields anything.
    pub patience: Duration,
    /// The healer's settings.
    pub heal: reknit_heal::Config,
}

impl Setup {
    /// A diagnosis of the geth at `rpc`.
    pub fn new(rpc: Url) -> Self {
        Self {
            rpc,
            peers: Vec::new(),
            follower: None,
            complaint: None,
            out: None,
            rescan: false,
            patience: Duration::from_secs(60),
            heal: Default::default(),
        }
    }
}

/// Finds the holes in the state that a geth has on disk, and writes a patch that fills them.
///
/// Progress and the patch are kept in `datadir`, so a run that fails or is cancelled can be
/// continued. Use one data directory for each geth.
pub async fn repair(scope: &Scope, datadir: &DataDir, setup: Setup) -> Result<Report, Error> {
    if let Some(out) = setup.out.clone() {
        blocking(scope, move || patch::check_destination(&out)).await?;
    }
    // A line that speaks for itself is not worth a wait for geth.
    let is_settled = setup.complaint.as_ref().is_some_and(|line| line.outcome().is_some());
    let patience = if is_settled { Duration::ZERO } else { FIRST_PATIENCE };
    let geth = RpcState::inspect(&setup.rpc, patience).await?;
    let mut report = Report::new(geth.scheme.into(), geth.root);
    tracing::info!(scheme = ?report.scheme, root = %geth.root, "found geth's state on disk");

    let way = match &setup.complaint {
        None => None,
        Some(complaint) => match complaint.examine(&geth).await? {
            Finding::Settled(outcome) => return Ok(Report { outcome, ..report }),
            Finding::Reached(way) => Some(way),
        },
    };

    let datadir = datadir.clone();
    let reader = RpcReader::new(geth.clone(), scope.clone());
    let store_scope = scope.clone();
    let store = blocking(scope, move || PatchStore::open(&datadir, reader, store_scope)).await?;
    let job = Job { scope, setup: &setup, geth, store: Arc::new(store) };
    let result = match way {
        None => job.whole_state(&mut report).await,
        Some(way) => job.along(way, &mut report).await,
    };
    if result.is_ok() && report.unrepaired > 0 {
        job.explain_what_is_left(&mut report).await;
    }
    let store = Arc::into_inner(job.store);
    let closed = blocking(scope, || store.map_or(Ok(()), PatchStore::close)).await;
    result.and(closed).map(|()| report)
}

struct Job<'a> {
    scope: &'a Scope,
    setup: &'a Setup,
    geth: RpcState,
    store: Arc<PatchStore>,
}

impl Job<'_> {
    async fn whole_state(&self, report: &mut Report) -> Result<(), Error> {
        let (imported, pending) = self.settle_last_patch().await?;
        let state = self.store.patched_state();
        let unfinished = blocking(self.scope, move || Ok(unfinished_root(&state)?)).await?;
        // A finished walk stands for as long as its patch awaits the import.
        let carries_on = unfinished.is_some() || (pending > 0 && imported == 0);
        if self.setup.rescan || !carries_on {
            self.on_store(PatchStore::forget_walk).await?;
        }
        let request = Heal::root(self.geth.root);
        let mut healed = self.heal(request.clone(), report).await?;
        // The damage is gone and no patch is left, so this is not the database that was walked.
        if healed.is_complete() && self.has_damage_vanished().await? {
            tracing::info!("geth has changed since the last run; walking afresh");
            self.on_store(PatchStore::forget_walk).await?;
            healed = self.heal(request, report).await?;
        }
        self.conclude(healed, report).await
    }

    async fn explain_what_is_left(&self, report: &mut Report) {
        let mut roots = vec![self.geth.root];
        if let Some(mut follower) = self.setup.follower.clone() {
            roots.extend(follower.root().await.ok());
        }
        report.peer_fit = peer_fit::best(&self.setup.peers, &roots).await;
        let head = self.geth.usable_head().await.ok().flatten();
        report.head_is_newer = head.is_some_and(|head| head != self.geth.root);
    }

    async fn has_damage_vanished(&self) -> Result<bool, Error> {
        if !self.on_store(PatchStore::is_suspect).await? {
            return Ok(false);
        }
        let (_, pending) = self.on_store(PatchStore::prune_patch).await?;
        Ok(pending == 0)
    }

    /// Repairs from where `way` is damaged, or confirms a repair that began on it.
    async fn along(&self, Way { sound, damaged }: Way, report: &mut Report) -> Result<(), Error> {
        if let Some(item) = damaged {
            self.on_store(PatchStore::note_damage).await?;
            if self.setup.peers.is_empty() {
                report.outcome = Outcome::Damaged;
                report.unrepaired = 1;
                report.faults = describe(&self.geth, &[item]).await?;
                return Ok(());
            }
            tracing::info!("{item} is damaged; repairing from there");
        }
        // A partial patch or a cut-off import can mend the place named, and leave holes near it.
        let unconfirmed = self.on_store(move |store| store.first_unconfirmed(&sound)).await?;
        let Some(top) = unconfirmed.or(damaged) else {
            report.outcome = Outcome::Sound;
            return Ok(());
        };
        self.settle_last_patch().await?;
        self.on_store(move |store| store.set_unconfirmed(&top, true)).await?;
        let healed = self.heal(Heal::below(self.geth.root, top), report).await?;
        self.conclude(healed, report).await?;
        let is_unconfirmed = report.outcome != Outcome::Sound;
        self.on_store(move |store| store.set_unconfirmed(&top, is_unconfirmed)).await
    }

    /// Counts the keys of the last patch that geth holds, and those that it lacks.
    async fn settle_last_patch(&self) -> Result<(u64, u64), Error> {
        let (imported, pending) = self.on_store(PatchStore::prune_patch).await?;
        if imported > 0 {
            tracing::info!("geth holds {imported} keys of the last patch, and lacks {pending}");
        }
        Ok((imported, pending))
    }

    /// Writes the patch, and says what the walk proved.
    async fn conclude(
        &self,
        healed: reknit_heal::Report,
        report: &mut Report,
    ) -> Result<(), Error> {
        let (_, pending) = self.on_store(PatchStore::prune_patch).await?;
        report.patched = pending;
        if report.patched > 0 || healed.holes_left > 0 {
            self.on_store(PatchStore::note_damage).await?;
        }
        self.geth.check_unmoved().await?;
        if let Some(out) = self.setup.out.clone().filter(|_| report.patched > 0) {
            self.on_store(move |store| patch::write(&out, store)).await?;
        }
        report.resumed = healed.resumed;
        report.unrepaired = healed.holes_left;
        report.faults = describe(&self.geth, &healed.holes).await?;
        report.outcome = match (healed.outcome, report.patched) {
            (reknit_heal::Outcome::Complete, 0) => Outcome::Whole,
            (reknit_heal::Outcome::PartComplete, 0) => Outcome::Sound,
            (reknit_heal::Outcome::Complete | reknit_heal::Outcome::PartComplete, _) => {
                Outcome::Patched
            }
            (reknit_heal::Outcome::RootUnavailable, 0) => Outcome::Damaged,
            (reknit_heal::Outcome::RootUnavailable, _) => Outcome::Partial,
            _ => return Err(Error::Stopped),
        };
        Ok(())
    }

    /// Runs a healer for one request, and adds what it did to `report`.
    async fn heal(&self, request: Heal, report: &mut Report) -> Result<reknit_heal::Report, Error> {
        let Setup { peers, follower, patience, heal, .. } = self.setup;
        let rebuilder = Arc::new(Rebuilder::new(self.geth.clone()).await);
        let mut config = heal.clone();
        config.request_timeout = config.request_timeout.max(FETCH_TIME);
        config.chunk_size = config.chunk_size.min(MAX_CHUNK);

        let scope = self.scope.child();
        let started = Instant::now();
        let run = async {
            let healer = Healer::start(&scope, Arc::new(self.store.patched_state()), config)?;
            for peer in peers {
                let source = Salvager::new(peer.clone(), follower.clone(), rebuilder.clone());
                healer.do_send(AddSource(Arc::new(source)));
            }
            let healed = healer.send(request.give_up_after(*patience)).await;
            Ok::<_, Error>((healed.map_err(|_| Error::Stopped)??, healer.send(GetStatus).await))
        };
        let result = run.await;
        scope.shutdown().await;
        let (healed, status) = result?;

        report.seconds += started.elapsed().as_secs_f64();
        report.nodes_read += healed.counts.nodes_read;
        report.rebuilt += rebuilder.rebuilt();
        let peers = status.into_iter().flat_map(|status| status.peers);
        report.peer_trouble =
            peers.filter_map(|peer| Some(format!("{}: {}", peer.name, peer.trouble?))).collect();
        Ok(healed)
    }

    async fn on_store<T: Send + 'static>(
        &self,
        job: impl FnOnce(&PatchStore) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let store = self.store.clone();
        blocking(self.scope, move || job(&store)).await
    }
}

/// Names the accounts of `items` by address, where geth keeps preimages.
async fn describe(geth: &RpcState, items: &[Item]) -> Result<Vec<Fault>, Error> {
    let key = |item: &Item| [b"secure-key-", item.owner.unwrap_or_default().as_slice()].concat();
    let preimages = geth.get(items.iter().map(key)).await?.into_iter();
    let addresses = preimages.map(|preimage| Address::try_from(&preimage?[..]).ok());
    Ok(items.iter().zip(addresses).map(|(item, address)| Fault::new(item, address)).collect())
}

async fn blocking<T: Send + 'static>(
    scope: &Scope,
    job: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    scope.blocking("repair", job).await.map_err(Error::Died)?
}
