//! What the stored books are trusted for.

use reknit_heal::testing::State;
use reknit_heal::{Error, Heal, Item, Keying, Kind, NodeStore, Outcome, ReportFault, Table};

use super::rig::{MINUTE, Rig, contract, deepest, key, plain_accounts};

#[actix_rt::test]
async fn any_lost_or_damaged_record_brings_a_full_walk() {
    tokio::time::pause();
    let state = State::generated(400, 1, 0);
    for table in [Table::Meta, Table::Queue, Table::Frontier] {
        for is_lost in [true, false] {
            let mut rig = Rig::new(Keying::Hash, &[&state], |config| config.chunk_size = 8);
            state.write_to(&rig.store);
            rig.store.tamper(&state.items[1].0, None);
            rig.stall_after(0);
            rig.healer.do_send(Heal::root(state.root));
            rig.until(|status| status.counts.nodes_read > 300).await;
            rig.kill().await;

            let (key, mut value) = rig.store.records(table, &[], 1).unwrap().remove(0);
            value[3] ^= 1;
            rig.store.tamper_record(table, key, (!is_lost).then_some(value));
            rig.recover();
            let report = rig.heal(state.root).await;
            assert_eq!(
                (report.resumed, report.counts.nodes_read),
                (false, state.count(Kind::Node) as u64 - 1)
            );
        }
    }
}

#[actix_rt::test]
async fn a_record_lost_in_mid_run_is_noticed() {
    let state = State::of(&plain_accounts(3000));
    let rig = Rig::empty(&[&state], |config| config.frontier_window = 16);
    let healing = rig.healer.send(Heal::root(state.root));
    rig.until(|status| status.holes > 64).await;
    let (last, _) = rig.store.records(Table::Frontier, &[], usize::MAX).unwrap().pop().unwrap();
    rig.store.tamper_record(Table::Frontier, last, None);

    assert_eq!(healing.await.unwrap().unwrap().counts.nodes_healed, state.count(Kind::Node) as u64);
    assert_eq!(rig.recorder.count("blocking", "open walk"), 2);
}

#[actix_rt::test]
async fn with_persistence_off_nothing_stale_is_trusted_then_or_later() {
    let state = State::generated(300, 2, 0);
    let mut rig = Rig::holding(&[&state], |_| {});
    rig.heal(state.root).await;
    for persist in [false, false, true] {
        rig.config.persist = persist;
        rig.kill().await;
        rig.store.tamper(&deepest(&state, None), None);
        assert_eq!(rig.heal(state.root).await.counts.nodes_healed, 1);
    }
}

#[actix_rt::test]
async fn a_fault_withdraws_every_roots_record() {
    let [old, new] = [0, 2].map(|changed| State::generated(300, 3, changed));
    let rig = Rig::holding(&[&old, &new], |_| {});
    rig.heal(old.root).await;
    rig.heal(new.root).await;
    let shared =
        old.items.iter().find(|item| item.0.path.len() > 1 && new.items.contains(item)).unwrap().0;
    rig.store.tamper(&shared, Some(b"rot".into()));
    assert!(rig.ask(Heal::root(old.root)).await.relied_on_record);

    let verified = rig.ask(Heal::verify(new.root)).await;
    assert_eq!(
        (verified.outcome, verified.counts.corrupt, verified.holes),
        (Outcome::Incomplete, 1, vec![shared])
    );
    let healed = rig.heal(old.root).await;
    assert_eq!((healed.relied_on_record, healed.counts.nodes_healed), (false, 1));
}

#[actix_rt::test]
async fn a_heal_that_meets_damage_in_the_root_it_relies_on_walks_everything() {
    let [old, new] = [0, 2].map(|changed| State::generated(300, 4, changed));
    let rig = Rig::holding(&[&old, &new], |_| {});
    rig.heal(old.root).await;
    [Item::root(old.root), deepest(&new, None)]
        .iter()
        .for_each(|item| rig.store.tamper(item, None));
    assert!(!rig.heal(new.root).await.relied_on_record);
}

#[actix_rt::test]
async fn a_reported_fault_is_healed_without_being_asked() {
    let state = State::generated(300, 5, 0);
    let rig = Rig::holding(&[&state], |_| {});
    rig.heal(state.root).await;
    rig.store.tamper(&deepest(&state, None), Some(b"rot".into()));
    rig.healer.do_send(ReportFault::default());
    assert_eq!(rig.status().await.outcome, None);
    assert_eq!(rig.until(|status| status.outcome.is_some()).await.counts.nodes_healed, 1);
}

