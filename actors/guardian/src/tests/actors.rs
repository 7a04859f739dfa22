//! The actors on a paused clock.

use std::path::Path;
use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt, FutureExt, StreamExt};
use reknit_net::memory::Hub;
use reknit_net::{Multiaddr, PeerAddr};
use reknit_supervise::Scope;
use tokio::time::sleep;

use super::{paused, secs, seeds};
use crate::testing::cluster::{Cluster, founded, key, peer, signed};
use crate::wire::PROTOCOL;
use crate::*;

async fn trio(scope: &Scope, dir: &Path) -> Cluster {
    let founding = founded(3, super::serial());
    let mut cluster = Cluster::new(scope, &Hub::default(), dir, founding, &[Some(secs(5)); 3]);
    cluster.start_all().await;
    cluster
}

fn count(cluster: &Cluster, node: usize, wanted: impl Fn(&Event) -> bool) -> usize {
    cluster.log.borrow().iter().filter(|(_, on, event)| *on == node && wanted(event)).count()
}

async fn status(cluster: &Cluster, node: usize) -> Status {
    cluster.handle(node).status().await.unwrap()
}

fn client(cluster: &Cluster, node: usize) -> Client {
    Client::new(cluster.hub.join(peer(99)), PeerAddr::new(peer(node), Multiaddr::empty()))
}

#[test]
fn a_probe_that_panics_is_one_missed_probe() {
    paused(async |scope, recorder, dir| {
        // The whole first roll call, and the probe that opens the first window.
        (0..4).for_each(|_| recorder.panic_on("Probe", "Dispatch"));
        let cluster = trio(&scope, dir).await;
        sleep(secs(26)).await;
        let status = status(&cluster, 0).await;
        assert_eq!((status.counts.done, status.counts.skips), (3, 0));
        assert_eq!(status.pass.unwrap().stall, secs(10));
        assert_eq!(
            (scope.census().restarts["Probe"], scope.census().restarts["Coordinator"]),
            (4, 0)
        );
    });
}

#[test]
fn a_request_outlives_a_panic_and_an_outage_and_its_receipts_verify() {
    paused(async |scope, recorder, dir| {
        let cluster = trio(&scope, dir).await;
        cluster.cut_off(2, true);
        let receipts = cluster.handle(0).submit("pay").await.unwrap();
        sleep(secs(7)).await;
        recorder.panic_on("Coordinator", "*");
        sleep(secs(300)).await;
        cluster.cut_off(2, false);
        let mut receipts: Vec<_> = receipts.collect().await;
        let roster = cluster.handle(3).roster();
        assert_eq!((receipts.len(), receipts[2].guardian()), (3, key(2).public()));
        assert!(receipts.iter().all(|r| r.verify(&roster).is_ok() && r.outcome().output == b"pay"));
        receipts[0].outcome.verdict = Verdict::Declined;
        assert!(receipts[0].verify(&roster).is_err());
        assert!(matches!(
            cluster.handle(1).submit("x").await,
            Err(Error::Refused(Rule::NotCoordinator))
        ));
    });
}

#[test]
fn only_a_requester_may_submit_over_the_network() {
    paused(async |scope, _, dir| {
        let cluster = trio(&scope, dir).await;
        let (client, group, mut receipts) = (client(&cluster, 0), cluster.founding.group(), 0);
        let refused = client.submit(group, &key(1), b"pay", drop).await.unwrap_err();
        assert!(refused.to_string().contains("not among the coordinator's requesters"));

        let stolen = wire::Hello::new(&key(0), group, peer(0));
        let request = wire::Request::Submit { hello: stolen, request: Default::default() };
        let (reply, _) = wire::ask(&*cluster.hub.join(peer(98)), peer(0), &request).await.unwrap();
        assert!(reply.unwelcome().to_string().contains("is not valid"));

        client.submit(group, &key(0), b"pay", |_| receipts += 1).await.unwrap();
        assert_eq!(receipts, 3);
        assert_eq!(client.status(group).await.unwrap().floor, None);
    });
}

