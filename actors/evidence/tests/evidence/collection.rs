//! Arming, bounds and outcomes.

use std::collections::BTreeSet;

use reknit_evidence::testing::{Script, samples};
use reknit_evidence::{Event, Outcome, Reason, Tick, WINDOW};

use crate::rig::*;

fn honest() -> Script {
    Script::Serve(vec![samples::batch(1)])
}

#[actix_rt::test]
async fn only_becoming_active_arms_a_collection() {
    let mut rig = Rig::new().await;
    rig.peers(0..2, honest());
    wait(60).await;
    assert!(rig.events.is_empty() && !rig.status().await.collecting());
    assert_eq!(rig.collect().await.report.reason, Reason::NonEmptyCompletion);

    // Neither ticks, nor a failed check followed by a good one, arm it again.
    rig.host.answers().active = None;
    wait(10).await;
    assert!(rig.status().await.collector.check_error.is_some());
    rig.set_active(true);
    wait(600).await;
    assert!(rig.events.is_empty() && !rig.status().await.collecting());

    rig.set_active(false);
    wait(2).await;
    assert_eq!(rig.collect().await.report.counts.requests, 2);
    rig.restart().await;
    assert_eq!(rig.event().await, Event::Armed, "a first check that finds the node active");
}

#[actix_rt::test]
async fn the_node_is_collecting_from_its_start_until_the_collection_ends() {
    let mut rig = Rig::new().await;
    rig.host.answers().active = None;
    rig.restart().await;
    wait(5).await;
    assert!(rig.status().await.collecting(), "no check has answered");
    rig.set_active(true);
    wait(5).await;
    assert!(rig.status().await.collecting(), "armed, with no peers");
    rig.setup.collect = false;
    rig.restart().await;
    wait(5).await;
    assert!(!rig.status().await.collecting() && rig.events.is_empty());
}

#[actix_rt::test]
async fn a_host_can_drive_the_tick() {
    let rig = Rig::with(|setup| setup.own_tick = false).await;
    rig.peers(0..1, Script::Busy);
    rig.set_active(true);
    for requests in 0..3 {
        wait(600).await;
        assert_eq!(rig.status().await.collector.total.requests, requests);
        rig.evidence.collector().do_send(Tick::default());
    }
}

#[actix_rt::test]
async fn leaving_cancels_and_coming_back_starts_afresh() {
    let mut rig = Rig::new().await;
    rig.peers(0..3, Script::Endless);
    rig.set_active(true);
    rig.next_group().await;
    rig.host.answers().active = None;
    wait(100).await;
    assert_eq!(rig.alive("PeerAttempt"), 3, "a failed check changes nothing");
    rig.set_active(false);
    let report = rig.follow().await.report;
    assert_eq!((report.reason, report.counts.failed), (Reason::Cancelled, 3));
    assert_eq!(rig.alive("PeerAttempt"), 0);
    rig.peers(0..3, Script::Busy);
    assert_eq!(rig.collect().await.report.counts.requests, 50);
}

#[actix_rt::test]
async fn five_full_groups_wait_between_37_and_75_seconds() {
    let mut rig = Rig::new().await;
    rig.peers(0..25, Script::Busy);
    for seed in 0..8 {
        rig.setup.seed = Some(seed);
        rig.restart().await;
        let Run { report, groups, .. } = rig.collect().await;
        assert_eq!((report.reason, report.counts.failed), (Reason::RequestsExhausted, 50));
        let sizes: Vec<_> = groups.iter().map(|(_, peers)| peers.len()).collect();
        assert_eq!(sizes, [10, 10, 5, 10, 10, 5], "a short group is not topped up");
        for (pair, full) in groups.windows(2).zip([5, 10, 20, 40, 60]) {
            let gap = pair[1].0 - pair[0].0;
            assert!((secs(full) / 2..secs(full + 2)).contains(&gap), "seed {seed}: {gap:?}");
        }
    }
    rig.peers(25..50, Script::Busy);
    rig.restart().await;
    let Run { groups, took, .. } = rig.collect().await;
    let asked: BTreeSet<_> = groups.iter().flat_map(|(_, peers)| peers).collect();
    assert_eq!((groups.len(), asked.len()), (5, 50));
    assert!(!asked.contains(&id(NODE)));
    // Each wait ends at the next tick.
    assert!((secs(75) / 2..secs(75 + 5)).contains(&took), "{took:?}");
}

#[actix_rt::test]
async fn the_last_group_takes_only_the_attempts_that_are_left() {
    let mut rig = Rig::with(|setup| setup.config.ask_peers = 40).await;
    rig.peers(0..90, Script::Busy);
    let groups = rig.collect().await.groups;
    assert_eq!(groups.iter().map(|(_, peers)| peers.len()).collect::<Vec<_>>(), [40, 10]);
}

#[actix_rt::test]
async fn a_new_peer_is_asked_before_reuse_goes_on() {
    let mut rig = Rig::with(|setup| setup.config.ask_peers = 2).await;
    rig.peers(0..4, Script::Busy);
    rig.set_active(true);
    rig.next_group().await;
    rig.next_group().await;
    let reused = rig.next_group().await;
    rig.peers(4..5, Script::Busy);
    assert_eq!(rig.next_group().await, [id(4)]);
    let cycle: BTreeSet<_> = rig.next_group().await.into_iter().chain(reused).collect();
    assert_eq!(cycle, (0..4).map(id).collect());
}

