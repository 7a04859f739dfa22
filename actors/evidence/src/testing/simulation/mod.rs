//! A seeded world of faults around one evidence part.

mod audit;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use audit::{Audit, Dials, Spy};
use bytesize::ByteSize;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use reknit_net::PeerId;
use reknit_net::memory::Hub;
use reknit_store::DataDir;
use reknit_supervise::{Recorder, Scope};
use tokio::sync::{broadcast, watch};
use tokio::time::sleep;

use super::host::TestHost;
use super::peer::{Frames, Script, serve};
use super::samples;
use crate::config::Config;
use crate::format::attestation::Verifier;
use crate::handle::Evidence;
use crate::host::active_set::ActiveSet;
use crate::report::{Event, Reason};
use crate::setup::Setup;

const STEPS: usize = 40;
/// Fewer than an actor may be restarted.
const MAX_PANICS: usize = 5;
const TICK: Duration = Duration::from_secs(5);
/// A panic in a blocking job stands for an error of the store or the spool.
const TRAPS: [(&str, &str); 16] = [
    ("Collector", "Tick"),
    ("Collector", "AttemptEnded"),
    ("PeerAttempt", "*"),
    ("ImportWorker", "*"),
    ("Exporter", "Request"),
    ("Exporter", "ExportEnded"),
    ("Export", "*"),
    ("Pool", "Claim"),
    ("Pool", "Insert"),
    ("Pool", "Delivered"),
    ("Budget", "Acquire"),
    ("Budget", "Release"),
    ("DeliveryActor", "*"),
    ("blocking", "save evidence"),
    ("blocking", "write spool"),
    ("blocking", "spool snapshot"),
];

/// The node, then its peers. Keys and signatures are made once for all seeds.
static IDS: LazyLock<Vec<PeerId>> =
    LazyLock::new(|| (1000..1015).map(|number| samples::validator(number).peer_id()).collect());
static HONEST: LazyLock<Script> =
    LazyLock::new(|| Script::Serve((1..=5).map(samples::batch).collect()));
static FAULTY: LazyLock<Vec<Script>> = LazyLock::new(|| {
    vec![
        Script::Busy,
        Script::Busy,
        Script::Serve(Vec::new()),
        Script::Serve(vec![samples::forged_batch(1), samples::forged_batch(9)]),
        Script::Serve(vec![samples::batch(6), vec![0xff; 3]]),
        Script::DieAfter(vec![samples::batch(1), samples::batch(7)]),
        Script::Raw(Frames::frame(&Frames::header(0, 1))),
        Script::Raw(vec![0xff; 4]),
        // These three stall.
        Script::Raw(Vec::new()),
        Script::Trickle(Frames::frame(&Frames::begin(0))),
        Script::Endless,
    ]
});

/// Runs an evidence part in a child of `scope` through panics in each of its actors, failed
/// writes, partitions, status flips and peers that stall, reset and lie. Then either the world
/// calms down and recovery must succeed, or the part is shut down in mid-flight.
///
/// It needs a paused clock, and `recorder` as the observer of `scope`. With a
/// [`Scope::simulated`], a seed always gives the same digest.
///
/// # Panics
///
/// If a bound or an invariant is broken. The message has the seed.
pub async fn simulate(
    seed: u64,
    scope: &Scope,
    recorder: &Recorder,
    hub: &Hub,
    datadir: &DataDir,
) -> u64 {
    let mut world = World::start(seed, scope.child(), hub, datadir).await;
    let mut panics = 0;
    for _ in 0..STEPS {
        if panics < MAX_PANICS && world.rng.random_ratio(1, 8) {
            let (actor, message) = *TRAPS.choose(&mut world.rng).expect("there are traps");
            recorder.panic_on(actor, message);
            panics += 1;
        }
        world.disturb();
        let pause = world.rng.random_range(0..12_000);
        world.pass(Duration::from_millis(pause)).await;
    }
    if world.rng.random_ratio(3, 4) {
        world.recover().await;
    }
    world.scope.shutdown().await;
    world.check();
    world.require(world.audit.open_collections == 0, "a collection had no last line");
    world.require(world.dials.borrow().open.is_empty(), "a stream outlived the shutdown");
    world.require(datadir.lock("evidence").is_ok(), "the store is still locked");
    world.audit.digest.digest()
}

struct World {
    seed: u64,
    rng: Xoshiro256PlusPlus,
    scope: Scope,
    hub: Hub,
    host: Arc<TestHost>,
    config: Config,
    evidence: Evidence,
    events: broadcast::Receiver<Event>,
    dials: watch::Receiver<Dials>,
    /// The chance that a peer answers honestly.
    honesty: Rc<Cell<f64>>,
    audit: Audit,
}