#[test]
fn guardians_freeze_without_the_coordinator_and_then_decline_its_requests() {
    paused(async |scope, _, dir| {
        let cluster = trio(&scope, dir).await;
        let mut receipts = cluster.handle(0).submit("pay").await.unwrap();
        let roster = cluster.handle(1).roster();
        let votes = [1, 2].map(|node| roster.freeze_vote(&key(node)).unwrap());
        cluster.cut_off(0, true);
        for vote in votes {
            cluster.handle(3).publish(vote).await.unwrap();
        }
        assert!(cluster.handle(3).is_frozen() && !cluster.handle(0).is_frozen());
        let call = crate::call::Call {
            group: roster.group(),
            pass: 9,
            nonce: Hash([0; 32]),
            record: roster.group(),
            guardian: key(3).public(),
            pace: Timing::default().pace(),
            request: Some(crate::payload::Payload(b"pay".into())),
        };
        let request = wire::Request::Call(call.sign(&key(0)));
        let (reply, _) = wire::ask(&*cluster.hub.join(peer(98)), peer(3), &request).await.unwrap();
        let wire::Reply::Response(response) = reply else { panic!("{reply:?}") };
        assert_eq!(response.outcome, Some(Outcome::declined("the key is frozen")));
        assert_eq!(cluster.offers(3), []);

        cluster.cut_off(0, false);
        sleep(secs(400)).await;
        assert!((0..4).all(|node| count(&cluster, node, |e| *e == Event::Frozen) == 1));
        assert!(matches!(cluster.handle(0).submit("x").await, Err(Error::Refused(Rule::Frozen))));
        while let Some(Some(receipt)) = receipts.next().now_or_never() {
            assert_eq!(receipt.pass(), 1, "no request is offered while frozen");
        }
    });
}

#[test]
fn a_guardian_many_records_behind_catches_up_and_a_deep_fork_is_found() {
    paused(async |scope, _, dir| {
        let cluster = trio(&scope, dir).await;
        let first = cluster.handle(0).roster();
        cluster.cut_off(2, true);
        cluster.cut_off(3, true);
        for _ in 0..20 {
            let child = cluster.handle(0).roster().head().child();
            cluster.handle(0).publish(signed(child, [1, 2])).await.unwrap();
        }
        let rival = Record { threshold: 3, ..first.head().child() };
        cluster.handle(3).publish(signed(rival.clone(), 1..=3)).await.unwrap();
        sleep(secs(200)).await;
        assert_eq!(status(&cluster, 2).await.in_touch.filter(|age| *age < secs(200)), None);
        cluster.cut_off(2, false);
        sleep(secs(60)).await;
        assert_eq!(
            (cluster.handle(2).roster().head().version, cluster.offers(2).is_empty()),
            (21, false)
        );
        assert!(status(&cluster, 2).await.in_touch.unwrap() <= secs(10));

        cluster.cut_off(3, false);
        sleep(secs(20)).await;
        assert!((0..4).all(|node| cluster.handle(node).is_frozen()));
        assert_eq!(count(&cluster, 1, |e| *e == Event::Forked(rival.hash())), 1);
        let chosen = first.head().child().hash();
        (0..4).for_each(|node| drop(cluster.store(node).pin(chosen).unwrap()));
        sleep(secs(20)).await;
        for node in (0..4).map(|node| cluster.handle(node)) {
            assert_eq!((node.is_frozen(), node.roster().head().version), (false, 21));
        }
    });
}

#[test]
fn a_new_coordinator_starts_at_pass_one_and_the_old_one_stops() {
    paused(async |scope, _, dir| {
        let cluster = trio(&scope, dir).await;
        sleep(secs(60)).await;
        let mut record = cluster.handle(0).roster().head().child();
        (record.coordinator, record.guardians) = (key(3).public(), vec![key(0).public()]);
        record.threshold = 1;
        // Node 0 has a turn that never ends, so one offer is all that it takes.
        cluster.handle(3).publish(signed(record, 0..=2)).await.unwrap();
        sleep(secs(60)).await;
        assert_eq!(cluster.offers(0).iter().map(|offer| offer.pass).collect::<Vec<_>>(), [1]);
        assert_eq!(count(&cluster, 0, |e| matches!(e, Event::PassStarted { .. })), 3);
        assert_eq!(status(&cluster, 3).await.pass.unwrap().id, 1);
        assert!(cluster.handle(0).submit("x").await.is_err());
    });
}

