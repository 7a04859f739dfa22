//! Attestations that anyone can make must not keep the chain's own out.

use reknit_evidence::testing::Script;
use reknit_evidence::testing::samples::{fee, feed, signed, tx};
use reknit_evidence::{Host, Item, Outcome, Reason};

use crate::rig::*;

const STRANGER: u64 = 77;

fn honest() -> Item {
    signed(tx("ETH", 1, b"memo"), 0..3)
}

fn strangers() -> Item {
    signed(tx("ETH", 1, b"other"), [STRANGER])
}

/// A collection from one peer that has only `item`, where validators 0 to 3 are active.
async fn collect(rig: &mut Rig, item: &Item) -> (Reason, Outcome) {
    rig.active_signers(0..4);
    rig.peers(0..1, Script::Serve(vec![Item::encode_state([item])]));
    let report = rig.collect().await.report;
    (report.reason, report.outcome)
}

#[actix_rt::test]
async fn a_strangers_attestation_ends_no_collection() {
    let ending = collect(&mut Rig::new().await, &signed(fee(1), [STRANGER])).await;
    assert_eq!(ending, (Reason::RequestsExhausted, Outcome::EmptySnapshotsOnly));
}

#[actix_rt::test]
async fn one_active_signer_among_strangers_ends_it() {
    let ending = collect(&mut Rig::new().await, &signed(fee(1), [STRANGER, 2])).await;
    assert_eq!(ending.0, Reason::NonEmptyCompletion);
}

fn feed_aged(rig: &Rig, seconds: i64) -> Item {
    let now = rig.host.now().duration_since(std::time::UNIX_EPOCH).unwrap();
    signed(feed(now.as_millis() as i64 - 1000 * seconds), 0..1)
}

#[actix_rt::test]
async fn a_feed_that_bifrost_would_have_dropped_ends_no_collection() {
    let mut rig = Rig::new().await;
    let old = feed_aged(&rig, 16);
    assert_eq!(collect(&mut rig, &old).await.0, Reason::RequestsExhausted);
}

#[actix_rt::test]
async fn a_feed_from_the_future_ends_no_collection() {
    let mut rig = Rig::new().await;
    let ahead = feed_aged(&rig, -86_400);
    assert_eq!(collect(&mut rig, &ahead).await.0, Reason::RequestsExhausted);
}

#[actix_rt::test]
async fn a_fresh_feed_ends_it() {
    let mut rig = Rig::new().await;
    let fresh = feed_aged(&rig, 0);
    assert_eq!(collect(&mut rig, &fresh).await.0, Reason::NonEmptyCompletion);
}

#[actix_rt::test]
async fn an_active_signer_takes_the_bucket_from_a_stranger_after_a_restart_too() {
    let mut rig = Rig::new().await;
    rig.active_signers(0..4);
    wait(2).await;
    assert_eq!(rig.import(&[strangers()]).await, [1, 0, 0]);
    rig.restart().await;
    wait(2).await;
    assert_eq!(rig.import(&[honest()]).await, [3, 0, 0]);
    assert_eq!(rig.import(&[strangers()]).await, [0, 0, 1]);
    rig.restart().await;
    assert_eq!(rig.held().await, [honest()]);
}

#[actix_rt::test]
async fn both_payloads_are_kept_until_the_active_signers_are_known() {
    let mut rig = Rig::new().await;
    let many = signed(honest().subject, 0..200);
    assert_eq!(rig.import(&[strangers(), many.clone()]).await, [201, 0, 0]);
    rig.restart().await;
    assert_eq!(rig.held().await, [strangers(), many.clone()]);
    assert_eq!(rig.import(&[many.clone(), strangers()]).await, [0, 201, 0]);
    wait(2).await;
    assert_eq!(rig.host.answers().delivered.len(), 2);

    rig.active_signers(0..4);
    wait(20).await;
    rig.restart().await;
    assert_eq!(rig.status().await.pool.attestations, 200);
    assert_eq!(rig.held().await, [many]);
}
