//! The threshold key on whole nodes, on a paused clock.

use std::time::Duration;

use futures::StreamExt;
use reknit_net::memory::Hub;
use tokio::time::{Instant, sleep, timeout};

use super::rig::{self, settle, sign};
use super::table::seating;
use crate::testing::cluster::{Cluster, founded, key, peer, signed, timing};
use crate::tests::{paused, secs};
use crate::threshold::message::{Basis, KeyStep};
use crate::threshold::shares::Shares;
use crate::wire::{Hello, KeyCall, Request};
use crate::*;

async fn key_status(cluster: &Cluster, node: usize) -> KeyStatus {
    cluster.handle(node).status().await.unwrap().threshold_key.unwrap()
}

#[test]
fn a_key_waits_for_every_guardian_and_is_made_once() {
    paused(async |scope, _, dir| {
        let cluster = rig::start(&scope, dir, false).await;
        let node = cluster.handle(0);
        assert!(matches!(node.sign("pay").await, Err(Error::Refused(Rule::NoThresholdKey))));
        cluster.cut_off(4, true);
        let mut generating = std::pin::pin!(node.generate_key(Scheme::Bip340));
        timeout(secs(90), &mut generating).await.unwrap_err();
        let ceremony = node.status().await.unwrap().ceremony.unwrap();
        assert_eq!(ceremony.waiting_for, [key(4).public()]);
        cluster.cut_off(4, false);
        let generated = generating.await.unwrap();
        assert!((1..=5).all(|n| cluster.handle(n).roster().threshold_key() == Some(generated)));
        assert!(!rig::shares_file(&cluster, 0).exists());

        assert_eq!(node.generate_key(Scheme::Bip340).await.unwrap(), generated);
        let other = node.generate_key(Scheme::Ed25519).await;
        assert!(matches!(other, Err(Error::Refused(Rule::OtherScheme(Scheme::Bip340)))));
        assert!(matches!(node.sign("").await, Err(Error::Invalid(_))));
        sign(&cluster, 0, "pay").await.unwrap();
    });
}

#[test]
fn no_share_crosses_the_network() {
    paused(async |scope, _, dir| {
        let (cluster, _) = rig::with_key(&scope, dir).await;
        sign(&cluster, 0, "pay").await.unwrap();
        let weather = cluster.weather.now();
        let tape = String::from_utf8_lossy(
            &[weather.requests.concat(), weather.replies.concat()].concat(),
        )
        .into_owned();
        let shares = Shares::read(&rig::folder(&cluster, 1)).unwrap();
        let share = hex::encode(&shares.current(&cluster.handle(1).roster()).unwrap().0);
        assert!(tape.contains("\"sealed\"") && !tape.contains(&share));
    });
}

#[test]
fn nodes_that_agree_send_no_certificate() {
    paused(async |scope, _, dir| {
        let (cluster, _) = rig::with_key(&scope, dir).await;
        sleep(secs(5)).await;
        cluster.weather.now().requests.clear();
        cluster.weather.now().replies.clear();
        sleep(secs(5)).await;
        let weather = cluster.weather.now();
        for tape in [&weather.requests, &weather.replies] {
            let tape = String::from_utf8_lossy(&tape.concat()).into_owned();
            assert!(tape.contains("\"bundle\"") && !tape.contains("\"confirmations\""));
        }
    });
}

#[test]
fn liars_are_named_and_three_honest_guardians_sign() {
    paused(async |scope, _, dir| {
        let (cluster, threshold_key) = rig::with_key(&scope, dir).await;
        sleep(secs(1)).await;
        [1, 2].into_iter().for_each(|node| rig::corrupt(&cluster, node));
        let steps: Vec<_> = cluster.handle(0).sign("pay").await.unwrap().collect().await;
        for liar in [1, 2] {
            assert!(steps.contains(&SigningStep::BadShare(key(liar).public())), "{steps:?}");
        }
        let Some(SigningStep::Signed(signature)) = steps.last() else { panic!("{steps:?}") };
        threshold_key.verify(b"pay", signature).unwrap();
        sleep(secs(1)).await;
        let status = key_status(&cluster, 0).await;
        assert_eq!((status.signatures, status.bad_shares), (1, 2));

        rig::corrupt(&cluster, 3);
        let refusal = sign(&cluster, 0, "pay again").await.unwrap_err().to_string();
        let start = "not signed: it takes 3 of the 5 guardians, and 3 sent a bad share (";
        assert!(refusal.starts_with(start), "{refusal}");
        assert!((1..=3).all(|liar| refusal.contains(&format!("{:.10}", key(liar).public()))));
    });
}

