//! Faults that other clients' healers have had. Each test links its public report.

use std::sync::Arc;
use std::time::Duration;

use reknit_heal::testing::{FakePeer, Manner, State, holes};
use reknit_heal::{Error, Heal, Healer, Item, Keying, Kind, Nibbles, Outcome};
use tokio::time::{Instant, sleep};

use super::rig::{MINUTE, Rig, contract, deepest, key, plain_accounts};

/// <https://github.com/ethereum/go-ethereum/issues/23228>
#[actix_rt::test]
async fn late_replies_count_nothing_twice_and_totals_survive_a_restart() {
    let state = State::generated(1000, 1, 0);
    let mut rig = Rig::empty(&[&state], |_| {});
    let timeout = rig.config.request_timeout;
    rig.peers[0].script(move |_| Manner::After(timeout + Duration::from_millis(5)));
    rig.add_peer(FakePeer::new("slow", rig.remote.clone()))
        .script(move |_| Manner::After(timeout * 9 / 10));

    rig.healer.do_send(Heal::root(state.root));
    let before = rig.until(|status| status.healed_by_walk > 500).await.healed_by_walk;
    rig.kill().await;
    let counts = rig.heal(state.root).await.counts;
    assert!(counts.nodes_healed + counts.codes_healed <= state.items.len() as u64 - before);
    let status = rig.status().await;
    assert_eq!(status.healed_by_walk, state.items.len() as u64);
    assert_eq!((status.peers[0].supplied, status.peers[0].banned), (0, false));
}

/// <https://github.com/ethereum/go-ethereum/issues/26492>
#[actix_rt::test]
async fn progress_never_falls_and_tracks_the_true_share() {
    tokio::time::pause();
    let state = State::generated(100_000, 2, 0);
    for is_held in [true, false] {
        let mut rig = Rig::new(Keying::Hash, &[&state], |config| {
            (config.chunk_size, config.frontier_window) = (500, 1000)
        });
        if is_held {
            state.write_to(&rig.store);
        }
        let (mut last, mut samples, mut read_before_restart) = (0.0, 0, None);
        rig.healer.do_send(Heal::root(state.root));
        loop {
            tokio::time::timeout(MINUTE, rig.store.after_commits(1)).await.ok();
            let status = rig.status().await;
            let done =
                status.healed_by_walk + status.counts.nodes_read + read_before_restart.unwrap_or(0);
            let share = 100.0 * done as f64 / state.items.len() as f64;
            if status.percent == 100.0 {
                assert_eq!(holes(&*rig.store, state.root), []);
                break;
            }
            assert!(status.percent >= last, "{last} fell to {}", status.percent);
            assert!(
                (status.percent - share).abs() < 15.0,
                "{} for {share}, {is_held}",
                status.percent
            );
            (last, samples) = (status.percent, samples + 1);
            if share > 99.0 {
                rig.until(|status| !status.running).await;
                assert_eq!(rig.status().await.percent, 100.0);
                break;
            } else if share > 40.0 && read_before_restart.is_none() {
                read_before_restart = Some(status.counts.nodes_read);
                rig.kill().await;
                rig.healer.do_send(Heal::root(state.root));
                rig.until(|status| status.percent > 0.0).await;
            }
        }
        assert!(samples > 10, "{samples}");
    }
}

/// <https://github.com/ethereum/go-ethereum/issues/30229>
#[actix_rt::test]
async fn holes_below_a_stored_account_are_found() {
    let mut accounts = plain_accounts(200);
    accounts.extend([(key(1), contract(300, 1)), (key(2), contract(300, 2))]);
    let state = State::of(&accounts);
    let rig = Rig::holding(&[&state], |_| {});
    let storage_root = state
        .items
        .iter()
        .map(|(item, _)| *item)
        .find(|item| item.kind == Kind::Node && item.owner == Some(key(1)));
    let lost = [storage_root.unwrap(), deepest(&state, Some(key(2)))];
    assert_eq!(lost[0].path, Nibbles::new());
    lost.iter().for_each(|item| rig.store.tamper(item, None));

    rig.heal(state.root).await;
    assert_eq!(rig.peers[0].take_asked(), lost);
}

/// <https://github.com/ethereum/go-ethereum/pull/33790>
#[actix_rt::test]
async fn a_peer_that_timed_out_is_asked_again() {
    let state = State::generated(100, 4, 0);
    let rig = Rig::empty(&[&state], |_| {});
    let mut requests = 0;
    rig.peers[0].script(move |_| {
        requests += 1;
        if requests <= 3 { Manner::Silent } else { Manner::PROMPT }
    });
    assert!(rig.ask(Heal::root(state.root).give_up_after(MINUTE)).await.is_complete());
    assert_eq!(holes(&*rig.store, state.root), []);
}