#[test]
fn below_its_floor_a_guardian_alerts_follows_the_chain_and_still_freezes() {
    paused(async |scope, _, dir| {
        let cluster = trio(&scope, dir).await;
        cluster.store(1).set_floor(secs(30)).unwrap();
        let mut record = cluster.handle(0).roster().head().child();
        (record.timing.short_window, record.timing.probe_interval) = (secs(15), secs(5));
        cluster.handle(0).publish(signed(record, [2, 3])).await.unwrap();
        sleep(secs(120)).await;
        assert!(cluster.offers(1).iter().all(|offer| offer.pass == 1));
        assert!(count(&cluster, 1, |e| *e == Event::BelowFloor(secs(15))) >= 2);
        assert!(status(&cluster, 0).await.counts.skips > 0);
        let roster = cluster.handle(1).freeze().await.unwrap();
        assert_eq!((roster.head().version, roster.freeze_votes()), (2, (1, 2)));
    });
}

#[test]
fn nothing_is_sent_that_was_not_stored_and_work_resumes_with_the_disk() {
    paused(async |scope, _, dir| {
        let cluster = trio(&scope, dir).await;
        let taped = |tape: &[Vec<u8>], text| {
            tape.iter().filter(|m| String::from_utf8_lossy(m).contains(text)).count()
        };
        sleep(secs(20)).await;
        cluster.break_disk(0, true);
        sleep(secs(300)).await;
        assert_eq!(taped(&cluster.weather.now().requests, "\"pass\":2"), 0);
        assert!(status(&cluster, 0).await.store_error.unwrap().contains("guardian"));

        (1..4).for_each(|node| cluster.break_disk(node, true));
        cluster.break_disk(0, false);
        cluster.weather.now().replies.clear();
        sleep(secs(50)).await;
        assert!(taped(&cluster.weather.now().requests, "\"pass\":2") > 0);
        assert_eq!(taped(&cluster.weather.now().replies, "response"), 0);
        assert!(count(&cluster, 1, |e| matches!(e, Event::StoreFailed(_))) > 0);

        (1..4).for_each(|node| cluster.break_disk(node, false));
        sleep(secs(25)).await;
        assert_eq!(
            (status(&cluster, 0).await.counts.done, status(&cluster, 1).await.store_error),
            (6, None)
        );

        let mut votes = cluster.handle(1).roster().freeze_vote(&key(1)).unwrap();
        votes.combine(cluster.handle(1).roster().freeze_vote(&key(2)).unwrap()).unwrap();
        cluster.break_disk(1, true);
        assert!(cluster.handle(1).publish(votes).await.is_err() && cluster.handle(1).is_frozen());
    });
}

#[test]
fn freeze_votes_that_reach_a_failing_disk_one_by_one_still_freeze() {
    paused(async |scope, _, dir| {
        let cluster = trio(&scope, dir).await;
        let node = cluster.handle(0);
        cluster.break_disk(0, true);
        for (voter, frozen) in [(1, false), (2, true)] {
            assert!(node.publish(node.roster().freeze_vote(&key(voter)).unwrap()).await.is_err());
            assert_eq!(node.is_frozen(), frozen);
        }
        cluster.break_disk(0, false);
        let stored = node.publish(node.roster().freeze_vote(&key(1)).unwrap()).await.unwrap();
        assert!(stored.is_frozen());
    });
}

#[test]
fn a_freeze_vote_that_the_disk_refuses_is_passed_on_and_stored_later() {
    paused(async |scope, _, dir| {
        let cluster = trio(&scope, dir).await;
        sleep(secs(1)).await;
        // The coordinator is their only link, and its disk fails too.
        (0..3).for_each(|node| cluster.break_disk(node, true));
        for voter in [1, 2] {
            cluster.handle(voter).freeze().await.unwrap_err();
        }
        sleep(secs(1)).await;
        assert!((0..4).all(|node| cluster.handle(node).is_frozen()));

        (0..3).for_each(|node| cluster.cut_off(node, true));
        (0..3).for_each(|node| cluster.break_disk(node, false));
        sleep(secs(2)).await;
        assert!((0..4).all(|node| cluster.store(node).roster().unwrap().is_frozen()));
    });
}

