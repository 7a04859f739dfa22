//! Seeded properties, against independent implementations.

use std::collections::BTreeMap;
use std::sync::Arc;

use alloy_primitives::U256;
use alloy_trie::root::{state_root_unsorted, storage_root_unsorted};
use alloy_trie::{KECCAK_EMPTY, TrieAccount};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_heal::B256;
use reknit_heal::testing::{Account, State, simulate, simulate_on_parity};
use reknit_supervise::{Recorder, RestartPolicy, Scope, seeds};

fn on_a_paused_clock(play: impl AsyncFnOnce(&Scope, &Recorder) -> u64) -> u64 {
    // Pausing any later would leave the clock a random fraction of a millisecond on.
    let paused = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap()
    };
    actix_rt::System::with_tokio_rt(paused).block_on(async {
        let recorder = Arc::new(Recorder::default());
        let scope = Scope::simulated(RestartPolicy::default(), Some(recorder.clone()));
        play(&scope, &recorder).await
    })
}

fn run(seed: u64) -> u64 {
    on_a_paused_clock(async |scope, recorder| simulate(seed, scope, recorder).await)
}

#[test]
fn the_invariant_holds_through_moves_crashes_and_faults() {
    let fails = |seed: &u64| std::panic::catch_unwind(|| run(*seed)).is_err();
    let failed: Vec<u64> = seeds::or(0..600).filter(fails).take(5).collect();
    assert!(failed.is_empty(), "the first seeds that failed: {failed:?}");
}

#[test]
fn the_invariant_holds_on_parity_db() {
    for seed in seeds::or(0..25) {
        on_a_paused_clock(async |scope, recorder| simulate_on_parity(seed, scope, recorder).await);
    }
}

#[test]
fn a_seed_replays() {
    (0..20).for_each(|seed| assert_eq!(run(seed), run(seed), "seed {seed}"));
}

#[test]
fn built_roots_equal_alloys() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..300 {
        // Bytes from a tiny alphabet give extensions and inline nodes at every depth.
        let mut keys = |count: usize| -> Vec<B256> {
            let mut key =
                || B256::from([0; 32].map(|_: u8| if rng.random_bool(0.03) { 0x11 } else { 0x10 }));
            (0..count).map(|_| key()).collect()
        };
        let storage: BTreeMap<B256, u64> = keys(12).into_iter().zip(1..).collect();
        let account = Account { storage: storage.clone(), ..Account::default() };
        let accounts: BTreeMap<_, _> =
            keys(5).into_iter().map(|key| (key, account.clone())).collect();

        let storage_root =
            storage_root_unsorted(storage.into_iter().map(|(key, value)| (key, U256::from(value))));
        let leaf = TrieAccount::new(0, U256::ZERO, storage_root, KECCAK_EMPTY);
        assert_eq!(
            State::of(&accounts).root,
            state_root_unsorted(accounts.keys().map(|key| (*key, leaf)))
        );
    }
}
