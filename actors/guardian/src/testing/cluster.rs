//! A whole roster in one process. Node 0 is the coordinator, and guardians count from 1.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use reknit_net::memory::Hub;
use reknit_net::{Identity, PeerId};
use reknit_store::DataDir;
use reknit_supervise::Scope;
use tokio::time::Instant;

use super::weather::Weather;
use crate::handle::Guardians;
use crate::keys::Hash;
use crate::private_key::Key;
use crate::roster::bundle::Bundle;
use crate::roster::record::{Proposal, Record};
use crate::start::Setup;
use crate::status::Event;
use crate::store::GuardianStore;
use crate::timing::Timing;
use crate::turn::{Offer, Outcome, Turn};

pub(crate) fn key(node: usize) -> Key {
    Key::from_secret(Hash::of(format!("test key {node}").as_bytes()).0)
}

pub(crate) fn peer(node: usize) -> PeerId {
    let secret = Hash::of(format!("guardian test peer {node}").as_bytes()).0;
    Identity::from_secret(secret).expect("the secret is in range").peer_id()
}

pub(crate) fn timing(millis: [u64; 5]) -> Timing {
    let [turn_limit, grace_window, short_window, probe_interval, pause] =
        millis.map(Duration::from_millis);
    Timing { turn_limit, grace_window, short_window, probe_interval, pause, overlap: false }
}

/// `record` with the signatures of `signers`, whatever the rules say.
pub(crate) fn signed(record: Record, signers: impl IntoIterator<Item = usize>) -> Bundle {
    let group = record.group_id();
    let mut proposal = Proposal::from(record);
    signers.into_iter().for_each(|signer| proposal.sign(&key(signer)));
    Bundle::of(group, vec![proposal])
}

pub(crate) fn founded(guardians: usize, timing: Timing) -> Bundle {
    let keys = (1..=guardians).map(|node| key(node).public()).collect();
    signed(Record::first(key(0).public(), keys, timing), 1..=guardians)
}

/// A turn that echoes its request after `work`, or never, and notes every offer.
pub(crate) struct Worker {
    pub work: Option<Duration>,
    pub offers: Mutex<Vec<Offer>>,
}

impl Turn for Worker {
    fn take(&self, offer: Offer) -> BoxFuture<'static, Outcome> {
        self.offers.lock().push(offer.clone());
        match self.work {
            Some(work) => {
                tokio::time::sleep(work).map(|()| Outcome::approved(offer.request)).boxed()
            }
            None => std::future::pending().boxed(),
        }
    }
}

pub(crate) struct Node {
    pub peer: PeerId,
    pub datadir: DataDir,
    pub worker: Arc<Worker>,
    pub floor: Duration,
    running: Option<(Scope, Guardians)>,
}

pub(crate) struct Cluster {
    pub scope: Scope,
    pub hub: Hub,
    pub weather: Weather,
    pub founding: Bundle,
    pub nodes: Vec<Node>,
    pub origin: Instant,
    /// When, on which node, what.
    pub log: Rc<RefCell<Vec<(Duration, usize, Event)>>>,
}

impl Cluster {
    /// One guardian node for each entry of `work`. None is started yet.
    pub fn new(
        scope: &Scope,
        hub: &Hub,
        dir: &Path,
        founding: Bundle,
        work: &[Option<Duration>],
    ) -> Self {
        let nodes = [None].iter().chain(work).enumerate().map(|(node, &work)| Node {
            peer: peer(node),
            datadir: DataDir::open(dir.join(format!("guardian-{node}")))
                .expect("a fresh directory"),
            worker: Arc::new(Worker { work, offers: Mutex::default() }),
            floor: Duration::ZERO,
            running: None,
        });
        Self {
            scope: scope.child(),
            hub: hub.clone(),
            weather: Weather::new(0),
            founding,
            nodes: nodes.collect(),
            origin: Instant::now(),
            log: Rc::default(),
        }
    }

    pub async fn start_all(&mut self) {
        for node in (0..self.nodes.len()).rev() {
            self.start(node).await;
        }
    }

    /// Only the coordinator is told of the others.
    pub async fn start(&mut self, index: usize) {
        self.start_with(index, index == 0).await;
    }

    /// For a node that takes over as the coordinator.
    #[cfg(test)]
    pub async fn start_knowing_all(&mut self, index: usize) {
        self.start_with(index, true).await;
    }

    pub async fn start_with(&mut self, index: usize, knows_all: bool) {
        let node = &self.nodes[index];
        let scope = self.scope.child();
        let known = self.nodes.iter().enumerate().filter(|_| knows_all);
        let setup = Setup {
            key: Some(key(index)),
            roster: Some(self.founding.clone()),
            turn: node.worker.clone(),
            floor: Some(node.floor),
            directory: known.map(|(other, node)| (key(other).public(), node.peer)).collect(),
            ..Setup::default()
        };
        let transport = self.weather.over(self.hub.join(node.peer));
        let handle = Guardians::start(&scope, &node.datadir, transport, setup).await;
        let handle = handle.unwrap_or_else(|error| panic!("node {index} does not start: {error}"));
        let mut events = handle.subscribe();
        let log = self.log.clone();
        let origin = self.origin;
        self.scope.spawn(async move {
            while let Ok(event) = events.recv().await {
                log.borrow_mut().push((origin.elapsed(), index, event));
            }
        });
        self.nodes[index].running = Some((scope, handle));
    }

    pub async fn stop(&mut self, node: usize) {
        if let Some((scope, _)) = self.nodes[node].running.take() {
            scope.shutdown().await;
        }
    }

    pub fn handle(&self, node: usize) -> &Guardians {
        &self.nodes[node].running.as_ref().expect("the node runs").1
    }

    pub fn store(&self, node: usize) -> GuardianStore {
        GuardianStore::open(&self.nodes[node].datadir).expect("the node has joined")
    }

    pub fn cut_off(&self, node: usize, cut: bool) {
        self.weather.now().outages.insert(self.nodes[node].peer, Box::new(move || cut));
    }

    /// Makes every read and write of the node fail, or work again.
    pub fn break_disk(&self, node: usize, broken: bool) {
        let path = |name: &str| self.nodes[node].datadir.path().join(name);
        let (folder, aside): (PathBuf, PathBuf) = (path("guardian"), path("aside"));
        let (from, to) = if broken { (folder, aside) } else { (aside, folder) };
        if from.exists() {
            std::fs::rename(from, to).expect("the folder can be moved");
        }
    }

    pub fn offers(&self, node: usize) -> Vec<Offer> {
        self.nodes[node].worker.offers.lock().clone()
    }
}
