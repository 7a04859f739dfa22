//! A seeded storm over a running roster, and the invariants that must survive it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use futures::{AsyncWriteExt, StreamExt};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use reknit_net::memory::Hub;
use reknit_supervise::{Recorder, Scope};
use tokio::time::{sleep, timeout};

use super::cluster::{Cluster, founded, key, peer, timing};
use super::weather::Weather;
use crate::error::Error;
use crate::keys::Hash;
use crate::roster::bundle::Bundle;
use crate::schedule::machine::Step;
use crate::status::Event;
use crate::store::GuardianStore;
use crate::timing::Timing;
use crate::wire::PROTOCOL;

/// Three seats, and one more node that votes may seat.
const NODES: usize = 5;
const FAULTS: usize = 14;
const ACTORS: [&str; 5] = ["Coordinator", "Guardian", "RosterActor", "Gateway", "Probe"];
/// Guardian 3 has this floor, which some records go below.
const FLOOR: Duration = Duration::from_millis(1800);
/// A roll call holds the pass for one tick if an answer is late.
const TICKS: Duration = Duration::from_millis(20);

fn timings() -> [Timing; 3] {
    [[3000, 2000, 1800, 600, 600], [2400, 1800, 1500, 500, 500], [3600, 2400, 2100, 700, 700]]
        .map(timing)
}