/// <https://github.com/NethermindEth/nethermind/pull/7789>
#[actix_rt::test]
async fn storage_that_goes_a_b_a_ends_complete() {
    tokio::time::pause();
    let [a, b, a_again] = [(1, 50), (2, 50), (1, 51)].map(|(value, others)| {
        let mut accounts = plain_accounts(others);
        accounts.insert(key(0), contract(3000, value));
        State::of(&accounts)
    });
    for keying in [Keying::Hash, Keying::Path] {
        let rig = Rig::new(keying, &[&a, &b, &a_again], |config| config.frontier_window = 200);
        rig.healer.do_send(Heal::root(a.root));
        rig.until(|status| status.healed_by_walk > 2000).await;
        rig.healer.do_send(Heal::root(b.root));
        rig.until(|status| status.healed_by_walk > 2800).await;
        assert_ne!(holes(&*rig.store, a_again.root), []);
        rig.heal(a_again.root).await;
    }
}

/// <https://github.com/NethermindEth/nethermind/issues/11457>
#[actix_rt::test]
async fn done_is_never_recorded_for_the_wrong_pivot() {
    tokio::time::pause();
    let [first, second] = [0, 5].map(|changed| State::generated(200, 6, changed));
    for commits_before_kill in 0..6 {
        let mut rig = Rig::new(Keying::Hash, &[&first, &second], |_| {});
        first.write_to(&rig.store);
        rig.store.tamper(&deepest(&first, None), None);
        let (healer, roots) = (rig.healer.clone(), (first.root, second.root));
        rig.peers[0].script(move |request| {
            if request.root != roots.0 {
                return Manner::Silent;
            }
            let healer = healer.clone();
            actix_rt::spawn(async move {
                sleep(Duration::from_millis(1)).await;
                healer.do_send(Heal::root(roots.1));
            });
            Manner::PROMPT
        });
        rig.healer.do_send(Heal::root(first.root));
        rig.until(|status| status.holes == 1).await;
        tokio::time::timeout(MINUTE, rig.store.after_commits(commits_before_kill)).await.ok();
        rig.kill().await;

        let report = rig.ask(Heal::root(second.root).give_up_after(MINUTE)).await;
        assert_eq!(report.outcome, Outcome::RootUnavailable);
        rig.recover();
        rig.heal(second.root).await;
    }
}

/// <https://github.com/besu-eth/besu/issues/10861>
#[actix_rt::test]
async fn a_kill_after_any_commit_resumes_and_is_never_done_early() {
    tokio::time::pause();
    let state = State::generated(60, 7, 0);
    for commits in 1.. {
        let mut rig = Rig::new(Keying::Hash, &[&state], |_| {});
        // Code comes last, so one kill finds every node done and code outstanding.
        rig.peers[0].script(|request| {
            Manner::After(Duration::from_millis(if request.kind() == Kind::Code { 900 } else { 1 }))
        });
        rig.healer.do_send(Heal::root(state.root));
        let is_past_the_end =
            tokio::time::timeout(MINUTE, rig.store.after_commits(commits)).await.is_err();
        rig.kill().await;

        let was_whole = holes(&*rig.store, state.root).is_empty();
        rig.peers[0].script(|_| Manner::Empty);
        let report = rig.ask(Heal::root(state.root).give_up_after(Duration::from_secs(1))).await;
        assert_eq!(report.is_complete(), was_whole, "after {commits} commits");
        assert!(report.resumed || was_whole || commits == 1, "after {commits} commits");
        rig.recover();
        rig.heal(state.root).await;
        if is_past_the_end {
            return assert!(commits > 8);
        }
    }
}

/// <https://github.com/besu-eth/besu/pull/3773>
#[actix_rt::test]
async fn a_pivot_move_is_not_taken_for_the_end() {
    let [old, new] = [0, 5].map(|changed| State::generated(200, 8, changed));
    let rig = Rig::holding(&[&old, &new], |_| {});
    rig.store.tamper(&deepest(&old, None), None);
    let old_root = old.root;
    rig.peers[0].script(move |request| {
        Manner::After(Duration::from_secs(if request.root == old_root { 2 } else { 5 }))
    });

    let superseded = rig.healer.send(Heal::root(old.root));
    rig.until(|status| status.queued == 0 && status.holes == 1).await;
    let moved = rig.healer.send(Heal::root(new.root));
    sleep(Duration::from_secs(3)).await;
    assert_eq!(superseded.await.unwrap().unwrap().outcome, Outcome::Superseded);
    assert!(rig.status().await.running);
    assert!(moved.await.unwrap().unwrap().is_complete());
    assert_eq!(holes(&*rig.store, new.root), []);
}