#[test]
fn a_freeze_ends_a_request_and_signing_resumes_in_mid_pass_after_it() {
    paused(async |scope, _, dir| {
        let (cluster, _) = rig::with_key(&scope, dir).await;
        let node = cluster.handle(0);
        (1..=3).for_each(|node| cluster.cut_off(node, true));
        let signing = node.sign("pay").await.unwrap();
        sleep(secs(21)).await;
        for voter in 1..=3 {
            node.publish(node.roster().freeze_vote(&key(voter)).unwrap()).await.unwrap();
        }
        assert_eq!(
            signing.signature().await.unwrap_err().to_string(),
            "not signed: the key is frozen"
        );
        assert!(matches!(node.sign("pay").await, Err(Error::Refused(Rule::Frozen))));

        // This pass began in the old epoch, so what is approved in it would be of no use.
        let mut events = node.subscribe();
        while !matches!(events.recv().await.unwrap(), Event::PassStarted { .. }) {}
        node.publish(signed(node.roster().head().unfreezing_child(), 1..=3)).await.unwrap();
        cluster.cut_off(1, false);
        sign(&cluster, 0, "pay").await.unwrap();
    });
}

#[test]
fn the_shares_follow_a_vote_without_those_who_leave() {
    paused(async |scope, _, dir| {
        let (mut cluster, threshold_key) = rig::with_key(&scope, dir).await;
        cluster.stop(5).await;
        cluster.cut_off(7, true);
        let node = cluster.handle(0);
        node.publish(seating(&node.roster(), &[1, 2, 3, 6, 7])).await.unwrap();
        // The old shares sign for as long as a newcomer is away.
        sign(&cluster, 0, "pay").await.unwrap();
        assert!(key_status(&cluster, 0).await.moving);
        cluster.cut_off(7, false);
        settle(&cluster).await;
        [1, 2].into_iter().for_each(|node| cluster.cut_off(node, true));
        sign(&cluster, 0, "pay again").await.unwrap();
        let status = key_status(&cluster, 7).await;
        assert_eq!((status.key, status.generation, status.has_share), (threshold_key, 2, true));
        assert!(
            !std::fs::read_to_string(rig::shares_file(&cluster, 4)).unwrap().contains("secret")
        );
    });
}

#[test]
fn a_lost_share_is_dealt_again_by_a_vote_and_a_new_coordinator_takes_the_key_over() {
    paused(async |scope, _, dir| {
        let (mut cluster, _) = rig::with_key(&scope, dir).await;
        cluster.stop(2).await;
        let file = rig::shares_file(&cluster, 2);
        let leftover = file.with_file_name(".reknit-crashed");
        std::fs::rename(&file, &leftover).unwrap();
        cluster.start(2).await;
        assert!(!leftover.exists());
        sleep(secs(60)).await;
        let count = key_status(&cluster, 4).await.shares.unwrap();
        assert_eq!((&count.lacking[..], count.spare()), (&[key(2).public()][..], 1));
        assert_eq!(count.alert(), Some(KeyAlert::ShareLost));
        assert!(!file.exists());
        cluster.handle(0).publish(rig::granted_claim(&cluster, 2)).await.unwrap();
        settle(&cluster).await;

        let mut record = cluster.handle(0).roster().head().child();
        record.coordinator = key(6).public();
        cluster.handle(0).publish(signed(record, 1..=3)).await.unwrap();
        cluster.stop(0).await;
        cluster.stop(6).await;
        cluster.start_knowing_all(6).await;
        [4, 5].into_iter().for_each(|node| cluster.cut_off(node, true));
        let vote = cluster.store(0).roster().unwrap().bundle();
        cluster.handle(6).publish(vote).await.unwrap();
        sign(&cluster, 6, "pay").await.unwrap();
    });
}

