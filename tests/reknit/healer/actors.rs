//! The gate, and panics in each actor.

use reknit_heal::testing::{Manner, State};
use reknit_heal::{Abandon, Cancel, Error, Heal, Healing, Keying, Kind, NodeStore, Outcome, Table};

use super::rig::{MINUTE, Rig, deepest};

#[actix_rt::test]
async fn two_requests_make_one_walk() {
    let state = State::generated(500, 1, 0);
    let rig = Rig::holding(&[&state], |_| {});
    let (first, second) =
        futures::join!(rig.ask(Heal::rescan(state.root)), rig.ask(Heal::root(state.root)));
    assert_eq!(first, second);
    assert_eq!(first.counts.nodes_read, state.count(Kind::Node) as u64);
    assert_eq!(rig.store.reads(), state.items.len() as u64);
    assert_eq!(rig.recorder.count("blocking", "open walk"), 1);
}

#[actix_rt::test]
async fn a_panic_anywhere_loses_no_work_and_leaves_the_gate_open() {
    tokio::time::pause();
    let state = State::generated(300, 2, 0);
    for (actor, message) in [
        ("LevelReader", "ReadChunk"),
        ("blocking", "scan chunk"),
        ("PeerFetcher", "Fetch"),
        ("blocking", "match reply"),
        ("Healer", "Scanned"),
        ("Healer", "Fetched"),
        ("blocking", "step walk"),
        ("blocking", "close walk"),
    ] {
        let rig = Rig::new(Keying::Hash, &[&state], |_| {});
        state.write_to(&rig.store);
        rig.store.tamper(&deepest(&state, None), None);
        (0..2).for_each(|_| rig.recorder.panic_on(actor, message));

        rig.heal(state.root).await;
        assert!(rig.recorder.count(actor, message) > 2, "{actor} {message}");
        assert_eq!(rig.status().await.peers[0].trouble, None, "a local fault costs a peer nothing");
        assert!(rig.ask(Heal::verify(state.root)).await.is_complete());
    }
}

#[actix_rt::test]
async fn a_call_fails_as_stopped_only_once_the_healer_has_used_up_its_restarts() {
    let state = State::generated(50, 9, 0);
    let rig = Rig::empty(&[&state], |_| {});
    let healing = Healing::from(rig.healer.clone());
    for message in ["Heal", "GetStatus", "Abandon", "Subscribe"] {
        rig.recorder.panic_on("Healer", message);
    }
    assert!(healing.heal(Heal::root(state.root)).await.unwrap().is_complete());
    assert_eq!(healing.status().await.unwrap().outcome, Some(Outcome::Complete));
    healing.abandon().await.unwrap();
    healing.subscribe().await.unwrap();
    assert_eq!(rig.scope.census().restarts["Healer"], 4);

    (0..7).for_each(|_| rig.recorder.panic_on("Healer", "GetStatus"));
    assert!(matches!(healing.status().await, Err(Error::Stopped(_))));
    assert_eq!(rig.scope.census().restarts["Healer"], 10);
}

#[actix_rt::test]
async fn a_source_that_panics_restarts_its_fetcher() {
    let state = State::generated(100, 3, 0);
    let rig = Rig::empty(&[&state], |_| {});
    let mut manners = [Manner::PROMPT, Manner::Panic].into_iter();
    rig.peers[0].script(move |_| manners.next().unwrap_or(Manner::PROMPT));
    rig.heal(state.root).await;
    assert_eq!(rig.scope.census().restarts["PeerFetcher"], 1);
}

#[actix_rt::test]
async fn a_chunk_that_kills_every_reader_fails_the_run_and_not_the_next() {
    let state = State::generated(100, 4, 0);
    let rig = Rig::holding(&[&state], |_| {});
    (0..5).for_each(|_| rig.recorder.panic_on("LevelReader", "ReadChunk"));
    assert!(matches!(
        rig.healer.send(Heal::root(state.root)).await.unwrap(),
        Err(Error::Stopped(_))
    ));
    rig.heal(state.root).await;
}

#[actix_rt::test]
async fn cancelling_keeps_the_frontier_and_abandoning_clears_it() {
    let state = State::generated(300, 5, 0);
    let rig = Rig::empty(&[&state], |_| {});
    let has_frontier = || !rig.store.records(Table::Frontier, &[], 1).unwrap().is_empty();
    rig.stall_after(2);

    let cancelled = rig.healer.send(Heal::root(state.root));
    rig.until(|status| status.healed_by_walk > 1).await;
    rig.healer.do_send(Cancel);
    assert_eq!(cancelled.await.unwrap().unwrap().outcome, Outcome::Cancelled);
    assert!(has_frontier());

    let abandoned = rig.healer.send(Heal::root(state.root));
    rig.until(|status| status.holes > 0).await;
    rig.healer.send(Abandon).await.unwrap().unwrap();
    assert_eq!(abandoned.await.unwrap().unwrap().outcome, Outcome::Abandoned);
    assert!(!has_frontier());

    rig.recover();
    assert!(!rig.heal(state.root).await.resumed);
}

#[actix_rt::test]
async fn a_walk_is_one_flow_from_its_request_to_its_result() {
    let state = State::generated(50, 6, 0);
    let rig = Rig::empty(&[&state], |_| {});
    rig.heal(state.root).await;
    let deliveries = rig.recorder.deliveries();
    let request = deliveries.iter().position(|delivery| delivery.message == "Heal").unwrap();
    let walk = &deliveries[request + 1..];
    assert_eq!((walk[0].message, walk[0].cause), ("open walk", deliveries[request].id));
    assert!(walk.iter().all(|delivery| delivery.flow == walk[0].flow), "{walk:?}");
    assert!(walk.iter().any(|delivery| delivery.message == "close walk"));
}

#[actix_rt::test]
async fn each_request_that_shares_a_walk_keeps_its_own_patience() {
    tokio::time::pause();
    let state = State::generated(50, 7, 0);
    for minutes in [[1, 5], [5, 1]] {
        let rig = Rig::new(Keying::Hash, &[&state], |_| {});
        rig.stall_after(0);
        let began = tokio::time::Instant::now();
        let wait = async |minutes: u32| {
            let report = rig.ask(Heal::root(state.root).give_up_after(minutes * MINUTE)).await;
            assert_eq!((report.outcome, report.holes.len()), (Outcome::RootUnavailable, 1));
            began.elapsed().as_secs() as u32 / 60
        };
        let waited = futures::join!(wait(minutes[0]), wait(minutes[1]));
        assert_eq!([waited.0, waited.1], minutes);
    }
}

#[actix_rt::test]
async fn a_request_with_no_limit_outlasts_the_one_that_it_joined() {
    let state = State::generated(50, 8, 0);
    let rig = Rig::empty(&[&state], |_| {});
    rig.stall_after(0);
    let impatient = rig.healer.send(Heal::root(state.root).give_up_after(MINUTE));
    let patient = rig.healer.send(Heal::root(state.root));
    assert_eq!(impatient.await.unwrap().unwrap().outcome, Outcome::RootUnavailable);
    rig.recover();
    assert!(patient.await.unwrap().unwrap().is_complete());
}