#[actix_rt::test]
async fn with_no_peers_the_window_runs_out_and_no_attempt_is_used() {
    let mut rig = Rig::new().await;
    let Run { report, took, .. } = rig.collect().await;
    assert_eq!(
        (report.reason, report.outcome),
        (Reason::WindowExhausted, Outcome::NoCompletedSnapshot)
    );
    assert_eq!(report.counts.requests, 0);
    assert!((WINDOW..WINDOW + secs(3)).contains(&took), "{took:?}");
    rig.peers(0..1, honest());
    wait(600).await;
    assert!(rig.events.is_empty(), "a peer that appears later arms nothing");
}

#[actix_rt::test]
async fn an_attempt_has_thirty_minutes_and_the_last_is_cut_to_the_window() {
    let mut rig = Rig::new().await;
    rig.peers(0..1, Script::Endless);
    let Run { report, took, groups, attempts } = rig.collect().await;
    assert_eq!((report.reason, report.counts.failed), (Reason::WindowExhausted, 4));
    assert!((secs(1802)..secs(1807)).contains(&(groups[1].0 - groups[0].0)));
    assert!((WINDOW..WINDOW + secs(2)).contains(&took), "{took:?}");
    assert!(attempts.iter().all(|(.., error)| error.contains("deadline")));
}

#[actix_rt::test]
async fn a_collector_that_panics_widens_no_bound() {
    let mut rig = Rig::new().await;
    rig.peers(0..10, Script::Raw(Vec::new()));
    rig.set_active(true);
    for message in ["Tick", "AttemptEnded", "Tick"] {
        rig.next_group().await;
        rig.recorder.panic_on("Collector", message);
    }
    let window_left = rig.status().await.collector.collection.unwrap().window_left;
    assert!(window_left < WINDOW - secs(45), "{window_left:?}");
    let run = rig.follow().await;
    assert_eq!((run.groups.len(), run.report.counts.failed), (2, 50));
    assert_eq!(rig.scope.census().restarts["Collector"], 3);
    assert_eq!(rig.recorder.count("PeerAttempt", "Transfer"), 50);
}

#[actix_rt::test]
async fn a_completed_snapshot_ends_the_rounds_but_not_the_rest_of_its_group() {
    let mut rig = Rig::new().await;
    rig.peers(0..1, honest());
    rig.peers(1..2, Script::Raw(Vec::new()));
    let Run { report, took, groups, .. } = rig.collect().await;
    assert_eq!((groups.len(), report.outcome), (1, Outcome::NonEmptySnapshotCompleted));
    assert_eq!((report.counts.completed_non_empty, report.counts.failed), (1, 1));
    assert!(took >= secs(40));
}

#[actix_rt::test]
async fn outcomes_have_bifrosts_names() {
    let mut rig = Rig::new().await;
    let empty = || Script::Serve(Vec::new());
    let partial = || Script::DieAfter(vec![samples::batch(1)]);
    let rejected_only = Script::Serve(vec![samples::forged_batch(2), Vec::new()]);
    for (first, second, outcome, counts) in [
        (empty(), rejected_only, "empty_snapshots_only", [50, 0, 0]),
        (empty(), partial(), "empty_snapshots_with_failures", [25, 25, 25]),
        (partial(), partial(), "partial_transfers_only", [0, 50, 50]),
        (partial(), Script::Busy, "no_completed_snapshot", [0, 50, 25]),
    ] {
        rig.peers(0..5, first);
        rig.peers(5..10, second);
        rig.restart().await;
        let report = rig.collect().await.report;
        let seen = [report.counts.completed_empty, report.counts.failed, report.counts.partial];
        assert_eq!((report.outcome.to_string().as_str(), seen), (outcome, counts));
        assert_eq!(report.reason.to_string(), "requests_exhausted");
    }
}

#[actix_rt::test]
async fn shutdown_joins_the_workers_and_then_reports() {
    let mut rig = Rig::with(|setup| setup.config.host_timeout = secs(3600)).await;
    rig.host.answers().admission_delay = secs(600);
    rig.peers(0..3, honest());
    rig.set_active(true);
    wait(5).await;
    assert_eq!(rig.alive("ImportWorker"), 3);
    rig.scope.shutdown().await;
    assert!(rig.datadir.lock("evidence").is_ok(), "the handle keeps nothing open");
    let Run { report, took, .. } = rig.follow().await;
    assert_eq!((report.reason, report.counts.failed, took), (Reason::Shutdown, 3, secs(0)));
    assert_eq!((rig.alive("ImportWorker"), rig.evidence.status().await), (0, None));
}

#[actix_rt::test]
async fn an_activation_is_one_flow() {
    let mut rig = Rig::new().await;
    rig.peers(0..10, Script::Serve(vec![samples::forged_batch(1)]));
    rig.collect().await;
    let deliveries = rig.recorder.deliveries().into_iter();
    let of_transfers = deliveries.filter(|one| ["Transfer", "ImportBatch"].contains(&one.message));
    let flows: Vec<_> = of_transfers.map(|delivery| delivery.flow).collect();
    assert_eq!(flows, [flows[0]; 100]);
}
