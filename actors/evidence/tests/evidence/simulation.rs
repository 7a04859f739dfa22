//! Seeded worlds of faults. `REKNIT_SEEDS=FROM..TO` chooses the seeds.

use std::sync::Arc;

use reknit_evidence::testing::simulate;
use reknit_net::memory::Hub;
use reknit_store::DataDir;
use reknit_supervise::{Recorder, RestartPolicy, Scope};

fn run(seed: u64) -> u64 {
    actix_rt::System::new().block_on(async {
        tokio::time::pause();
        let (folder, recorder) = (tempfile::tempdir().unwrap(), Arc::<Recorder>::default());
        let scope = Scope::simulated(RestartPolicy::default(), Some(recorder.clone()));
        let datadir = DataDir::open(folder.path()).unwrap();
        simulate(seed, &scope, &recorder, &Hub::default(), &datadir).await
    })
}

#[test]
fn no_world_breaks_a_bound() {
    for seed in reknit_supervise::seeds::or(0..100) {
        run(seed);
    }
}

#[test]
fn a_seed_replays() {
    let digests = || (0..12).map(run).collect::<Vec<_>>();
    let first = digests();
    assert_eq!(first, digests());
    assert_ne!(first[0], first[1]);
}
