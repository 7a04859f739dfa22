//! A seeded heal under faults, with the invariant checked after every commit.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix::Addr;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_supervise::{Recorder, Scope};

use super::crowd::Crowd;
use super::{Account, MemoryStore, State, holes};
use crate::ledger::claims::claims;
use crate::{
    Abandon, AddSource, B256, Cancel, Config, Error, GetStatus, Heal, Healer, Item, Keying, Kind,
    NodeStore, Table,
};

/// Without a limit, a stalled heal would tick until the recorder had filled the memory.
const STALLED_AFTER: Duration = Duration::from_secs(3600);
const PANIC_SITES: [(&str, &str); 14] = [
    ("Healer", "Scanned"),
    ("Healer", "Fetched"),
    ("Healer", "Committed"),
    ("LevelReader", "ReadChunk"),
    ("PeerFetcher", "Fetch"),
    ("NodeServer", "Accepted"),
    ("NodeServer", "Lookup"),
    ("NodeServer", "Closed"),
    ("blocking", "answer request"),
    ("blocking", "scan chunk"),
    ("blocking", "match reply"),
    ("blocking", "step ledger"),
    ("blocking", "open ledger"),
    ("blocking", "close ledger"),
];

/// Heals a damaged store while the root moves, peers misbehave or are cut off, actors panic, the
/// store fails and the process crashes. It needs a paused clock, panics if an invariant breaks,
/// and returns a digest of what happened.
pub async fn simulate(seed: u64, scope: &Scope, recorder: &Recorder) -> u64 {
    let digest = tokio::time::timeout(STALLED_AFTER, play(seed, scope, recorder)).await;
    digest.unwrap_or_else(|_| panic!("seed {seed}: the heal has stalled"))
}

async fn play(seed: u64, scope: &Scope, recorder: &Recorder) -> u64 {
    let mut world = World::new(seed, scope);
    for _ in 0..world.rng.random_range(0..8) {
        world.episode(recorder).await;
        assert_eq!(world.violation.get(), None, "seed {seed}");
    }
    world.store.fail_read_in(None);
    world.store.fail_commit_in(None);
    let root = world.any_root();
    let mut report = world.healer.send(Heal::root(root)).await.unwrap();
    if matches!(report, Err(Error::Store(_))) {
        // It joined a request that had already met the last injected error.
        report = world.healer.send(Heal::root(root)).await.unwrap();
    }
    assert_eq!(world.violation.get(), None, "seed {seed}");
    let report = report.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    assert!(report.is_complete(), "seed {seed}: {report:?}");
    assert_eq!(holes(&*world.store, root), [], "seed {seed}");
    // A check that was still waiting runs next, and may have records of its own.
    let status = world.healer.send(GetStatus).await.unwrap();
    if !status.running && status.root == Some(root) {
        for table in [Table::Queue, Table::Frontier] {
            let left = world.store.records(table, &[], 1).unwrap();
            assert_eq!(left, [], "seed {seed}: records are left");
        }
    }
    world.life.shutdown().await;
    world.crowd.scope.shutdown().await;
    (report.counts.nodes_read, report.counts.nodes_healed, world.store.reads())
        .hash(&mut world.digest);
    world.digest.finish()
}

struct World {
    seed: u64,
    rng: ChaCha8Rng,
    roots: Vec<B256>,
    store: Arc<MemoryStore>,
    violation: Arc<OnceLock<String>>,
    crowd: Crowd,
    scope: Scope,
    /// The scope of the current process.
    life: Scope,
    healer: Addr<Healer>,
    digest: DefaultHasher,
}