#[test]
fn a_handover_just_before_a_freeze_shortens_no_frozen_pass() {
    paused(async |scope, _, dir| {
        let cluster = trio(&scope, dir).await;
        let (heir, mut record) = (cluster.handle(3), cluster.handle(3).roster().head().child());
        (record.coordinator, record.timing.grace_window) = (key(3).public(), secs(30));
        record.guardians.pop();
        let mut news = signed(record.clone(), [1, 2]);
        news.combine(heir.roster().freeze_vote(&key(1)).unwrap()).unwrap();
        heir.publish(news).await.unwrap();
        let grace = async || status(&cluster, 3).await.pass.unwrap().timing.grace_window;
        sleep(secs(1)).await;
        assert_eq!((heir.is_frozen(), grace().await), (true, secs(60)));
        heir.publish(signed(record.unfreezing_child(), [1, 2])).await.unwrap();
        sleep(secs(200)).await;
        assert_eq!(grace().await, secs(30));
    });
}

#[test]
fn a_message_of_too_many_records_is_refused_unchecked() {
    paused(async |scope, _, dir| {
        let cluster = trio(&scope, dir).await;
        let mut bundle = signed(cluster.handle(1).roster().head().child(), [1, 2]);
        bundle.records = vec![bundle.records[0].clone(); limits::MAX_RECORDS + 1];
        let request = wire::Request::Sync { hello: None, from: 2, bundle, sharing: None };
        let (reply, _) = wire::ask(&*cluster.hub.join(peer(98)), peer(1), &request).await.unwrap();
        assert!(reply.unwelcome().to_string().contains("21 records is over 20"));
        assert_eq!(cluster.handle(1).roster().head().version, 1);
    });
}

#[test]
fn strangers_who_flood_or_babble_cost_no_guardian_its_turn() {
    paused(async |scope, _, dir| {
        let cluster = trio(&scope, dir).await;
        sleep(secs(20)).await;
        let mut huge = cluster.hub.join(peer(50)).open(peer(1), PROTOCOL).await.unwrap();
        huge.write_all(&[0xff; 4]).await.unwrap();
        assert!(
            wire::read::<wire::Reply>(&mut huge)
                .await
                .unwrap()
                .unwelcome()
                .to_string()
                .contains("is over")
        );
        let mut streams = Vec::new();
        for stranger in (60..80).map(|n| cluster.hub.join(peer(n))) {
            for _ in 0..10 {
                streams.push(stranger.open(peer(1), PROTOCOL).await.unwrap());
            }
        }
        let mut held = || {
            streams
                .iter_mut()
                .filter_map(|s| {
                    tokio::task::unconstrained(s.read(&mut [0]))
                        .now_or_never()
                        .is_none()
                        .then_some(())
                })
                .count()
        };
        sleep(secs(21)).await;
        assert_eq!(
            (held(), status(&cluster, 0).await.counts.done),
            (limits::MAX_STRANGER_STREAMS, 6)
        );
        sleep(secs(10)).await;
        assert_eq!(held(), 0);
    });
}

#[test]
fn shutdown_unlocks_the_folder_though_a_handle_is_held() {
    paused(async |scope, _, dir| {
        let mut cluster = trio(&scope, dir).await;
        sleep(Duration::from_millis(2500)).await;
        let held = cluster.handle(1).clone();
        assert!(cluster.nodes[1].datadir.lock("guardian").is_err());
        cluster.stop(1).await;
        assert_eq!((held.status().await, held.is_frozen()), (None, true));
        cluster.start(1).await;
        sleep(secs(120)).await;
        // The restart took its running turn, which lapses rather than runs twice.
        assert_eq!((cluster.offers(1).len(), status(&cluster, 0).await.counts.lapses), (1, 1));
    });
}

#[test]
fn a_storm_breaks_no_invariant_and_replays_from_its_seed() {
    let run = |seed| {
        paused(async |scope, recorder, dir| {
            testing::simulate(seed, &scope, &recorder, &Hub::default(), dir).await
        })
    };
    let digests: Vec<_> = seeds(24).map(|seed| (seed, run(seed))).collect();
    for &(seed, digest) in digests.iter().take(4) {
        assert_eq!(run(seed), digest, "seed {seed}");
    }
}
