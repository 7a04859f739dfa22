//! What is kept, for how long, and how it reaches the host.

use bytesize::ByteSize;
use reknit_evidence::testing::Script;
use reknit_evidence::testing::samples::{self, fee, feed, signed, tx};
use reknit_evidence::{Add, Committed, Item, QuorumSubmitted, Reason};
use reknit_store::{Column, Database};

use crate::rig::*;

#[actix_rt::test]
async fn all_five_kinds_survive_a_restart() {
    let mut rig = Rig::new().await;
    let mut items = samples::of_each_kind().map(|subject| signed(subject, 0..1));
    items[1] = signed(fee(1), 0..600);
    assert_eq!(rig.import(&items).await, [604, 0, 0]);
    rig.restart().await;
    assert_eq!(rig.held().await, items);
    let verified = rig.recorder.count("blocking", "verify");
    assert_eq!(rig.import(&items).await, [0, 604, 0]);
    assert_eq!(rig.recorder.count("blocking", "verify"), verified);
}

#[actix_rt::test]
async fn a_duplicate_equals_in_signer_signature_and_payload() {
    let rig = Rig::new().await;
    let honest = signed(tx("ETH", 1, b"memo"), 0..1);
    let other_payload = Item::new(tx("ETH", 1, b"other"), honest.attestations.clone());
    assert_eq!(rig.import(std::slice::from_ref(&other_payload)).await, [0, 0, 1]);
    assert_eq!(rig.held().await, [], "a forgery makes no bucket to shut the honest one out");
    assert_eq!(rig.import(&[honest.clone(), honest.clone()]).await, [1, 1, 0]);

    let mut other_signature = honest.clone();
    other_signature.attestations[0].signature[63] ^= 1;
    rig.active_signers(0..2);
    wait(2).await;
    let same_bucket = signed(tx("ETH", 1, b"other"), 1..2);
    let no_attestations = Item::new(fee(1), Vec::new());
    let refused = [other_payload, other_signature, same_bucket, no_attestations];
    assert_eq!(rig.import(&refused).await, [0, 0, 3]);
    assert_eq!(rig.held().await, [honest]);
}

#[actix_rt::test]
async fn only_a_later_feed_replaces_a_signers_feed() {
    let mut rig = Rig::new().await;
    assert_eq!(rig.import(&[signed(feed(5), 0..2)]).await, [2, 0, 0]);
    assert_eq!(rig.import(&[signed(feed(5), 0..1), signed(feed(4), 0..1)]).await, [0, 1, 1]);
    let forged = Item::new(feed(9), signed(feed(5), 0..1).attestations);
    assert_eq!(rig.import(&[forged, signed(feed(6), 0..1)]).await, [1, 0, 1]);
    rig.restart().await;
    let held = rig.held().await;
    assert!(held.contains(&signed(feed(6), 0..1)) && held.contains(&signed(feed(5), 1..2)));
    assert_eq!(held.len(), 2);
}

#[actix_rt::test]
async fn delivery_is_at_least_once_across_restarts_and_never_changes_a_result() {
    let mut rig = Rig::new().await;
    rig.host.answers().delivery_fails = true;
    rig.peers(0..1, Script::Serve((1..=5).map(samples::batch).collect()));
    assert_eq!(rig.collect().await.report.reason, Reason::NonEmptyCompletion);
    rig.set_active(false);
    wait(10).await;
    rig.restart().await;
    rig.host.answers().delivery_fails = false;
    rig.host.answers().failing = vec![rig.held().await.remove(0).subject];
    wait(10).await;
    assert_eq!(rig.host.answers().delivered.len(), 4, "one that fails holds up no other");
    rig.host.answers().failing.clear();
    rig.restart().await;
    wait(10).await;
    assert_eq!(rig.host.answers().delivered.len(), 5, "what was delivered is marked");
    rig.import(&[signed(fee(1), 1..3)]).await;
    wait(2).await;
    let latest = rig.host.answers().delivered.pop().unwrap();
    assert_eq!((latest.item, latest.undelivered), (signed(fee(1), 0..3), 1));
}

#[actix_rt::test]
async fn the_hosts_own_attestations_are_verified_and_served_until_committed() {
    let mut rig = Rig::new().await;
    let mut item = signed(fee(1), 0..3);
    item.attestations[2].signature[5] ^= 1;
    let tally = rig.evidence.pool().send(Add::new(item)).await.unwrap().unwrap();
    assert_eq!(counts(tally), [2, 0, 1]);
    let bucket = fee(1).bucket(&signers(0..1).next().unwrap());
    assert!(
        rig.evidence.pool().send(Committed::new(bucket, signers(0..1))).await.unwrap().unwrap()
    );
    rig.restart().await;
    wait(5).await;
    let served = rig.evidence.archive().export().await.unwrap().state;
    assert_eq!(served, Item::encode_state([&signed(fee(1), 1..2)]));
    assert_eq!(rig.host.answers().delivered, []);
}