impl World {
    fn new(seed: u64, scope: &Scope) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let states = related_states(&mut rng);
        let violation = Arc::new(OnceLock::new());
        let (known, found) = (states.clone(), violation.clone());
        let keying = if rng.random() { Keying::Hash } else { Keying::Path };
        let store = MemoryStore::checked(keying, move |store| {
            if let Err(violation) = check_invariant(store, &known) {
                found.get_or_init(|| violation);
            }
        });
        let damage = *[0.0, 0.02, 0.2, 1.0].choose(&mut rng).unwrap();
        for (item, value) in &states[0].items {
            let value = if rng.random_bool(damage) {
                rng.random_bool(0.3).then(|| b"rot".to_vec())
            } else {
                Some(value.clone())
            };
            store.tamper(item, value);
        }
        let crowd = Crowd::start(&mut rng, scope.child(), &states);
        let life = scope.child();
        let healer = start(&mut rng, &life, &store, &crowd);
        let roots = states.iter().map(|state| state.root).collect();
        Self {
            seed,
            rng,
            roots,
            store,
            violation,
            crowd,
            scope: scope.clone(),
            life,
            healer,
            digest: DefaultHasher::new(),
        }
    }

    fn any_root(&mut self) -> B256 {
        *self.roots.choose(&mut self.rng).unwrap()
    }

    /// One request, cut short at a random commit in a random way.
    async fn episode(&mut self, recorder: &Recorder) {
        let root = self.any_root();
        let request = match self.rng.random_range(0..10) {
            0 => Heal::rescan(root),
            1 => Heal::verify(root),
            _ => Heal::root(root),
        };
        match self.rng.random_range(0..10) {
            0 => self.store.fail_read_in(Some(self.rng.random_range(0..100))),
            1 => self.store.fail_commit_in(Some(self.rng.random_range(0..20))),
            2..5 => {
                let (actor, message) = PANIC_SITES.choose(&mut self.rng).unwrap();
                recorder.panic_on(actor, message);
            }
            5 => self.crowd.partition(Duration::from_millis(self.rng.random_range(1..3000))),
            _ => {}
        }
        let most_commits = *[4, 20, 100].choose(&mut self.rng).unwrap();
        let cut = self.store.after_commits(self.rng.random_range(1..=most_commits));
        let result = self.healer.send(request);
        tokio::select! {
            biased;
            result = result => match result.unwrap() {
                Ok(report) => {
                    (report.outcome as u8, report.counts.nodes_healed).hash(&mut self.digest);
                    self.store.fail_read_in(None);
                    let is_whole = holes(&*self.store, root).is_empty();
                    assert_eq!(report.is_complete(), is_whole, "seed {}: {report:?}", self.seed);
                }
                Err(error) => assert!(matches!(error, Error::Store(_)), "seed {}: {error}", self.seed),
            },
            () = cut => {}
        }
        match self.rng.random_range(0..10) {
            0 => self.healer.do_send(Cancel),
            1 => drop(self.healer.send(Abandon).await),
            2..5 => self.crash().await,
            // The next request moves the pivot.
            _ => {}
        }
    }

    async fn crash(&mut self) {
        self.life.shutdown().await;
        self.store.lose_commits(self.rng.random_range(0..4));
        let table = *[Table::Meta, Table::Queue, Table::Frontier].choose(&mut self.rng).unwrap();
        let victim =
            self.store.records(table, &[], usize::MAX).unwrap().into_iter().choose(&mut self.rng);
        // Staged nodes are checked when they are placed, which the invariant does not model.
        if let Some((key, mut value)) =
            victim.filter(|(key, _)| !key.starts_with(b"staged") && self.rng.random_bool(0.2))
        {
            value[0] ^= 1;
            self.store.tamper_record(table, key, self.rng.random::<bool>().then_some(value));
        }
        self.life = self.scope.child();
        self.healer = start(&mut self.rng, &self.life, &self.store, &self.crowd);
    }
}

fn start(
    rng: &mut ChaCha8Rng,
    life: &Scope,
    store: &Arc<MemoryStore>,
    crowd: &Crowd,
) -> Addr<Healer> {
    let mut size = || *[1, 2, 5, 16, 1000].choose(rng).unwrap();
    let config = Config {
        readers: size().min(3),
        chunk_size: size(),
        visited_cap: size(),
        frontier_window: size().max(2),
        requests_per_peer: size().min(4),
        request_timeout: Duration::from_millis(300),
        persist: rng.random_bool(0.9),
        ..Config::default()
    };
    let healer = Healer::start(life, store.clone(), config).unwrap();
    crowd.sources.iter().for_each(|source| healer.do_send(AddSource(source.clone())));
    healer
}