impl World {
    async fn start(seed: u64, scope: Scope, hub: &Hub, datadir: &DataDir) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let honesty = Rc::new(Cell::new([0.0, 0.0, 0.02, 0.3][rng.random_range(0..4)]));
        let faults = &FAULTY[..FAULTY.len() - rng.random_range(0..=3)];
        for peer in &IDS[1..] {
            let rng = RefCell::new(Xoshiro256PlusPlus::from_rng(&mut rng));
            let honesty = honesty.clone();
            serve(&scope, &*hub.join(*peer), move || {
                let rng = &mut *rng.borrow_mut();
                let faulty = faults.choose(rng).filter(|_| !rng.random_bool(honesty.get()));
                faulty.unwrap_or(&HONEST).clone()
            });
        }
        let config = Config {
            ask_peers: [1, 3, 10, 10, 60][rng.random_range(0..5)],
            tick: TICK,
            state_sync_timeout: Duration::from_secs(70),
            spool_quota: ByteSize::kib(512),
            import_workers: rng.random_range(1..=3),
            verify_threads: 2,
            ..Config::default()
        };
        let host = TestHost::new();
        host.answers().active = Some(true);
        host.answers().active_set = ActiveSet::default().with_known_peers(IDS.clone());
        let (notes, dials) = watch::channel(Dials::default());
        let transport = Arc::new(Spy { inner: hub.join(IDS[0]), dials: notes });
        let setup = Setup { seed: Some(seed), ..Setup::new(config.clone(), host.clone()) };
        let evidence = Evidence::start(&scope, datadir, transport, setup).await.expect("it starts");
        let events = evidence.subscribe();
        let hub = hub.clone();
        let audit = Audit::default();
        Self { seed, rng, scope, hub, host, config, evidence, events, dials, honesty, audit }
    }

    fn disturb(&mut self) {
        let rng = &mut self.rng;
        let mut host = self.host.answers();
        let peer = IDS[rng.random_range(1..IDS.len())];
        match rng.random_range(0..20) {
            0 => host.active = Some(false),
            1 => host.active = None,
            2..7 => host.active = Some(true),
            7 => {
                let known = IDS.iter().copied().filter(|_| rng.random_ratio(2, 3));
                host.active_set = ActiveSet::default().with_known_peers(known);
            }
            8 | 9 => self.hub.set_online(peer, rng.random()),
            10 => host.admission_delay = Duration::from_secs(rng.random_range(0..15)),
            11 => host.delivery_fails = rng.random(),
            _ => {
                let transport = self.hub.join(peer);
                let patience = rng.random_range(0..50);
                self.scope.spawn(async move {
                    if let Ok((frames, count)) = Frames::request(&*transport, IDS[0]).await {
                        sleep(Duration::from_secs(patience)).await;
                        let _ = frames.download(count, Duration::ZERO).await;
                    }
                });
            }
        }
    }

    async fn pass(&mut self, time: Duration) {
        sleep(time).await;
        self.check();
    }

    fn check(&mut self) {
        let mut verdict = Ok(());
        while let Ok(event) = self.events.try_recv() {
            verdict = verdict.and(self.audit.see(&event, &self.config));
        }
        if let Err(fault) = verdict.and(self.audit.check_actors(&self.scope.census(), &self.config))
        {
            self.require(false, &fault);
        }
        let dials = self.dials.borrow();
        self.require(!dials.doubled, "two streams to one peer");
        self.require(dials.total <= self.audit.launched, "a dial that no group counted");
    }

    fn require(&self, holds: bool, fault: &str) {
        assert!(holds, "evidence simulation, seed {}: {fault}", self.seed);
    }

    /// With honest peers, everything must work again: no slot, grant or claim may have leaked.
    /// Traps that are still set may spoil one try each.
    async fn recover(&mut self) {
        IDS.iter().for_each(|peer| self.hub.set_online(*peer, true));
        self.honesty.set(1.0);
        let active_set = ActiveSet::default().with_known_peers(IDS[..3].to_vec());
        let delivered = std::mem::take(&mut self.host.answers().delivered);
        *self.host.answers() = super::host::Answers {
            active: Some(false),
            active_set,
            delivered,
            ..Default::default()
        };
        self.pass(self.config.state_sync_timeout + TICK).await;
        self.require(self.audit.open_collections == 0, "a cancelled collection did not end");
        self.audit.last = None;
        self.host.answers().active = Some(true);
        for _ in 0..100 {
            if self.audit.last.is_none() {
                self.pass(TICK).await;
            }
        }
        let reason = self.audit.last.map(|report| report.reason);
        self.require(reason == Some(Reason::NonEmptyCompletion), "honest peers did not help");

        let mut both_slots_free = false;
        for _ in 0..=MAX_PANICS {
            let request = async |peer| Frames::request(&*self.hub.join(peer), IDS[0]).await;
            both_slots_free |= futures::try_join!(request(IDS[1]), request(IDS[2])).is_ok();
            self.pass(2 * TICK).await;
        }
        self.require(both_slots_free, "an export slot leaked");

        let held = self.evidence.archive().list().await.unwrap_or_default();
        self.require(held.len() >= 5, "evidence is missing");
        for holding in held {
            let valid = |one| Verifier::default().is_valid(&holding.item.subject, one);
            self.require(holding.item.attestations.iter().all(valid), "a forgery is held");
            let delivered =
                self.host.answers().delivered.iter().any(|one| one.item == holding.item);
            self.require(delivered, "evidence was not delivered");
        }
    }
}
