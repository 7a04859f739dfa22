//! A seeded heal under faults, with the invariant checked after every commit.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix::Addr;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_supervise::{Recorder, Scope};

use super::crowd::Crowd;
use super::invariant::{check_claims, check_records, is_held};
use super::related::related_states;
use super::{State, TestStore, holes};
use crate::report::Mode;
use crate::scheduler::Fault;
use crate::{
    Abandon, AddSource, Cancel, Config, Error, GetStatus, Heal, Healer, Keying, NodeStore, Outcome,
    RemoveSource, Report, ReportFault, Table,
};

/// Without a limit, a stalled heal would tick until the recorder had filled the memory.
const STALLED_AFTER: Duration = Duration::from_secs(3600);
const PANIC_SITES: [(&str, &str); 15] = [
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
    ("blocking", "step walk"),
    ("blocking", "open walk"),
    ("blocking", "close walk"),
    ("blocking", "amend checkpoint"),
];

/// Heals a damaged store in memory while the root moves, the host writes, values rot, peers
/// misbehave or leave, actors panic, the store fails and the process crashes. It needs a paused
/// clock, panics if an invariant breaks, and returns a digest of what happened.
pub async fn simulate(seed: u64, scope: &Scope, recorder: &Recorder) -> u64 {
    let keying = if seed.is_multiple_of(2) { Keying::Hash } else { Keying::Path };
    let store = TestStore::in_memory(keying);
    let store = if seed % 4 == 2 { store.in_hash_order() } else { store };
    World::new(seed, store, scope).play(recorder).await
}

/// As [`simulate`], on a [`crate::ParityStore`] that is reopened at every crash.
pub async fn simulate_on_parity(seed: u64, scope: &Scope, recorder: &Recorder) -> u64 {
    World::new(seed, TestStore::on_parity(), scope).play(recorder).await
}

#[derive(Default)]
struct Verdict {
    violation: OnceLock<String>,
    /// Whether a value has rotted and the healer may not have heard yet, so that claims may be false.
    is_rot_unheard: AtomicBool,
}

struct World {
    seed: u64,
    rng: ChaCha8Rng,
    states: Arc<[State]>,
    store: Arc<TestStore>,
    verdict: Arc<Verdict>,
    /// Whether a crash now may lose the record of a reported fault.
    has_reported_fault: bool,
    crowd: Crowd,
    scope: Scope,
    /// The scope of the current process.
    life: Scope,
    healer: Addr<Healer>,
    digest: DefaultHasher,
}