/// States that differ a little, over few keys that share long prefixes, so that changes split
/// and merge leaves and extensions, and with few distinct tries and codes, so that they share.
fn related_states(rng: &mut ChaCha8Rng) -> Vec<State> {
    let mut keys: Vec<B256> = vec![B256::from(rng.random::<[u8; 32]>())];
    for _ in 0..48 {
        let mut key = *keys.choose(rng).unwrap();
        let from = *[0, 0, 0, 1, 2, 9, 30, 31].choose(rng).unwrap();
        key[from] ^= rng.random_range(1..=255) >> (4 * rng.random_range(0..2));
        // Equal tails would give equal account leaves, which real keys never do.
        key[from + 1..].iter_mut().for_each(|byte| *byte = rng.random());
        keys.push(key);
    }
    let key = |rng: &mut ChaCha8Rng| *keys.choose(rng).unwrap();
    let tries: Vec<BTreeMap<B256, u64>> = [0, 1, 6, 24]
        .map(|slots| (0..slots).map(|_| (key(rng), rng.random_range(1..4))).collect())
        .into();
    let account = |rng: &mut ChaCha8Rng| Account {
        balance: rng.random(),
        code: vec![0x60; rng.random_range(0..4)],
        storage: tries.choose(rng).unwrap().clone(),
    };
    let mut accounts: BTreeMap<_, _> =
        (0..rng.random_range(1..14)).map(|_| (key(rng), account(rng))).collect();
    let mut states = vec![State::of(&accounts)];
    for _ in 0..3 {
        for _ in 0..rng.random_range(1..4) {
            let owner = accounts.keys().copied().choose(rng).unwrap_or_default();
            match rng.random_range(0..6) {
                0 => drop(accounts.insert(key(rng), account(rng))),
                1 => drop(accounts.remove(&owner)),
                2 => drop(accounts.insert(owner, account(rng))),
                3 => accounts.entry(owner).or_default().balance ^= 1,
                4 => drop(accounts.entry(owner).or_default().storage.insert(key(rng), 9)),
                _ => drop(accounts.entry(owner).or_default().storage.remove(&key(rng))),
            }
        }
        states.push(State::of(&accounts));
    }
    states
}

fn check_invariant(store: Arc<dyn NodeStore>, states: &[State]) -> Result<(), String> {
    let by_hash = |item: &Item| store.keying() == Keying::Hash || item.kind == Kind::Code;
    // Books that a restart would refuse claim nothing.
    let Ok(claims) = claims(store.clone()) else { return Ok(()) };
    if let Some(root) = claims.complete.iter().find(|root| !holes(&*store, **root).is_empty()) {
        return Err(format!("{root} is recorded as complete, but has holes"));
    }
    let Some((root, pending)) = claims.walk else { return Ok(()) };
    let state =
        states.iter().find(|state| state.root == root).ok_or("the walk has an unknown root")?;
    if let Some(stale) = pending.iter().find(|entry| state.below(entry).next() != Some(entry)) {
        return Err(format!("{stale} is pending, but is not in {root}"));
    }
    let below: Vec<&Item> = pending.iter().flat_map(|entry| state.below(entry)).collect();
    if below.iter().collect::<HashSet<_>>().len() != below.len() {
        return Err("a place is pending twice".into());
    }
    let is_covered = |hole: &Item| {
        below
            .iter()
            .any(|item| *item == hole || (by_hash(hole) && item.content() == hole.content()))
    };
    let is_held = |item: &Item, value: &Vec<u8>| {
        claims.view.read(item).is_ok_and(|held| held.as_ref() == Some(value))
    };
    match state.items.iter().find(|(item, value)| !is_held(item, value) && !is_covered(item)) {
        Some((lost, _)) => Err(format!("{lost} is a hole of {root} that no entry covers")),
        None => Ok(()),
    }
}
