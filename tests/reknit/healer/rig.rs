//! A real healer with a store in memory and scripted peers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use alloy_primitives::keccak256;
use reknit_heal::testing::{Account, FakePeer, Manner, MemoryStore, State, holes};
use reknit_heal::{
    AddSource, B256, Config, GetStatus, Heal, Healer, Item, Keying, Kind, Report, Status,
};
use reknit_supervise::{Recorder, RestartPolicy, Scope};

pub const MINUTE: Duration = Duration::from_secs(60);

pub struct Rig {
    pub store: Arc<MemoryStore>,
    /// What the peers hold.
    pub remote: Arc<MemoryStore>,
    pub peers: Vec<Arc<FakePeer>>,
    pub config: Config,
    pub recorder: Arc<Recorder>,
    pub scope: Scope,
    pub healer: Addr<Healer>,
}

impl Rig {
    /// An empty store, and one peer that holds `states`.
    pub fn new(keying: Keying, states: &[&State], configure: impl FnOnce(&mut Config)) -> Self {
        let (store, remote) = (MemoryStore::new(keying), MemoryStore::new(Keying::Hash));
        states.iter().for_each(|state| state.write_to(&remote));
        let mut config = Config::default();
        config.readers = 2;
        configure(&mut config);
        let recorder = Arc::new(Recorder::default());
        let scope = Scope::simulated(RestartPolicy::default(), Some(recorder.clone()));
        let healer = Healer::start(&scope, store.clone(), config.clone()).unwrap();
        let mut rig = Self { store, remote, peers: Vec::new(), config, recorder, scope, healer };
        rig.add_peer(FakePeer::new("first", rig.remote.clone()));
        rig
    }

    /// As [`Self::new`], keyed by hash, on a paused clock.
    pub fn empty(states: &[&State], configure: impl FnOnce(&mut Config)) -> Self {
        tokio::time::pause();
        Self::new(Keying::Hash, states, configure)
    }

    /// As [`Self::empty`], but the store holds the first state, which is not recorded as complete.
    pub fn holding(states: &[&State], configure: impl FnOnce(&mut Config)) -> Self {
        let rig = Self::empty(states, configure);
        states[0].write_to(&rig.store);
        rig
    }

    pub fn add_peer(&mut self, peer: Arc<FakePeer>) -> Arc<FakePeer> {
        self.healer.do_send(AddSource(peer.clone()));
        self.peers.push(peer.clone());
        peer
    }

    /// Ends the healer wherever it is, and starts another on the same store.
    pub async fn kill(&mut self) {
        self.scope.shutdown().await;
        self.scope = Scope::simulated(RestartPolicy::default(), Some(self.recorder.clone()));
        self.healer = Healer::start(&self.scope, self.store.clone(), self.config.clone()).unwrap();
        self.peers.iter().for_each(|peer| self.healer.do_send(AddSource(peer.clone())));
    }

    pub async fn ask(&self, request: Heal) -> Report {
        self.healer.send(request).await.unwrap().unwrap()
    }

    /// Heals `root`, and checks the result with an independent walk.
    pub async fn heal(&self, root: B256) -> Report {
        let report = self.ask(Heal::root(root).give_up_after(10 * MINUTE)).await;
        assert!(report.is_complete(), "{report:?}");
        assert_eq!(holes(&*self.store, root), []);
        report
    }

    pub async fn status(&self) -> Status {
        self.healer.send(GetStatus).await.unwrap()
    }

    /// Lets the healer run until `reached`.
    pub async fn until(&self, reached: impl Fn(&Status) -> bool) -> Status {
        let deadline = tokio::time::Instant::now() + 60 * MINUTE;
        loop {
            assert!(tokio::time::Instant::now() < deadline, "{:?}", self.status().await);
            let status = self.status().await;
            if reached(&status) {
                return status;
            }
            tokio::select! {
                biased;
                () = self.store.after_commits(1) => {}
                () = tokio::time::sleep(Duration::from_millis(100)) => {}
            }
        }
    }

    /// The first peer answers `requests` more requests, and then never again.
    pub fn stall_after(&self, mut requests: usize) {
        self.peers[0].script(move |_| match requests.checked_sub(1) {
            Some(left) => {
                requests = left;
                Manner::PROMPT
            }
            None => Manner::Silent,
        });
    }

    pub fn recover(&self) {
        self.peers[0].script(|_| Manner::PROMPT);
    }
}

pub fn key(number: u64) -> B256 {
    keccak256(number.to_be_bytes())
}

pub fn plain_accounts(count: u64) -> BTreeMap<B256, Account> {
    (0..count)
        .map(|number| (key(number), Account { balance: number, ..Account::default() }))
        .collect()
}

pub fn contract(slots: u64, value: u64) -> Account {
    Account {
        balance: 1,
        code: value.to_be_bytes().into(),
        storage: (0..slots).map(|slot| (key(slot), value)).collect(),
    }
}

/// The deepest node that `owner` has.
pub fn deepest(state: &State, owner: Option<B256>) -> Item {
    let nodes = state.items.iter().map(|(item, _)| *item).filter(|item| item.kind == Kind::Node);
    nodes.filter(|item| item.owner == owner).max_by_key(|item| item.path.len()).unwrap()
}
