//! Seeded kills, panics and failing disks in the midst of generating, signing and resharing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use futures::StreamExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use reknit_supervise::{Recorder, Scope};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use super::rig::{self, PATIENCE};
use super::table::{node_of, seating};
use crate::testing::cluster::{Cluster, key, peer};
use crate::testing::weather::Weather;
use crate::tests::{paused, seeds};
use crate::threshold::message::{KeyReply, KeyStep, SignatureShare};
use crate::threshold::shares::Shares;
use crate::wire::{self, Hello, Reply, Request};
use crate::{Scheme, SigningStep, ThresholdKey};

const ACTORS: [&str; 4] = ["DkgCoordinator", "Shareholder", "Aggregator", "RosterActor"];

/// What the faults interrupted, and how many shares were checked for their nonces.
#[derive(Debug, Default, PartialEq)]
struct Reach {
    generations: usize,
    reshares: usize,
    signings: usize,
    shares: usize,
}

struct Storm<'a> {
    seed: u64,
    rng: StdRng,
    cluster: Cluster,
    recorder: &'a Recorder,
    reach: Reach,
}

impl Storm<'_> {
    async fn wait_up_to(&mut self, millis: u64) {
        sleep(Duration::from_millis(self.rng.random_range(0..millis))).await;
    }

    async fn fault(&mut self) {
        let node = self.rng.random_range(0..=6);
        match self.rng.random_range(0..6) {
            0 => self.recorder.panic_on(ACTORS.choose(&mut self.rng).unwrap(), "*"),
            1 => {
                self.cluster.break_disk(node, true);
                self.wait_up_to(300).await;
                self.cluster.break_disk(node, false);
            }
            kind => {
                let victims = if kind == 2 { 0..=7 } else { node..=node };
                for node in victims.clone() {
                    self.cluster.stop(node).await;
                }
                self.check_key_is_held();
                for node in victims.rev() {
                    self.cluster.start(node).await;
                }
            }
        }
        self.check_key_is_held();
    }

    /// Strikes within the few round trips that a ceremony takes. Returns whether one was running.
    async fn strike_ceremony(&mut self) -> bool {
        let is_running = async |cluster: &Cluster| {
            let status = cluster.handle(0).status().await;
            status.and_then(|it| it.ceremony).is_some_and(|it| !it.waiting_for.is_empty())
        };
        for _ in 0..100 {
            if is_running(&self.cluster).await {
                break;
            }
            sleep(Duration::from_millis(50)).await;
        }
        self.wait_up_to(200).await;
        let was_running = is_running(&self.cluster).await;
        self.fault().await;
        was_running
    }

    async fn generate(&mut self, scheme: Scheme) -> ThresholdKey {
        for _ in 0..2 {
            let node = self.cluster.handle(0).clone();
            let asker = self.cluster.scope.child();
            asker.spawn(async move { drop(node.generate_key(scheme).await) });
            self.reach.generations += usize::from(self.strike_ceremony().await);
            asker.shutdown().await;
        }
        loop {
            if let Ok(key) = self.cluster.handle(0).generate_key(scheme).await {
                return key;
            }
        }
    }

    async fn reshare(&mut self) {
        let roster = self.cluster.handle(0).roster();
        let vote = if self.rng.random_bool(0.3) {
            rig::settle(&self.cluster).await;
            let loser = node_of(roster.head().guardians.choose(&mut self.rng).unwrap());
            std::fs::remove_file(rig::shares_file(&self.cluster, loser)).unwrap();
            rig::granted_claim(&self.cluster, loser)
        } else {
            let mut nodes: Vec<_> = (1..=7).collect();
            nodes.shuffle(&mut self.rng);
            seating(&roster, &nodes[..self.rng.random_range(3..=6)])
        };
        while self.cluster.handle(0).publish(vote.clone()).await.is_err() {}
        for _ in 0..2 {
            self.reach.reshares += usize::from(self.strike_ceremony().await);
        }
    }

    async fn sign(&mut self, threshold_key: ThresholdKey) {
        let request = format!("pay {}", self.rng.random::<u8>());
        let node = self.cluster.handle(0);
        let Ok(mut steps) = node.sign(request.clone()).await else { return };
        // With a threshold of approvals in, the sessions begin.
        for _ in 0..node.roster().head().threshold {
            steps.next().await;
        }
        self.wait_up_to(80).await;
        self.fault().await;
        self.reach.signings += 1;
        self.replay_sessions().await;
        while let Ok(Some(step)) = timeout(Duration::from_secs(10), steps.next()).await {
            assert!(!matches!(step, SigningStep::BadShare(_)), "seed {}: {step:?}", self.seed);
            if let SigningStep::Signed(signature) = step {
                return threshold_key.verify(request.as_bytes(), &signature).unwrap();
            }
        }
    }

    /// A thief with the coordinator's key asks for a second share of each recent commitment.
    async fn replay_sessions(&mut self) {
        let thief = self.cluster.weather.over(self.cluster.hub.join(peer(98)));
        let hello = Hello::new(&key(0), self.cluster.founding.group(), peer(98));
        let taped: Vec<Request> = decode(&self.cluster.weather.now().requests, "\"commitments\"");
        for request in taped.into_iter().rev().take(3) {
            let Request::Key(mut call) = request else { continue };
            let KeyStep::Sign { commitments, .. } = &mut call.step else { continue };
            let victim = node_of(commitments.keys().next().unwrap());
            let own = commitments.values().next().unwrap().clone();
            *commitments.values_mut().last().unwrap() = own;
            call.hello = hello.clone();
            let _ = wire::ask(&*thief, peer(victim), &Request::Key(call)).await;
        }
    }

    /// The latest sharing that any disk knows of has a threshold of its shares on disk.
    fn check_key_is_held(&self) {
        let rosters = (0..=7).map(|node| self.cluster.store(node).roster().unwrap());
        let latest = rosters.max_by_key(|it| it.sharing().map(|sharing| sharing.rank(it.group())));
        let latest = latest.unwrap();
        let Some(sharing) = latest.sharing() else { return };
        let holds = |node: &usize| {
            Shares::read(&rig::folder(&self.cluster, *node)).unwrap().current(&latest).is_some()
        };
        let held = sharing.holders.iter().map(node_of).filter(holds).count();
        assert!(held >= sharing.threshold, "seed {}: {held} shares of {sharing:?}", self.seed);
    }

    /// Finds the commitment behind each share on the tape. None may be behind two.
    fn check_nonces(&mut self) {
        let group = self.cluster.founding.group();
        let weather = self.cluster.weather.now();
        let mut asked = BTreeMap::new();
        for request in decode(&weather.requests, "\"commitments\"") {
            let Request::Key(call) = request else { continue };
            let KeyStep::Sign { request, commitments } = call.step else { continue };
            asked.insert(call.basis.session_id(group, &request.0, &commitments), commitments);
        }
        let mut shares = BTreeMap::<_, BTreeSet<_>>::new();
        for reply in decode(&weather.replies, "\"next\"") {
            let Reply::Key(KeyReply::Signed(part)) = reply else { continue };
            let used = asked.iter().find_map(|(id, commitments)| {
                let statement = SignatureShare::statement(group, *id, &part.share, &part.next);
                commitments
                    .iter()
                    .find(|(signer, _)| signer.verify(&statement, &part.signature).is_ok())
            });
            let (_, commitment) = used.expect("every share was asked for");
            shares.entry(commitment.points.0.clone()).or_default().insert(part.share.0);
        }
        assert!(
            shares.values().all(|of| of.len() == 1),
            "seed {}: a nonce served twice",
            self.seed
        );
        self.reach.shares = shares.len();
    }
}

