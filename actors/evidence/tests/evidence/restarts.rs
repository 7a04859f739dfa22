//! A whole network that restarts at once, and servers that do not know this node yet.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use reknit_evidence::testing::samples::{self, fee, signed};
use reknit_evidence::testing::{Frames, Script, TestHost};
use reknit_evidence::{ActiveSet, Config, Evidence, Item, MAX_REQUESTS, Reason, Setup};
use reknit_net::memory::Hub;
use reknit_store::DataDir;
use reknit_supervise::Scope;
use tempfile::TempDir;

use crate::rig::*;

const VALIDATORS: u64 = 100;
/// How long a requester takes over a snapshot, and so holds an export slot.
const IMPORT_TIME: Duration = Duration::from_secs(2);

struct Validator {
    host: Arc<TestHost>,
    evidence: Evidence,
    _folder: TempDir,
}

/// Real nodes on one network, none of which is active yet.
struct Network {
    scope: Scope,
    hub: Hub,
    validators: Vec<Validator>,
}

impl Network {
    async fn start(serve_active_only: bool) -> Self {
        tokio::time::pause();
        let (scope, hub) = (Scope::default(), Hub::default());
        let start = async |number: u64| {
            let (folder, host) = (TempDir::new().unwrap(), TestHost::new());
            let mut config = Config::default();
            config.serve_active_only = serve_active_only;
            let mut setup = Setup::new(config, host.clone());
            setup.seed = Some(number);
            let datadir = DataDir::open(folder.path()).unwrap();
            let evidence = Evidence::start(&scope, &datadir, hub.join(id(number)), setup);
            Validator { host, evidence: evidence.await.unwrap(), _folder: folder }
        };
        let validators = join_all((0..VALIDATORS).map(start)).await;
        Self { scope, hub, validators }
    }

    async fn give_evidence(&self, holders: usize) {
        for validator in &self.validators[..holders] {
            validator.evidence.archive().import(samples::batch(1)).await.unwrap();
        }
    }
}

fn everyone() -> ActiveSet {
    ActiveSet::default().with_known_peers((0..VALIDATORS).map(id))
}

/// Ten have kept their evidence. Each serves only those that it knows to be active, and learns of
/// them at some time in the first 20 s.
#[actix_rt::test]
async fn a_hundred_validators_that_restart_together_all_recover() {
    let network = Network::start(true).await;
    network.give_evidence(10).await;
    let (set, validators) = (everyone(), &network.validators);
    for second in 0..20 {
        for validator in validators.iter().skip(second).step_by(20) {
            let mut answers = validator.host.answers();
            answers.active = Some(true);
            answers.active_set = set.clone();
            answers.admission_delay = IMPORT_TIME;
        }
        wait(1).await;
    }
    wait(120).await;
    for (number, Validator { evidence, .. }) in validators.iter().enumerate() {
        let report = evidence.status().await.unwrap().collector.last.unwrap();
        assert_eq!(report.reason, Reason::NonEmptyCompletion, "{number}: {report:?}");
        assert!(report.counts.requests <= MAX_REQUESTS);
        let held = evidence.archive().list().await.unwrap();
        let held: Vec<Item> = held.into_iter().map(|holding| holding.item).collect();
        assert_eq!(held, [signed(fee(1), 0..2)], "{number}");
    }
    network.scope.shutdown().await;
}

/// THORNode 3.22's Bifrost asks ten peers at once, and never again.
#[actix_rt::test]
async fn a_hundred_bifrosts_that_ask_once_are_all_served() {
    let network = Network::start(false).await;
    network.give_evidence(VALIDATORS as usize).await;
    let ask = async |bifrost: u64, peer: u64| {
        let transport = network.hub.join(id(VALIDATORS + bifrost));
        let (frames, count) = Frames::request(&*transport, id(peer)).await?;
        frames.download(count, IMPORT_TIME).await
    };
    let is_served = async |bifrost: u64| {
        let peers = (0..10).map(|turn| (bifrost + 7 * turn * (turn + 1)) % VALIDATORS);
        join_all(peers.map(|peer| ask(bifrost, peer))).await.iter().any(Result::is_ok)
    };
    let served = join_all((0..VALIDATORS).map(is_served)).await;
    assert_eq!(served.iter().filter(|is_served| **is_served).count(), VALIDATORS as usize);
    network.scope.shutdown().await;
}

/// Servers that started together read their lists of members together, a minute apart.
#[actix_rt::test]
async fn the_attempts_outlast_servers_that_refuse_for_a_minute() {
    let mut rig = Rig::new().await;
    for seed in 0..16 {
        rig.set_active(false);
        rig.setup.seed = Some(seed);
        rig.restart().await;
        rig.peers(0..VALIDATORS, Script::Busy);
        rig.set_active(true);
        rig.next_group().await;
        wait(65).await;
        rig.peers(0..VALIDATORS, Script::Serve(vec![samples::batch(1)]));
        let report = rig.follow().await.report;
        assert_eq!(report.reason, Reason::NonEmptyCompletion, "seed {seed}");
    }
}