#[test]
fn only_the_coordinator_is_served() {
    paused(async |scope, _, dir| {
        let (cluster, _) = rig::with_key(&scope, dir).await;
        let roster = cluster.handle(1).roster();
        for (hello, cause) in [
            (Hello::new(&key(2), roster.group(), peer(98)), "only the coordinator's key"),
            (Hello::new(&key(0), roster.group(), peer(0)), "is not valid"),
        ] {
            let call =
                KeyCall { hello, basis: Basis::of(&roster), step: KeyStep::Check, count: None };
            let transport = cluster.hub.join(peer(98));
            let (reply, _) =
                wire::ask(&*transport, peer(1), &Request::Key(call.into())).await.unwrap();
            assert!(reply.unwelcome().to_string().contains(cause));
        }
    });
}

#[test]
fn a_signature_waits_for_no_pass_even_with_two_guardians_down() {
    paused(async |scope, _, dir| {
        let work = Duration::from_millis(20);
        let founding = founded(5, Timing::default());
        let mut cluster = Cluster::new(&scope, &Hub::default(), dir, founding, &[Some(work); 5]);
        cluster.start_all().await;
        cluster.handle(0).generate_key(Scheme::Ed25519).await.unwrap();
        for request in 0..8 {
            // A guardian runs one turn at a time, so these fall between its check-ins.
            sleep(Duration::from_millis(3100)).await;
            if request == 4 {
                cluster.stop(1).await;
                cluster.cut_off(2, true);
            }
            let asked = Instant::now();
            sign(&cluster, 0, &format!("pay {request}")).await.unwrap();
            assert!(asked.elapsed() < work + Duration::from_millis(10), "{:?}", asked.elapsed());
        }
    });
}

#[test]
fn shares_are_refreshed_on_request_and_on_the_rosters_schedule() {
    paused(async |scope, _, dir| {
        let (cluster, threshold_key) = rig::with_key(&scope, dir).await;
        let share_of_1 = |cluster: &Cluster| {
            let shares = Shares::read(&rig::folder(cluster, 1)).unwrap();
            hex::encode(&shares.current(&cluster.handle(1).roster()).unwrap().0)
        };
        settle(&cluster).await;
        let first = share_of_1(&cluster);
        assert_eq!(cluster.handle(0).refresh_shares().await.unwrap(), 2);
        settle(&cluster).await;
        sleep(secs(2)).await;
        assert!(!std::fs::read_to_string(rig::shares_file(&cluster, 1)).unwrap().contains(&first));

        let mut record = cluster.handle(0).roster().head().child();
        assert_eq!(record.refreshes_every(), Some(secs(30 * 86_400)));
        record.refresh_interval = Some(secs(3600));
        record.timing = timing([120_000, 60_000, 60_000, 20_000, 600_000]);
        cluster.handle(0).publish(signed(record, 1..=3)).await.unwrap();
        sleep(secs(3500)).await;
        assert_eq!(cluster.handle(1).roster().key_generation(), Some(2));
        sleep(secs(200)).await;
        assert_eq!(cluster.handle(1).roster().key_generation(), Some(3));
        assert_eq!(cluster.handle(1).roster().threshold_key(), Some(threshold_key));
    });
}

#[test]
fn every_node_says_when_the_key_has_no_spare_and_when_it_is_beyond_recovery() {
    paused(async |scope, _, dir| {
        let (cluster, _) = rig::with_key(&scope, dir).await;
        settle(&cluster).await;
        let alerts = [KeyAlert::ShareLost, KeyAlert::NoSpare, KeyAlert::BeyondRecovery];
        for (loser, alert) in (1..).zip(alerts) {
            std::fs::remove_file(rig::shares_file(&cluster, loser)).unwrap();
            sleep(secs(10)).await;
            for node in [0, 5] {
                let count = key_status(&cluster, node).await.shares.unwrap();
                assert_eq!((count.holding.len(), count.alert()), (5 - loser, Some(alert)));
                let log = cluster.log.borrow();
                assert!(log.iter().any(|(_, on, it)| *on == node && *it == Event::KeyAlert(alert)));
            }
        }
    });
}