/// The frames on `tape` that have `word` in them.
fn decode<T: DeserializeOwned>(tape: &[Vec<u8>], word: &str) -> Vec<T> {
    let bodies = tape.iter().filter_map(|frame| str::from_utf8(frame.get(4..)?).ok());
    bodies
        .filter(|body| body.contains(word))
        .filter_map(|it| serde_json::from_str(it).ok())
        .collect()
}

async fn storm(seed: u64, scope: &Scope, recorder: &Recorder, dir: &Path) -> Reach {
    let mut rng = StdRng::seed_from_u64(seed);
    let weather = Weather::new(seed);
    weather.now().max_latency_ms = 60;
    weather.now().loss = *[0.0, 0.05].choose(&mut rng).unwrap();
    weather.now().replay = *[0.0, 0.02].choose(&mut rng).unwrap();
    let cluster = rig::start_in(weather, scope, dir, rng.random()).await;
    let scheme = *[Scheme::Ed25519, Scheme::Bip340].choose(&mut rng).unwrap();
    let mut storm = Storm { seed, rng, cluster, recorder, reach: Reach::default() };

    let key = storm.generate(scheme).await;
    for _ in 0..2 {
        storm.sign(key).await;
        storm.reshare().await;
    }
    storm.cluster.weather.now().loss = 0.0;
    storm.cluster.weather.now().replay = 0.0;
    rig::settle(&storm.cluster).await;
    // A panic that was ordered and has not happened yet may take one try.
    let mut tries = 0;
    while let Err(error) = rig::sign(&storm.cluster, 0, "recovered?").await {
        tries += 1;
        assert!(tries < 9, "seed {seed}: {error}");
    }
    assert_eq!(storm.cluster.handle(0).roster().threshold_key(), Some(key), "seed {seed}");
    storm.cluster.scope.shutdown().await;
    storm.check_nonces();
    storm.reach
}

fn run(seed: u64) -> Reach {
    paused(async |scope, recorder, dir| {
        let ended = timeout(2 * PATIENCE, storm(seed, &scope, &recorder, dir)).await;
        ended.unwrap_or_else(|_| panic!("seed {seed}: no recovery"))
    })
}

#[test]
fn kills_never_lose_the_key_or_spend_a_nonce_twice() {
    let mut total = Reach::default();
    for seed in seeds(12) {
        let reach = std::panic::catch_unwind(|| run(seed));
        let reach = reach.unwrap_or_else(|_| panic!("seed {seed} failed"));
        total.generations += reach.generations;
        total.reshares += reach.reshares;
        total.signings += reach.signings;
        total.shares += reach.shares;
    }
    println!("{total:?}");
    assert!(total.generations * total.reshares * total.signings * total.shares > 0, "{total:?}");
}

#[test]
fn a_seed_replays() {
    assert_eq!(run(1), run(1));
}
