//! The healer's memory does not grow with the number of holes.

use alloy_primitives::keccak256;
use reknit::heal::testing::{Account, State};
use reknit::heal::{Batch, NodeStore, ParityStore};
use reknit::store::DataDir;

use crate::common::{Site, wait_for};

const ACCOUNTS: usize = 1_000_000;

/// A site that holds all of `state` but `holes` of its leaves.
fn holding(state: &State, mut holes: usize) -> Site {
    let site = Site::new();
    let store = ParityStore::open(&DataDir::open(site.datadir()).unwrap()).unwrap();
    for items in state.items.chunks(20_000) {
        let mut batch = Batch::default();
        for (item, value) in items {
            if holes > 0 && state.below(item).nth(1).is_none() {
                holes -= 1;
            } else {
                batch.items.push((*item, value.clone()));
            }
        }
        store.commit(batch).unwrap();
    }
    store.close().unwrap();
    site
}

/// <https://github.com/chippr-robotics/fukuii/pull/1338>
#[test]
#[ignore = "takes a minute"]
fn a_million_holes_and_a_stalled_peer_cost_little_more_than_ten_thousand() {
    let account = |number: usize| (keccak256(number.to_be_bytes()), Account::default());
    let state = State::of(&(0..ACCOUNTS).map(account).collect());
    let (root, source) = (state.root.to_string(), holding(&state, 0));
    let peer = source.serve(&[]);
    let [few, many] = [10_000, ACCOUNTS].map(|holes| {
        let (site, mut peak) = (holding(&state, holes), 0);
        peer.signal("STOP");
        let node = site.serve(&["--root", &root, "--peer", &peer.address]);
        wait_for("the end of the walk", || {
            peak = peak.max(node.anonymous_bytes() >> 20);
            let heal = node.status()["heal"].take();
            (heal["holes"] == holes && heal["queued"] == 0).then_some(())
        });
        peer.signal("CONT");
        wait_for("the end of the heal", || (node.get("/ready").0 == 200).then_some(()));
        assert_eq!(node.status()["heal"]["counts"]["nodes_healed"], holes);
        peak
    });
    println!("peak anonymous memory: {few} MiB with 10,000 holes, {many} MiB with 1,000,000");
    assert!(many < few + 100, "{few} MiB, then {many} MiB");
}
