//! What a pivot move costs, and what it must not lose.

use std::collections::HashSet;

use reknit_heal::testing::{Manner, State};
use reknit_heal::{Heal, Keying, Kind, Outcome};

use super::rig::{MINUTE, Rig, contract, deepest, key, plain_accounts};

#[actix_rt::test]
async fn a_move_costs_the_difference_after_and_during_a_walk() {
    tokio::time::pause();
    let [old, new] = [0, 5].map(|changed| {
        let mut accounts = plain_accounts(20_000);
        accounts.insert(key(0), contract(5000, 1));
        (1..=changed).for_each(|number| accounts.entry(key(number)).or_default().balance += 1);
        accounts.entry(key(0)).or_default().storage.insert(key(7), 1 + changed);
        State::of(&accounts)
    });
    let known: HashSet<_> = old.items.iter().map(|(item, _)| item.hash).collect();
    let difference =
        new.items.iter().filter(|(item, _)| !known.contains(&item.hash)).count() as u64;
    let total = old.count(Kind::Node) as u64;
    for (keying, move_at) in
        [Keying::Hash, Keying::Path].into_iter().flat_map(|k| [(k, total / 2), (k, total)])
    {
        let rig = Rig::new(keying, &[&old, &new], |config| config.chunk_size = 500);
        old.write_to(&rig.store);
        rig.healer.do_send(Heal::root(old.root));
        rig.until(|status| status.counts.nodes_read >= move_at).await;
        rig.heal(new.root).await;

        let counts = rig.status().await.counts;
        assert_eq!(
            (counts.nodes_healed, rig.peers[0].take_asked().len() as u64),
            (difference, difference)
        );
        assert!(
            counts.nodes_read < total + total / 50,
            "{keying:?} at {move_at}: {counts:?} of {total}"
        );
    }
}

#[actix_rt::test]
async fn a_move_keeps_what_the_readers_were_reading() {
    tokio::time::pause();
    let mut accounts = plain_accounts(10_000);
    let old = State::of(&accounts);
    accounts.insert(key(0), contract(0, 1));
    let (new, total) = (State::of(&accounts), old.items.len() as u64);
    for turns in 0..8 {
        let rig = Rig::new(Keying::Hash, &[&new], |config| config.readers = 16);
        old.write_to(&rig.store);
        rig.healer.do_send(Heal::root(old.root));
        rig.until(|status| status.counts.nodes_read > total / 4).await;
        // The move arrives at each point of a reader's round in turn.
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
        assert!(rig.ask(Heal::root(new.root)).await.is_complete());
        let reads = rig.store.reads();
        assert!(reads < total + 100, "after {turns} turns: {reads} reads of {total}");
    }
}

#[actix_rt::test]
async fn a_hole_in_a_shared_trie_survives_a_change_of_either_owner() {
    tokio::time::pause();
    let mut accounts = plain_accounts(100);
    accounts.extend([(key(1), contract(200, 1)), (key(2), contract(200, 1))]);
    let old = State::of(&accounts);
    for (changed, kept) in [(1, 2), (2, 1)] {
        accounts.extend([(key(changed), contract(200, 2)), (key(kept), contract(200, 1))]);
        let new = State::of(&accounts);
        let rig = Rig::new(Keying::Hash, &[&new], |_| {});
        old.write_to(&rig.store);
        rig.store.tamper(&deepest(&old, Some(key(1))), None);
        let stuck = rig.ask(Heal::root(old.root).give_up_after(MINUTE)).await;
        assert_eq!((stuck.outcome, stuck.holes_left), (Outcome::RootUnavailable, 1));
        rig.heal(new.root).await;
    }
}

#[actix_rt::test]
async fn a_contract_that_a_new_account_pushes_deeper_is_not_walked_again() {
    let mut accounts = plain_accounts(50);
    accounts.insert(key(0), contract(2000, 1));
    let old = State::of(&accounts);
    let mut neighbour = key(0);
    neighbour[20] ^= 1;
    accounts.insert(neighbour, Default::default());
    let new = State::of(&accounts);

    let rig = Rig::holding(&[&old, &new], |_| {});
    rig.heal(old.root).await;
    let report = rig.heal(new.root).await;
    assert!(report.relied_on_record && report.counts.nodes_read < 40, "{report:?}");
}

#[actix_rt::test]
async fn moves_in_quick_succession_and_a_mistyped_root_cost_no_walk() {
    let states = [0, 3, 6].map(|changed| State::generated(5000, 1, changed));
    let rig = Rig::holding(&states.each_ref(), |_| {});
    rig.heal(states[0].root).await;
    assert_eq!(
        rig.ask(Heal::root(key(1)).give_up_after(MINUTE)).await.outcome,
        Outcome::RootUnavailable
    );
    assert_eq!(rig.ask(Heal::verify(key(2))).await.outcome, Outcome::Incomplete);
    rig.stall_after(1);
    rig.healer.do_send(Heal::root(states[1].root));
    rig.until(|status| status.healed_by_walk == 1).await;

    rig.recover();
    assert!(rig.heal(states[2].root).await.counts.nodes_read < 200);
}

#[actix_rt::test]
async fn a_long_move_shows_its_progress() {
    let [old, new] = [0, 2000].map(|changed| State::generated(4000, 2, changed));
    let rig = Rig::holding(&[&old, &new], |config| config.frontier_window = 100);
    rig.heal(old.root).await;
    rig.peers[0].script(|_| Manner::After(MINUTE / 60));
    rig.healer.do_send(Heal::root(new.root));
    let status = rig.until(|status| status.healed_by_walk > 2000).await;
    assert!(status.percent > 20.0 && status.seconds_left.is_some(), "{status:?}");
}

#[actix_rt::test]
async fn a_move_neither_reads_nor_rewrites_a_long_queue() {
    tokio::time::pause();
    let mut accounts = plain_accounts(20_000);
    let old = State::of(&accounts);
    accounts.insert(key(0), contract(3, 1));
    let new = State::of(&accounts);
    for keying in [Keying::Hash, Keying::Path] {
        let [still, moved] = [old.root, new.root].map(async |target| {
            let rig = Rig::new(keying, &[&new], |config| config.chunk_size = 100);
            old.write_to(&rig.store);
            rig.healer.do_send(Heal::root(old.root));
            rig.until(|status| status.queued > 12_000).await;
            rig.heal(target).await;
            rig.store.queue_bytes()
        });
        let (still, moved) = (still.await, moved.await);
        assert!(moved < still + still / 5, "{keying:?}: {moved} bytes against {still}");
    }
}
