//! All three parts on one paused clock and one supervision tree, each under its own faults.
//!
//! `REKNIT_SEEDS=0..10000` runs other seeds, and `REKNIT_SEEDS=7..8` replays one.

use std::panic::catch_unwind;
use std::sync::Arc;

use reknit::net::memory::Hub;
use reknit::store::DataDir;
use reknit::supervise::{Recorder, RestartPolicy, Scope};
use reknit::{evidence, guardian, heal};

fn simulate(seed: u64) -> (u64, u64, u64) {
    let folder = tempfile::tempdir().unwrap();
    let datadir = DataDir::open(folder.path().join("node")).unwrap();
    let roster = folder.path().join("roster");
    // Pausing any later would leave the clock a random fraction of a millisecond on.
    let paused = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap()
    };
    actix_rt::System::with_tokio_rt(paused).block_on(async {
        let (recorder, hub) = (Arc::new(Recorder::default()), Hub::default());
        let scope = Scope::simulated(RestartPolicy::default(), Some(recorder.clone()));
        let digests = futures::join!(
            heal::testing::simulate(seed, &scope, &recorder),
            evidence::testing::simulate(seed, &scope, &recorder, &hub, &datadir),
            guardian::testing::simulate(seed, &scope, &recorder, &hub, &roster),
        );
        scope.shutdown().await;
        assert!(
            scope.census().alive.values().all(|alive| *alive == 0),
            "an actor outlived the node"
        );
        digests
    })
}

#[test]
fn every_invariant_holds() {
    let seeds = reknit::supervise::seeds::or(0..20);
    let failed: Vec<u64> = seeds.filter(|seed| catch_unwind(|| simulate(*seed)).is_err()).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

#[test]
fn a_seed_replays() {
    (0..3).for_each(|seed| assert_eq!(simulate(seed), simulate(seed), "seed {seed}"));
}