#[actix_rt::test]
async fn buckets_expire_by_stored_wall_time() {
    let mut rig = Rig::new().await;
    rig.import(&[1, 2, 3].map(|height| signed(fee(height), 0..1))).await;
    let bucket = fee(1).bucket(&signers(0..1).next().unwrap());
    for pause in [200, 90] {
        assert!(rig.evidence.pool().send(QuorumSubmitted::new(bucket)).await.unwrap().unwrap());
        wait(pause).await;
    }
    rig.restart().await;
    assert_eq!(rig.status().await.pool.buckets, 3);
    wait(25).await;
    assert_eq!(rig.status().await.pool.buckets, 2, "five minutes after the first report");

    // A new attestation renews a bucket, and a duplicate doesn't.
    rig.host.answers().clock_jump = secs(9 * 3600);
    assert_eq!(rig.import(&[signed(fee(2), 0..1), signed(fee(3), 1..2)]).await, [1, 1, 0]);
    rig.host.answers().clock_jump = secs(10 * 3600);
    rig.restart().await;
    assert_eq!(rig.held().await, [signed(fee(3), 0..2)]);
    rig.host.answers().clock_jump = secs(19 * 3600);
    assert_eq!(rig.held().await, []);
}

#[actix_rt::test]
async fn only_active_signers_count_toward_quorum() {
    let rig = Rig::new().await;
    let quorum = async || rig.evidence.archive().list().await.unwrap()[0].quorum;
    rig.import(&[signed(fee(1), 2..9)]).await;
    assert_eq!(quorum().await, None);
    rig.active_signers(0..4);
    wait(2).await;
    assert_eq!(quorum().await, Some(false));
    rig.import(&[signed(fee(1), 1..2)]).await;
    assert_eq!(quorum().await, Some(true));
}

#[actix_rt::test]
async fn an_option_rejects_inactive_signers() {
    let rig = Rig::with(|setup| setup.config.reject_inactive_signers = true).await;
    rig.active_signers(0..2);
    wait(2).await;
    assert_eq!(rig.import(&[signed(fee(1), 1..4), signed(fee(2), 5..6)]).await, [1, 0, 3]);
    assert_eq!(rig.held().await, [signed(fee(1), 1..2)]);
}

#[actix_rt::test]
async fn the_quota_evicts_inactive_signers_first_and_then_the_oldest() {
    let mut rig = Rig::with(|setup| setup.config.pool_quota = ByteSize::kib(64)).await;
    rig.active_signers(0..2);
    wait(2).await;
    rig.import(&[signed(fee(1), (5..200).chain(0..2))]).await;
    wait(2).await;
    rig.import(&(2..99).map(|height| signed(fee(height), 7..8)).collect::<Vec<_>>()).await;
    let pool = rig.status().await.pool;
    assert!(pool.bytes <= 65_536 && pool.evicted > 195, "{pool:?}");
    rig.restart().await;
    assert!(rig.held().await.contains(&signed(fee(1), 0..2)));
    assert_eq!(rig.status().await.pool.bytes, pool.bytes);

    rig.import(&(100..199).map(|height| signed(fee(height), 0..1)).collect::<Vec<_>>()).await;
    let held = rig.held().await;
    assert!(
        held.iter()
            .all(|item| item.attestations == signed(item.subject.clone(), 0..1).attestations)
    );
    assert!(held.len() > 50 && rig.status().await.pool.bytes <= 65_536);
}

#[actix_rt::test]
async fn a_damaged_record_is_noticed_dropped_and_can_be_recovered() {
    let mut rig = Rig::new().await;
    let items = [signed(tx("ETH", 1, b""), 0..300), signed(fee(1), 0..1), signed(feed(1), 0..1)];
    rig.import(&items).await;
    rig.scope.shutdown().await;
    let database = Database::open(&rig.datadir, "evidence", &[Column::Ordered]).unwrap();
    let mut records = database.scan(0, &[], 10).unwrap();
    records[1].1[500] ^= 1;
    records[3].1.truncate(7);
    // A whole record under another bucket's key.
    records.push((vec![5; 37], records[4].1.clone()));
    database.commit(records.into_iter().map(|(key, value)| (0, key, Some(value)))).unwrap();
    database.close().unwrap();

    rig.restart().await;
    let pool = rig.status().await.pool;
    assert_eq!((pool.damaged_records, pool.attestations), (3, 173));
    assert_eq!(rig.import(&items).await, [129, 173, 0]);
    rig.restart().await;
    let pool = rig.status().await.pool;
    assert_eq!((pool.damaged_records, pool.attestations), (0, 302));
}

/// Every later release must read this record.
#[actix_rt::test]
async fn the_stored_format_is_fixed() {
    let rig = Rig::new().await;
    rig.import(&[signed(fee(1), 0..1)]).await;
    rig.scope.shutdown().await;
    let database = Database::open(&rig.datadir, "evidence", &[Column::Ordered]).unwrap();
    let (key, value) = database.scan(0, &[], 10).unwrap().remove(0);
    assert_eq!(
        [hex::encode(key), hex::encode(value)].join("\n"),
        include_str!("record.hex").trim()
    );
}
