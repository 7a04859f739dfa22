//! Exports and their two slots.

use reknit_evidence::testing::Frames;
use reknit_evidence::testing::samples::{self, fee, signed, tx};
use reknit_evidence::{Item, PROTOCOL};

use crate::rig::*;

async fn download(rig: &Rig, pause: u64) -> Vec<Vec<u8>> {
    let (frames, count) = rig.request(0).await.unwrap();
    frames.download(count, secs(pause)).await.unwrap()
}

#[actix_rt::test]
async fn two_exports_run_at_once_and_one_per_peer() {
    let rig = Rig::new().await;
    let first = rig.request(0).await.unwrap();
    assert!(rig.request(0).await.is_none());
    let second = rig.request(1).await.unwrap();
    assert!(rig.request(2).await.is_none());

    assert!(first.0.download(0, secs(0)).await.unwrap().is_empty());
    drop(second);
    wait(1).await;
    let _silent = [rig.request(0).await.unwrap(), rig.request(2).await.unwrap()];
    wait(41).await;
    let exports = rig.status().await.exports;
    assert_eq!([exports.running, exports.completed, exports.failed, exports.refused], [0, 1, 3, 2]);
}

#[actix_rt::test]
async fn a_request_takes_a_slot_that_is_freed_within_five_seconds() {
    let rig = Rig::new().await;
    let (first, _second) = (rig.request(0).await.unwrap(), rig.request(1).await.unwrap());
    let finish_first = async {
        wait(4).await;
        first.0.download(0, secs(0)).await.unwrap();
    };
    let (third, again, fourth, ()) =
        tokio::join!(biased; rig.request(2), rig.request(2), rig.request(3), finish_first);
    assert!(again.is_none() && third.is_some() != fourth.is_some());
    assert_eq!(rig.status().await.exports.refused, 2);
}

#[actix_rt::test]
async fn silent_streams_keep_nobody_out() {
    let rig = Rig::new().await;
    let mut silent = Vec::new();
    for number in 1..200 {
        silent.push(rig.hub.join(id(number)).open(id(NODE), PROTOCOL).await.unwrap());
    }
    wait(1).await;
    assert!(rig.scope.running() < 75, "{}", rig.scope.running());
    assert!(rig.request(0).await.is_some());
}

#[actix_rt::test]
async fn a_panic_leaks_no_slot_and_adds_none() {
    let rig = Rig::new().await;
    for (actor, message) in [("Export", "*"), ("Exporter", "Request"), ("Exporter", "ExportEnded")]
    {
        let other = rig.request(5).await.unwrap();
        rig.recorder.panic_on(actor, message);
        drop((rig.request(0).await, other));
        wait(5).await;
        let both = [rig.request(0).await.unwrap(), rig.request(1).await.unwrap()];
        assert!(rig.request(2).await.is_none() && rig.alive("Export") == 2, "{actor} {message}");
        drop(both);
        wait(1).await;
    }
    assert_eq!(rig.scope.census().restarts["Exporter"], 2);
}

#[actix_rt::test]
async fn a_snapshot_is_fixed_and_has_items_of_128() {
    let rig = Rig::new().await;
    rig.import(&[signed(fee(1), 0..300)]).await;
    let (frames, count) = rig.request(0).await.unwrap();
    rig.import(&[signed(fee(1), 300..301), signed(fee(2), 0..1)]).await;
    let items = [0..128, 128..256, 256..300].map(|validators| signed(fee(1), validators));
    assert_eq!(frames.download(count, secs(0)).await.unwrap(), [Item::encode_state(&items)]);
}

#[actix_rt::test]
async fn batches_hold_ten_megabytes_and_a_slow_importer_has_the_whole_deadline() {
    let rig = Rig::new().await;
    let items = [signed(tx("ETH", 0, &vec![7; 10_000_001]), 0..1), signed(fee(1), 0..1)];
    rig.import(&items).await;
    assert!(download(&rig, 800).await == items.map(|item| Item::encode_state([&item])));
    let (frames, count) = rig.request(1).await.unwrap();
    assert!(frames.download(count, secs(1000)).await.is_err());
}

#[actix_rt::test]
async fn a_monero_transaction_blocked_since_its_import_is_not_served() {
    let rig = Rig::new().await;
    rig.import(&[signed(tx("XMR", 0, b""), 0..1), signed(fee(1), 0..2)]).await;
    rig.host.answers().refused = vec![tx("XMR", 0, b"")];
    assert_eq!(download(&rig, 0).await, [samples::batch(1)]);
}

#[actix_rt::test]
async fn a_monero_transaction_that_the_host_cannot_judge_keeps_nothing_else_back() {
    let rig = Rig::new().await;
    rig.import(&[signed(tx("XMR", 0, b""), 0..1), signed(fee(1), 0..2)]).await;
    rig.host.answers().failing = vec![tx("XMR", 0, b"")];
    assert_eq!(download(&rig, 0).await, [samples::batch(1)]);
}

#[actix_rt::test]
async fn the_gate_resets_requesters_outside_the_active_set() {
    let rig = Rig::with(|setup| setup.config.serve_active_only = true).await;
    rig.active_signers(0..1);
    wait(2).await;
    assert!(rig.request(0).await.is_some() && rig.request(1).await.is_none());
    rig.active_signers(0..2);
    wait(2).await;
    assert!(rig.request(1).await.is_some());
}

#[actix_rt::test]
async fn a_push_is_reset_and_an_unknown_request_is_named() {
    let rig = Rig::new().await;
    for (first, reply) in [(Frames::begin(1), None), (vec![9], Some("error: unknown message type"))]
    {
        let mut frames = Frames(rig.hub.join(id(0)).open(id(NODE), PROTOCOL).await.unwrap());
        frames.send(&first).await.unwrap();
        assert_eq!(frames.receive().await.ok(), reply.map(Vec::from));
    }
}
