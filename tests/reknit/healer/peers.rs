//! What is asked of peers, and what they are blamed for.

use std::collections::HashSet;
use std::time::Duration;

use reknit_heal::testing::{FakePeer, Manner, MemoryStore, State};
use reknit_heal::{Heal, Healing, Keying, Kind, Outcome};

use super::rig::{MINUTE, Rig, contract, key, plain_accounts};

#[actix_rt::test]
async fn no_hash_is_fetched_twice_even_with_no_visited_set() {
    let state =
        State::of(&(0..300).map(|number| (key(number), contract(40, number % 3 + 1))).collect());
    let mut rig =
        Rig::empty(&[&state], |config| (config.visited_cap, config.frontier_window) = (1, 64));
    rig.add_peer(FakePeer::new("second", rig.remote.clone()));
    let counts = rig.heal(state.root).await.counts;

    let distinct: HashSet<_> = state.items.iter().map(|(item, _)| item.hash).collect();
    let asked = rig.peers.iter().map(|peer| peer.take_asked().len()).collect::<Vec<_>>();
    assert!(asked.iter().all(|asked| *asked > 0));
    assert_eq!((asked.iter().sum::<usize>(), counts.codes_healed), (distinct.len(), 3));
}

#[actix_rt::test]
async fn what_one_peer_lacks_is_asked_of_another() {
    let state = State::of(&plain_accounts(2000));
    let mut rig = Rig::empty(&[&state], |config| config.frontier_window = 100);
    let other = MemoryStore::new(Keying::Hash);
    state.write_to(&other);
    let leaves = state.items.iter().filter(|(item, _)| state.below(item).count() == 1);
    for (index, (leaf, _)) in leaves.enumerate() {
        [&rig.remote, &other][index % 2].tamper(leaf, None);
    }
    rig.add_peer(FakePeer::new("other", other));
    rig.heal(state.root).await;
}

#[actix_rt::test]
async fn holes_that_nobody_has_do_not_block_the_rest() {
    let state = State::of(&plain_accounts(1000));
    let rig = Rig::empty(&[&state], |config| config.frontier_window = 16);
    let leaves = state.items.iter().filter(|(item, _)| state.below(item).count() == 1);
    leaves.take(50).for_each(|(leaf, _)| rig.remote.tamper(leaf, None));

    let report = rig.ask(Heal::root(state.root).give_up_after(MINUTE)).await;
    assert_eq!((report.outcome, report.holes_left), (Outcome::RootUnavailable, 50));
    assert_eq!(report.counts.nodes_healed, state.count(Kind::Node) as u64 - 50);
}

#[actix_rt::test]
async fn only_unrequested_bytes_bring_a_ban() {
    let state = State::generated(3000, 1, 0);
    let mut rig = Rig::empty(&[&state], |_| {});
    for manner in [Manner::Lie, Manner::Empty, Manner::Silent, Manner::Down] {
        rig.add_peer(FakePeer::new(&format!("{manner:?}"), rig.remote.clone()))
            .script(move |_| manner);
    }
    rig.heal(state.root).await;
    let peers = rig.status().await.peers;
    assert_eq!(
        peers.iter().map(|peer| peer.banned).collect::<Vec<_>>(),
        [false, true, false, false, false]
    );
    assert!(peers[1..].iter().all(|peer| peer.trouble.is_some()));
}

#[actix_rt::test]
async fn requests_overlap_and_follow_the_peers_rate() {
    let state = State::of(&plain_accounts(20_000));
    let mut rig = Rig::empty(&[&state], |_| {});
    let (sizes, seen) = std::sync::mpsc::channel();
    rig.peers[0].script(|_| Manner::After(Duration::from_secs(3)));
    // At 20 items a second, about 66 fit in a third of the timeout.
    rig.add_peer(FakePeer::new("slow", rig.remote.clone())).script(move |request| {
        sizes.send((request.items.len(), tokio::time::Instant::now())).unwrap();
        Manner::After(Duration::from_millis(50) * request.items.len() as u32)
    });
    rig.heal(state.root).await;

    let seen: Vec<_> = seen.try_iter().collect();
    assert!(seen.windows(4).any(|four| four[0].1 == four[3].1), "{seen:?}");
    assert!(seen[seen.len() - 8..].iter().all(|(size, _)| *size <= 70), "{seen:?}");
}

#[actix_rt::test]
async fn a_source_that_fails_locally_is_not_asked_in_a_tight_loop() {
    let state = State::of(&plain_accounts(1000));
    let rig = Rig::empty(&[&state], |config| config.frontier_window = 4);
    rig.healer.do_send(Heal::root(state.root).give_up_after(MINUTE));
    rig.until(|status| status.holes > 20).await;
    rig.peers[0].script(|_| Manner::FailLocally);
    rig.peers[0].take_asked();
    rig.until(|status| !status.running).await;
    assert!(rig.peers[0].take_asked().len() < 1000);
}

#[actix_rt::test]
async fn a_peer_that_leaves_gives_its_requests_to_the_next_at_once() {
    let state = State::of(&plain_accounts(200));
    let rig = Rig::empty(&[&state], |config| config.request_timeout = 60 * MINUTE);
    let healing = Healing::from(rig.healer.clone());
    rig.stall_after(1);
    rig.healer.do_send(Heal::root(state.root));
    rig.until(|status| status.holes > 1).await;

    let began = tokio::time::Instant::now();
    healing.remove_source("first");
    healing.add_source(FakePeer::new("second", rig.remote.clone()));
    assert!(healing.heal(Heal::root(state.root)).await.unwrap().is_complete());
    assert!(began.elapsed() < Duration::from_secs(1));
    let peers = healing.status().await.unwrap().peers;
    assert_eq!(peers.iter().map(|peer| &peer.name).collect::<Vec<_>>(), ["second"]);
}