#[test]
fn nodes_that_are_restored_together_do_not_vouch_for_each_other() {
    paused(async |scope, _, dir| {
        let (mut cluster, _) = rig::with_key(&scope, dir).await;
        settle(&cluster).await;
        let old = cluster.handle(0).roster().bundle();
        let record = cluster.handle(0).roster().head().child();
        cluster.handle(0).publish(signed(record, 2..=4)).await.unwrap();
        sleep(secs(5)).await;
        for node in 0..=5 {
            cluster.stop(node).await;
        }
        for node in [0, 1] {
            let path = cluster.nodes[node].datadir.path().to_owned();
            for name in ["roster", "roster-copy"] {
                std::fs::remove_file(path.join("guardian").join(name)).unwrap();
            }
            GuardianStore::rebuild(&path, &path.join("guardian.key"), Some(&old)).unwrap();
            cluster.start(node).await;
        }
        sleep(secs(30)).await;
        for node in 2..=5 {
            cluster.start(node).await;
        }
        sleep(secs(30)).await;
        assert_eq!(cluster.handle(1).roster().head().version, 2);
        assert!(cluster.store(1).may_have_voted().unwrap());
        [4, 5].into_iter().for_each(|node| cluster.cut_off(node, true));
        sign(&cluster, 0, "pay").await.unwrap();
    });
}

#[test]
fn a_ceremony_names_the_guardians_that_have_no_link() {
    paused(async |scope, _, dir| {
        let founding = founded(3, Timing::default());
        let mut cluster = Cluster::new(&scope, &Hub::default(), dir, founding, &[None; 3]);
        // The coordinator knows nobody. Guardians 1 and 2 know it, and 3 does not.
        cluster.start_with(0, false).await;
        for node in 1..=3 {
            cluster.start_with(node, node < 3).await;
        }
        cluster.cut_off(3, true);
        sleep(secs(30)).await;
        cluster.cut_off(2, true);
        let node = cluster.handle(0);
        let mut generating = std::pin::pin!(node.generate_key(Scheme::Ed25519));
        timeout(secs(40), &mut generating).await.unwrap_err();
        let ceremony = node.status().await.unwrap().ceremony.unwrap();
        assert_eq!(ceremony.waiting_for.len(), 2);
        assert_eq!(ceremony.unlinked, [key(3).public()]);
    });
}

#[test]
fn older_shares_that_are_restored_under_new_peer_ids_are_counted() {
    paused(async |scope, _, dir| {
        let (mut cluster, _) = rig::with_key(&scope, dir).await;
        settle(&cluster).await;
        let backups = [1, 2, 3].map(|node| Shares::read(&rig::folder(&cluster, node)).unwrap());
        cluster.handle(0).refresh_shares().await.unwrap();
        settle(&cluster).await;
        let roster = cluster.handle(0).roster();

        // All but guardian 5 move to new peer ids. Only 3 keeps its share, and 4 has no backup.
        let mut backups = backups.into_iter();
        for node in 1..=4 {
            cluster.stop(node).await;
            if node != 3 {
                std::fs::remove_file(rig::shares_file(&cluster, node)).unwrap();
            }
            if let Some(backup) = backups.next() {
                let folder = rig::folder(&cluster, node);
                let mut shares = Shares::read(&folder).unwrap();
                shares.restore(backup, &roster);
                folder.write(&shares).unwrap();
            }
            cluster.nodes[node].peer = peer(90 + node);
            cluster.start_knowing_all(node).await;
        }
        sleep(secs(120)).await;
        let count = key_status(&cluster, 0).await.shares.unwrap();
        let keys = |nodes: [usize; 2]| nodes.map(|node| key(node).public());
        assert_eq!(count.moved.len(), 4);
        assert_eq!(
            (&count.holding[..], &count.lacking[..]),
            (&keys([3, 5])[..], &keys([1, 2])[..])
        );
        // A node with no share at all may be a copy of the key, so it proves no loss.
        assert_eq!(count.unreached, [key(4).public()]);

        cluster.stop(5).await;
        std::fs::remove_file(rig::shares_file(&cluster, 5)).unwrap();
        cluster.start(5).await;
        sleep(secs(60)).await;
        let count = key_status(&cluster, 0).await.shares.unwrap();
        assert!(count.advice().unwrap().ends_with("`reknit guardian recover 1`"), "{count:?}");

        // Once that vote has passed, those who have moved still need their claims granted.
        let voted = ShareCount { recovering_from: Some(1), empty_handed: Vec::new(), ..count };
        let claimants = PublicKey::names(&voted.moved);
        assert!(voted.advice().unwrap().starts_with(&format!("the owner of {claimants} runs")));
    });
}