impl World {
    fn new(seed: u64, store: TestStore, scope: &Scope) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let states: Arc<[State]> = related_states(&mut rng).into();
        let verdict = Arc::new(Verdict::default());
        let store = Arc::new(store.checked(judge(verdict.clone(), states.clone())));
        let damage = *[0.0, 0.02, 0.2, 1.0].choose(&mut rng).unwrap();
        for (item, value) in &states[0].items {
            let value = if rng.random_bool(damage) { rot(&mut rng) } else { Some(value.clone()) };
            store.tamper(item, value);
        }
        let crowd = Crowd::start(&mut rng, scope.child(), &states);
        let life = scope.child();
        let healer = start(&mut rng, &life, &store, &crowd);
        Self {
            seed,
            rng,
            states,
            store,
            verdict,
            has_reported_fault: false,
            crowd,
            scope: scope.clone(),
            life,
            healer,
            digest: DefaultHasher::new(),
        }
    }

    async fn play(mut self, recorder: &Recorder) -> u64 {
        let seed = self.seed;
        let story = async {
            for _ in 0..self.rng.random_range(0..10) {
                self.disturb(recorder);
                self.ask_and_cut_short().await;
                self.interlude().await;
                assert_eq!(self.verdict.violation.get(), None, "seed {seed}");
            }
            self.heal_in_peace().await;
        };
        let ended = tokio::time::timeout(STALLED_AFTER, story).await;
        assert!(ended.is_ok(), "seed {seed}: the heal has stalled");
        self.life.shutdown().await;
        self.crowd.scope.shutdown().await;
        self.store.reads().hash(&mut self.digest);
        self.digest.finish()
    }

    fn any_state(&mut self) -> State {
        self.states.choose(&mut self.rng).unwrap().clone()
    }

    /// Prepares one mishap for the next request.
    fn disturb(&mut self, recorder: &Recorder) {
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
    }

    /// Sends one request, and waits for its end or for a random commit.
    async fn ask_and_cut_short(&mut self) {
        let state = self.any_state();
        let place = state.items.choose(&mut self.rng).map(|(item, _)| *item);
        let request = match (self.rng.random_range(0..10), place) {
            (0, _) => Heal::rescan(state.root),
            (1, _) => Heal::verify(state.root),
            (2, Some(top)) => Heal::below(state.root, top),
            _ => Heal::root(state.root),
        };
        let most_commits = *[4, 20, 100].choose(&mut self.rng).unwrap();
        let cut = self.store.after_commits(self.rng.random_range(1..=most_commits));
        let result = self.healer.send(request.clone());
        tokio::select! {
            biased;
            result = result => match result.unwrap() {
                Ok(report) => self.check_report(&request, &state, &report),
                Err(error) => assert!(matches!(error, Error::Store(_)), "seed {}: {error}", self.seed),
            },
            () = cut => {}
        }
    }

    fn check_report(&mut self, request: &Heal, state: &State, report: &Report) {
        let seed = self.seed;
        (report.outcome as u8, report.counts.nodes_healed).hash(&mut self.digest);
        let store = self.store.unmetered();
        if let Mode::Below(top) = &request.mode {
            assert_eq!(report.outcome, Outcome::PartComplete, "seed {seed}");
            let left = state.below(top).find(|item| !is_held(&*store, item));
            assert_eq!(left, None, "seed {seed}: a hole is left below {top}");
        } else {
            let is_whole = holes(&*store, state.root).is_empty();
            assert_eq!(report.is_complete(), is_whole, "seed {seed}: {report:?}");
        }
        // The request came after every report of a fault.
        self.verdict.is_rot_unheard.store(false, Ordering::Relaxed);
    }

    async fn interlude(&mut self) {
        match self.rng.random_range(0..16) {
            0 => self.healer.do_send(Cancel),
            1 => _ = self.healer.send(Abandon).await,
            2..6 => self.crash().await,
            6 => self.let_one_value_rot(),
            7..9 => self.let_the_host_write().await,
            9 => {
                let source = self.crowd.sources.choose(&mut self.rng).unwrap();
                self.healer.do_send(RemoveSource(source.name()));
                self.healer.do_send(AddSource(source.clone()));
            }
            // The next request moves the pivot.
            _ => {}
        }
    }

    fn let_one_value_rot(&mut self) {
        let state = self.any_state();
        let Some((item, _)) = state.items.choose(&mut self.rng) else { return };
        self.store.tamper(item, rot(&mut self.rng));
        self.report_fault();
    }

    fn report_fault(&mut self) {
        self.verdict.is_rot_unheard.store(true, Ordering::Relaxed);
        self.has_reported_fault = true;
        self.healer.do_send(ReportFault::default());
    }

    /// The host stops the healer and writes a state of its own. Peers then ask for the old ones.
    async fn let_the_host_write(&mut self) {
        // A fault that is still being stored may start a walk, hence twice in a row.
        let mut idle_looks = 0;
        while idle_looks < 2 {
            self.healer.do_send(Cancel);
            tokio::time::sleep(Duration::from_secs(1)).await;
            let is_running = self.healer.send(GetStatus).await.unwrap().running;
            idle_looks = if is_running { 0 } else { idle_looks + 1 };
        }
        let state = self.any_state();
        state.write_to(&self.store);
        for old in self.states.iter() {
            self.healer.do_send(ReportFault(Fault::HoleForPeer(old.root)));
        }
        tokio::time::sleep(Duration::from_secs(5)).await;
        let overwritten = holes(&*self.store.unmetered(), state.root);
        assert_eq!(overwritten, [], "seed {}: the host's state was overwritten", self.seed);
    }

    async fn crash(&mut self) {
        self.life.shutdown().await;
        self.store.lose_commits(self.rng.random_range(0..4));
        if self.rng.random_bool(0.2) {
            self.damage_one_record();
        }
        self.life = self.scope.child();
        self.healer = start(&mut self.rng, &self.life, &self.store, &self.crowd);
        let may_have_lost_fault = std::mem::take(&mut self.has_reported_fault);
        if may_have_lost_fault {
            self.report_fault();
        }
    }

    fn damage_one_record(&mut self) {
        let table = *[Table::Meta, Table::Queue, Table::Frontier].choose(&mut self.rng).unwrap();
        let records = self.store.records(table, &[], usize::MAX).unwrap();
        // Staged nodes are checked when they are placed, which the invariant does not model.
        let others = records.into_iter().filter(|(key, _)| !key.starts_with(b"staged"));
        let Some((key, mut value)) = others.choose(&mut self.rng) else { return };
        value[0] ^= 1;
        self.store.tamper_record(table, key, self.rng.random::<bool>().then_some(value));
    }

    async fn heal_in_peace(&mut self) {
        let seed = self.seed;
        self.store.fail_read_in(None);
        self.store.fail_commit_in(None);
        let state = self.any_state();
        let request = Heal::root(state.root);
        let mut result = self.healer.send(request.clone()).await.unwrap();
        if matches!(result, Err(Error::Store(_))) {
            // It joined a request that had already met the last injected error.
            result = self.healer.send(request.clone()).await.unwrap();
        }
        assert_eq!(self.verdict.violation.get(), None, "seed {seed}");
        let report = result.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(report.is_complete(), "seed {seed}: {report:?}");
        self.check_report(&request, &state, &report);

        // A check that was still waiting runs next, and another root may have a walk of its own.
        let status = self.healer.send(GetStatus).await.unwrap();
        let wronged = status.peers.iter().find(|peer| peer.banned && peer.name != "liar");
        assert_eq!(wronged, None, "seed {seed}");
        let has_walk = check_records(&*self.store).unwrap().walk().is_some();
        if !status.running && !has_walk {
            for table in [Table::Queue, Table::Frontier] {
                let left = self.store.records(table, &[], 1).unwrap();
                assert_eq!(left, [], "seed {seed}: records are left");
            }
        }
    }
}

/// Keeps the first violation, since a panic in a commit would only restart the healer.
fn judge(verdict: Arc<Verdict>, states: Arc<[State]>) -> impl Fn(Arc<dyn NodeStore>) {
    move |store| {
        let result = check_records(&*store).and_then(|stored| {
            if verdict.is_rot_unheard.load(Ordering::Relaxed) {
                return Ok(());
            }
            check_claims(store, &stored, &states)
        });
        if let Err(violation) = result {
            verdict.violation.get_or_init(|| violation);
        }
    }
}

/// What is left of a damaged value.
fn rot(rng: &mut ChaCha8Rng) -> Option<Vec<u8>> {
    rng.random_bool(0.3).then(|| b"rot".to_vec())
}

fn start(
    rng: &mut ChaCha8Rng,
    life: &Scope,
    store: &Arc<TestStore>,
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
    for source in &crowd.sources {
        healer.do_send(AddSource(source.clone()));
    }
    healer
}
