//! One node on a paused clock, among scripted peers.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use reknit_evidence::testing::{Frames, Script, TestHost, samples, serve};
use reknit_evidence::{ActiveSet, Config, Ending, Event, Evidence, Item, Report, Setup, Signer};
use reknit_evidence::{Status, Tally};
use reknit_net::PeerId;
use reknit_net::memory::Hub;
use reknit_store::DataDir;
use reknit_supervise::{Recorder, RestartPolicy, Scope};
use tempfile::TempDir;
use tokio::sync::broadcast;
use tokio::time::{Instant, timeout};

pub const NODE: u64 = 999;

pub fn id(validator: u64) -> PeerId {
    samples::validator(validator).peer_id()
}

pub fn signers(validators: Range<u64>) -> impl Iterator<Item = Signer> {
    validators.map(|number| Signer::from(&samples::validator(number)))
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub async fn wait(seconds: u64) {
    tokio::time::sleep(secs(seconds)).await;
}

pub fn counts(tally: Tally) -> [u64; 3] {
    [tally.accepted, tally.duplicates, tally.rejected]
}

pub struct Rig {
    pub scope: Scope,
    pub recorder: Arc<Recorder>,
    pub hub: Hub,
    pub host: Arc<TestHost>,
    pub evidence: Evidence,
    pub events: broadcast::Receiver<Event>,
    pub datadir: DataDir,
    pub setup: Setup,
    peers: Scope,
    _folder: TempDir,
}

/// A collection, with the time of each launch since it was awaited.
pub struct Run {
    pub report: Report,
    pub took: Duration,
    pub groups: Vec<(Duration, Vec<PeerId>)>,
    pub attempts: Vec<(PeerId, Ending, String)>,
}

impl Rig {
    pub async fn new() -> Self {
        Self::with(|_| {}).await
    }

    pub async fn with(adjust: impl FnOnce(&mut Setup)) -> Self {
        tokio::time::pause();
        let (folder, hub, host) = (TempDir::new().unwrap(), Hub::default(), TestHost::new());
        let (datadir, recorder) =
            (DataDir::open(folder.path()).unwrap(), Arc::<Recorder>::default());
        let mut setup = Setup::new(Config::default(), host.clone());
        setup.seed = Some(7);
        adjust(&mut setup);
        let scope = Scope::new(RestartPolicy::default(), Some(recorder.clone()));
        let evidence = Evidence::start(&scope, &datadir, hub.join(id(NODE)), setup.clone());
        let evidence = evidence.await.unwrap();
        let (events, peers) = (evidence.subscribe(), Scope::default());
        Self {
            scope,
            recorder,
            hub,
            host,
            evidence,
            events,
            datadir,
            setup,
            peers,
            _folder: folder,
        }
    }

    pub async fn restart(&mut self) {
        self.scope.shutdown().await;
        self.scope = Scope::new(RestartPolicy::default(), Some(self.recorder.clone()));
        let transport = self.hub.join(id(NODE));
        let started = Evidence::start(&self.scope, &self.datadir, transport, self.setup.clone());
        self.evidence = started.await.unwrap();
        self.events = self.evidence.subscribe();
    }

    /// Makes these validators active peers that follow `script`.
    pub fn peers(&self, validators: Range<u64>, script: Script) {
        for peer in validators.clone().map(id) {
            let script = script.clone();
            serve(&self.peers, &*self.hub.join(peer), move || script.clone());
        }
        let set = &mut self.host.answers().active_set;
        *set = set.clone().with_known_peers(validators.chain([NODE]).map(id));
    }

    pub fn active_signers(&self, validators: Range<u64>) {
        self.host.answers().active_set = ActiveSet::default().with_signers(signers(validators));
    }

    pub fn set_active(&self, active: bool) {
        self.host.answers().active = Some(active);
    }

    pub async fn event(&mut self) -> Event {
        timeout(secs(8000), self.events.recv()).await.expect("an event in time").unwrap()
    }

    pub async fn next_group(&mut self) -> Vec<PeerId> {
        loop {
            if let Event::GroupLaunched { peers, .. } = self.event().await {
                return peers;
            }
        }
    }

    /// Activates the node, and gives the ending, error and time of the first attempt to end.
    pub async fn first_attempt(&mut self) -> (Ending, String, Duration) {
        self.set_active(true);
        self.next_group().await;
        let launched = Instant::now();
        loop {
            if let Event::AttemptEnded { ending, error, .. } = self.event().await {
                return (ending, error.unwrap_or_default(), launched.elapsed());
            }
        }
    }

    /// Activates the node, and follows the collection to its end.
    pub async fn collect(&mut self) -> Run {
        self.set_active(true);
        self.follow().await
    }

    pub async fn follow(&mut self) -> Run {
        let (start, mut groups, mut attempts) = (Instant::now(), Vec::new(), Vec::new());
        loop {
            match self.event().await {
                Event::GroupLaunched { peers, .. } => groups.push((start.elapsed(), peers)),
                Event::AttemptEnded { peer, ending, error, .. } => {
                    attempts.push((peer, ending, error.unwrap_or_default()));
                }
                Event::CollectionEnded(report) => {
                    return Run { report, took: start.elapsed(), groups, attempts };
                }
                _ => {}
            }
        }
    }

    pub async fn status(&self) -> Status {
        self.evidence.status().await.unwrap()
    }

    pub fn alive(&self, actor: &str) -> u64 {
        self.scope.census().alive.get(actor).copied().unwrap_or(0)
    }

    /// Attestations accepted, duplicate and rejected.
    pub async fn import(&self, items: &[Item]) -> [u64; 3] {
        counts(self.evidence.archive().import(Item::encode_state(items)).await.unwrap())
    }

    pub async fn held(&self) -> Vec<Item> {
        let holdings = self.evidence.archive().list().await.unwrap();
        holdings.into_iter().map(|holding| holding.item).collect()
    }

    /// None if the request is reset.
    pub async fn request(&self, from: u64) -> Option<(Frames, u32)> {
        Frames::request(&*self.hub.join(id(from)), id(NODE)).await.ok()
    }
}