/// <https://github.com/chippr-robotics/fukuii/pull/1338>. The process-level tests measure the
/// memory at a million holes.
#[actix_rt::test]
async fn a_walk_that_outruns_its_peer_keeps_the_holes_on_disk() {
    let state = State::of(&plain_accounts(20_000));
    let rig = Rig::holding(&[&state], |config| {
        (config.frontier_window, config.requests_per_peer) = (100, 64)
    });
    let leaves: Vec<Item> = state
        .items
        .iter()
        .map(|(item, _)| *item)
        .filter(|item| state.below(item).count() == 1)
        .collect();
    leaves.iter().for_each(|leaf| rig.store.tamper(leaf, None));
    rig.stall_after(0);

    rig.healer.do_send(Heal::root(state.root));
    rig.until(|status| status.holes == 20_000).await;
    assert!(rig.peers[0].take_asked().len() < 200);
    rig.recover();
    assert_eq!(rig.heal(state.root).await.counts.nodes_healed, 20_000);
}

/// <https://github.com/chippr-robotics/fukuii/pull/1318> and
/// <https://github.com/chippr-robotics/fukuii/pull/1335>
#[actix_rt::test]
async fn the_frontiers_size_says_nothing_about_the_walk() {
    let state = State::of(&plain_accounts(2000));
    let mut rig = Rig::holding(&[&state], |config| config.chunk_size = 10);
    let (early, late) = (state.items[1].0, deepest(&state, None));
    [early, late].iter().for_each(|item| rig.store.tamper(item, None));
    rig.stall_after(0);
    rig.healer.do_send(Heal::root(state.root));
    assert_eq!(rig.until(|status| status.holes > 0).await.holes, 1);

    rig.kill().await;
    rig.recover();
    let report = rig.heal(state.root).await;
    assert_eq!((report.resumed, report.counts.nodes_healed), (true, 2));

    rig.kill().await;
    rig.peers[0].take_asked();
    let reads = rig.store.reads();
    let report = rig.ask(Heal::root(state.root)).await;
    assert!(report.is_complete() && report.relied_on_record);
    assert_eq!((rig.store.reads(), rig.peers[0].take_asked()), (reads, vec![]));
}

/// <https://github.com/chippr-robotics/fukuii/pull/1325>
#[actix_rt::test]
async fn caps_a_second_healer_and_read_errors_cut_no_walk_short() {
    let state = State::generated(4500, 11, 0);
    assert!(state.count(Kind::Node) >= 10_000);
    let rig = Rig::holding(&[&state], |config| {
        (config.visited_cap, config.chunk_size, config.frontier_window) = (16, 16, 16)
    });
    let lost = state
        .items
        .iter()
        .map(|(item, _)| *item)
        .max_by_key(|item| (item.owner.is_some(), item.path.len()));
    rig.store.tamper(&lost.unwrap(), None);

    let second = Healer::start(&rig.scope, Arc::clone(&rig.store) as _, rig.config.clone());
    assert!(matches!(second, Err(Error::StoreInUse)));

    rig.store.fail_read_in(Some(5000));
    let error = rig.healer.send(Heal::root(state.root)).await.unwrap().unwrap_err();
    assert_eq!(error.to_string(), "the node store failed: injected I/O error");
    assert_eq!(rig.status().await.outcome, None);

    let report = rig.heal(state.root).await;
    assert_eq!(
        (report.resumed, report.relied_on_record, report.counts.nodes_healed),
        (true, false, 1)
    );
}

/// <https://github.com/chippr-robotics/fukuii/pull/1157>
#[actix_rt::test]
async fn giving_up_is_not_success() {
    let [pruned, served] = [0, 5].map(|changed| State::generated(500, 12, changed));
    let rig = Rig::empty(&[&served], |_| {});
    pruned.write_to(&rig.store);
    rig.store.tamper(&deepest(&pruned, None), None);

    let began = Instant::now();
    let report = rig.ask(Heal::root(pruned.root).give_up_after(MINUTE)).await;
    assert_eq!(
        (report.outcome, report.holes),
        (Outcome::RootUnavailable, vec![deepest(&pruned, None)])
    );
    assert_eq!(began.elapsed().as_secs(), 60);

    let report = rig.heal(served.root).await;
    assert!(report.resumed && report.counts.nodes_read < 200, "{report:?}");
}