#[actix_rt::test]
async fn a_rescan_resumes_only_if_it_was_interrupted() {
    let state = State::generated(300, 6, 0);
    let mut rig = Rig::holding(&[&state], |_| {});
    rig.store.tamper(&deepest(&state, None), None);
    rig.stall_after(0);
    rig.healer.do_send(Heal::rescan(state.root));
    rig.until(|status| status.holes == 1).await;
    rig.kill().await;
    for expected in [true, false] {
        assert_eq!(rig.ask(Heal::rescan(state.root).give_up_after(MINUTE)).await.resumed, expected);
    }
}

#[actix_rt::test]
async fn healing_below_one_place_claims_nothing_about_the_rest() {
    let state = State::of(&plain_accounts(500));
    let rig = Rig::empty(&[&state], |_| {});
    let top = state.items[1].0;
    let report = rig.ask(Heal::below(state.root, top)).await;
    assert_eq!(
        (report.outcome, report.counts.nodes_healed),
        (Outcome::PartComplete, state.below(&top).count() as u64)
    );
    assert!(!rig.heal(state.root).await.relied_on_record);
}

#[actix_rt::test]
async fn a_hash_that_is_no_state_root_is_an_error() {
    let state = State::of(&[(key(0), contract(1, 1))].into());
    let rig = Rig::holding(&[&state], |_| {});
    let storage_root = deepest(&state, Some(key(0))).hash;
    let result = rig.healer.send(Heal::root(storage_root)).await.unwrap();
    assert!(matches!(result, Err(Error::Malformed { reason: "its value is not an account", .. })));
}

#[actix_rt::test]
async fn a_fault_behind_a_walk_keeps_it_from_being_called_complete() {
    tokio::time::pause();
    let state = State::of(&plain_accounts(2000));
    for found_by in [
        "the host",
        "the host, while idle",
        "the host, as the disk fails",
        "a verification that is killed",
    ] {
        let mut rig = Rig::new(Keying::Hash, &[&state], |config| config.chunk_size = 10);
        state.write_to(&rig.store);
        rig.store.tamper(&deepest(&state, None), None);
        rig.stall_after(0);
        rig.healer.do_send(Heal::root(state.root));
        rig.until(|status| status.holes == 1 && status.queued == 0).await;
        rig.store.tamper(&state.items[1].0, Some(b"rot".into()));

        if found_by != "the host" {
            rig.kill().await;
        }
        if found_by.starts_with("the host") {
            rig.store.fail_commit_in(found_by.ends_with("fails").then_some(0));
            rig.healer.do_send(ReportFault::default());
        } else {
            rig.healer.do_send(Heal::verify(state.root));
            assert!(rig.until(|status| status.counts.corrupt == 1).await.running);
            rig.kill().await;
        }
        rig.recover();
        rig.heal(state.root).await;
    }
}

#[actix_rt::test]
async fn a_mistyped_root_or_a_damaged_checkpoint_is_no_unfinished_heal() {
    let state = State::generated(50, 7, 0);
    let rig = Rig::holding(&[&state], |_| {});
    rig.heal(state.root).await;
    rig.ask(Heal::root(key(1)).give_up_after(MINUTE)).await;
    assert_eq!(reknit_heal::unfinished_root(&*rig.store).unwrap(), None);
    rig.store.tamper_record(Table::Meta, b"checkpoint".into(), Some(b"rot".into()));
    assert_eq!(reknit_heal::unfinished_root(&*rig.store).unwrap(), None);
}

#[actix_rt::test]
async fn a_request_that_does_no_walking_leaves_another_roots_unfinished_walk() {
    tokio::time::pause();
    let whole = State::of(&plain_accounts(20));
    let unfinished = State::generated(1000, 8, 0);
    let empty = State::of(&Default::default());
    for keying in [Keying::Hash, Keying::Path] {
        for request in [
            Heal::root(whole.root),
            Heal::rescan(key(1)),
            Heal::verify(key(1)),
            Heal::root(empty.root),
            Heal::rescan(empty.root),
            Heal::verify(empty.root),
        ] {
            let mut rig = Rig::new(keying, &[&whole, &unfinished], |_| {});
            rig.heal(whole.root).await;
            rig.stall_after(2);
            rig.ask(Heal::root(unfinished.root).give_up_after(MINUTE)).await;
            rig.ask(request.clone().give_up_after(MINUTE)).await;
            rig.kill().await;

            let stored = reknit_heal::unfinished_root(&*rig.store).unwrap();
            assert_eq!(stored, Some(unfinished.root), "{keying:?} {request:?}");
            rig.recover();
            assert!(rig.heal(unfinished.root).await.resumed, "{keying:?} {request:?}");
        }
    }
}