/// Runs a roster under `dir` through panics, outages, loss, replay, disk failures, restarts and
/// votes, then lets it recover. It panics if an invariant breaks, and otherwise returns a digest of
/// all that happened, which is the same for the same seed.
///
/// It needs a paused clock, and a [`Scope::simulated`] that `recorder` observes.
pub async fn simulate(seed: u64, scope: &Scope, recorder: &Recorder, hub: &Hub, dir: &Path) -> u64 {
    let mut rng = StdRng::seed_from_u64(seed);
    let work = [(); NODES - 1].map(|()| Some(Duration::from_millis(rng.random_range(1..400))));
    let mut cluster = Cluster::new(scope, hub, dir, founded(3, timings()[0]), &work);
    cluster.weather = Weather::new(seed);
    cluster.nodes[3].floor = FLOOR;
    {
        let mut weather = cluster.weather.now();
        weather.max_latency_ms = *[0, 50, 700].choose(&mut rng).expect("not empty");
        weather.loss = rng.random_range(0.0..0.2);
        weather.replay = rng.random_range(0.0..0.1);
    }
    cluster.start_all().await;

    let mut coordinator_disk_failed = false;
    for _ in 0..FAULTS {
        sleep(Duration::from_millis(rng.random_range(0..900))).await;
        let node = rng.random_range(0..NODES);
        match rng.random_range(0..9) {
            0 | 1 => recorder.panic_on(ACTORS[rng.random_range(0..ACTORS.len())], "*"),
            2 => cluster.cut_off(node, rng.random_bool(0.7)),
            3 => {
                cluster.break_disk(node, true);
                sleep(Duration::from_millis(rng.random_range(0..1200))).await;
                cluster.break_disk(node, false);
                coordinator_disk_failed |= node == 0;
            }
            4 => {
                cluster.stop(node).await;
                cluster.start(node).await;
            }
            5 => replay(&cluster, &mut rng).await,
            6 => drop(cluster.store(node).freeze(&key(node))),
            _ => drop(vote(&cluster, &mut rng)),
        }
    }

    recover(seed, &cluster).await;
    cluster.scope.shutdown().await;
    check_passes(seed, &cluster, coordinator_disk_failed);
    let mut log = cluster.log.take();
    for (.., event) in &mut log {
        // Its text has the paths of temporary files in it.
        if let Event::StoreFailed(cause) = event {
            cause.clear();
        }
    }
    let digest = Hash::of(format!("{log:?}").as_bytes());
    digest.0[..8].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

/// A thief sends old requests to any node.
async fn replay(cluster: &Cluster, rng: &mut StdRng) {
    let thief = cluster.hub.join(peer(NODES));
    let old: Vec<_> = cluster.weather.now().requests.sample(rng, 6).cloned().collect();
    for request in old {
        if let Ok(mut stream) =
            thief.open(cluster.nodes[rng.random_range(0..NODES)].peer, PROTOCOL).await
        {
            let _ = stream.write_all(&request).await;
            sleep(Duration::from_millis(1)).await;
        }
    }
}

/// One guardian proposes a change from what it knows, and each votes by the rules.
fn vote(cluster: &Cluster, rng: &mut StdRng) -> Result<Bundle, Error> {
    let proposer = cluster.store(rng.random_range(1..NODES));
    let roster = proposer.roster()?;
    let mut record = roster.head().unfreezing_child();
    if !roster.is_frozen() || rng.random() {
        record = roster.head().child();
        record.timing = timings()[rng.random_range(0..3)];
        let unseated = rng.random_range(1..=NODES);
        record.guardians = (1..NODES).filter(|&n| n != unseated).map(|n| key(n).public()).collect();
        record.threshold = record.guardians.len() / 2 + 1;
    }
    let mut file = proposer.propose(record)?;
    for voter in 1..NODES {
        let cast = if rng.random_bool(0.9) { GuardianStore::sign } else { GuardianStore::refuse };
        file = cast(&cluster.store(voter), &key(voter), &file).unwrap_or(file);
    }
    proposer.merge(&file).map(|_| file)
}

/// In calm weather all agree on the roster, and a request reaches every guardian who may sign.
async fn recover(seed: u64, cluster: &Cluster) {
    {
        let mut weather = cluster.weather.now();
        weather.max_latency_ms = 0;
        weather.loss = 0.0;
        weather.replay = 0.0;
        weather.outages.clear();
    }
    let coordinator = cluster.handle(0);
    let agreed = || {
        let stored = cluster.store(0).roster().expect("a sound disk");
        let seated = (0..NODES).filter(|&node| stored.involves(&key(node).public()));
        seated.into_iter().all(|node| {
            let running = cluster.handle(node);
            let store = cluster.store(node).roster().expect("a sound disk");
            assert!(store.rivals().is_empty(), "seed {seed}: honest guardians forked the roster");
            *running.roster() == store
                && store.head() == stored.head()
                && running.is_frozen() == stored.is_frozen()
        })
    };
    let recovery = async {
        loop {
            // Long enough for a vote on any disk to reach the coordinator.
            sleep(Duration::from_millis(1500)).await;
            let roster = coordinator.roster();
            let head = roster.head();
            let mut owed: BTreeSet<_> = head.guardians.iter().copied().collect();
            owed.retain(|guardian| {
                *guardian != key(3).public() || head.timing.short_window >= FLOOR
            });
            if agreed() && roster.is_frozen() {
                assert!(coordinator.submit("no").await.is_err(), "seed {seed}: used a frozen key");
                return;
            }
            let Ok(mut receipts) = coordinator.submit("recovered?").await else { continue };
            while agreed() && *coordinator.roster() == *roster && !owed.is_empty() {
                if let Ok(Some(receipt)) = timeout(Duration::from_secs(2), receipts.next()).await {
                    receipt.verify(&roster).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
                    owed.remove(&receipt.guardian());
                }
            }
            if owed.is_empty() {
                return;
            }
        }
    };
    assert!(timeout(Duration::from_secs(120), recovery).await.is_ok(), "seed {seed}: no recovery");
}

fn check_passes(seed: u64, cluster: &Cluster, coordinator_disk_failed: bool) {
    let (mut timings, mut steps) = (BTreeMap::<u64, Timing>::new(), BTreeSet::new());
    let mut frozen_at = None;
    let mut open = None;
    for (at, _, event) in cluster.log.borrow().iter().filter(|(_, node, _)| *node == 0) {
        match *event {
            Event::Frozen | Event::Unfrozen => frozen_at = (*event == Event::Frozen).then_some(*at),
            Event::PassStarted { pass, timing, .. } => {
                if let Some((&last, earlier)) = timings.last_key_value() {
                    assert!(pass > last, "seed {seed}: pass {pass} came after pass {last}");
                    // A pass that waits for the disk is announced after it took its values.
                    let frozen = frozen_at.is_some_and(|since| since < *at);
                    let checked = frozen && pass == last + 1 && !coordinator_disk_failed;
                    let shortened = timing.pace().shortens(&earlier.pace()).filter(|_| checked);
                    assert_eq!(shortened, None, "seed {seed}: pass {pass} is frozen");
                }
                timings.insert(pass, timing);
                open = None;
            }
            Event::Step { pass, step, guardian } => {
                assert!(steps.insert((pass, guardian, step as u8)), "seed {seed}: {event:?} twice");
                let starts = matches!(step, Step::Window | Step::Turn);
                if let Some((since, holder)) =
                    std::mem::replace(&mut open, starts.then_some((*at, guardian)))
                {
                    assert_eq!(holder, guardian, "seed {seed}: steps overlap at {at:?}");
                    let limit = timings[&pass].turn_limit + TICKS;
                    assert!(
                        *at - since <= limit || coordinator_disk_failed,
                        "seed {seed}: {event:?} is late"
                    );
                }
            }
            Event::PassEnded { pass, stall, .. } if !coordinator_disk_failed => {
                assert!(stall < timings[&pass].worst_stall() + TICKS, "seed {seed}: {event:?}");
            }
            _ => {}
        }
    }
    for node in 1..NODES {
        let passes: Vec<_> = cluster.offers(node).iter().map(|offer| offer.pass).collect();
        assert!(
            passes.is_sorted_by(|a, b| a < b),
            "seed {seed}: guardian {node} acted in {passes:?}"
        );
        for pass in passes {
            assert!(steps.contains(&(pass, key(node).public(), Step::Turn as u8)), "seed {seed}");
            assert!(timings[&pass].short_window >= cluster.nodes[node].floor, "seed {seed}: floor");
        }
    }
}
