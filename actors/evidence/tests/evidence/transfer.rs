//! One attempt: frames, spooling and importing.

use bytesize::ByteSize;
use futures::StreamExt;
use reknit_evidence::testing::{Frames, Script, samples};
use reknit_evidence::{Ending, Event, Item, PROTOCOL, Reason};

use crate::rig::*;

#[actix_rt::test]
async fn frames_are_acknowledged_at_once_and_done_waits_for_the_workers() {
    let rig = Rig::with(|setup| setup.config.import_workers = 2).await;
    rig.host.answers().admission_delay = secs(2);
    rig.peers(0..1, Script::Busy);
    let mut incoming = rig.hub.join(id(0)).accept(PROTOCOL);
    rig.set_active(true);
    let mut frames = Frames(incoming.next().await.unwrap().1);
    frames.receive().await.unwrap();
    frames.exchange(&Frames::begin(20), b"ack_begin").await.unwrap();
    for index in 0..20 {
        let ack = frames.send_batch(index, &samples::batch(index as i64 + 1)).await.unwrap();
        assert_eq!(ack, secs(0));
    }
    wait(1).await;
    assert_eq!(rig.alive("ImportWorker"), 2);
    let files = std::fs::read_dir(rig.datadir.path().join("evidence")).unwrap();
    assert_eq!(files.count(), 2, "beside the database and its lock, no spool file has a name");
    assert_eq!(frames.exchange(&[5], b"done").await.unwrap().as_secs(), 19);
    assert_eq!((rig.held().await.len(), rig.alive("ImportWorker")), (20, 0));
}

/// THORNode 3.22's Bifrost waits 40 s for `done`, and then drops the stream.
#[actix_rt::test]
async fn an_import_that_outlasts_the_peers_patience_still_completes() {
    let mut rig = Rig::with(|setup| setup.config.import_workers = 2).await;
    rig.host.answers().admission_delay = secs(9);
    rig.peers(0..1, Script::Busy);
    let mut incoming = rig.hub.join(id(0)).accept(PROTOCOL);
    rig.set_active(true);
    let mut frames = Frames(incoming.next().await.unwrap().1);
    frames.receive().await.unwrap();
    frames.exchange(&Frames::begin(20), b"ack_begin").await.unwrap();
    for index in 0..20 {
        frames.send_batch(index, &samples::batch(index as i64 + 1)).await.unwrap();
    }
    assert!(frames.exchange(&[5], b"done").await.unwrap() < secs(40));
    drop(frames);
    let counts = rig.follow().await.report.counts;
    assert_eq!((counts.requests, counts.completed_non_empty), (1, 1));
    assert_eq!(rig.held().await.len(), 20);
}

#[actix_rt::test]
async fn a_bad_frame_fails_that_attempt_only() {
    let mut rig = Rig::new().await;
    let frames = |payloads: &[&[u8]]| payloads.iter().flat_map(|one| Frames::frame(one)).collect();
    let (one, header) = (&Frames::begin(1)[..], &Frames::header(0, 2)[..]);
    let cases: [(Vec<u8>, &str); 12] = [
        (vec![0xff; 4], "a frame of 4294967295 bytes"),
        (frames(&[b""]), "expected the batch count"),
        (frames(&[b"error: \x1b[2J"]), "error: \\x1b[2J"),
        (frames(&[header]), "expected the batch count"),
        (frames(&[one, &Frames::header(1, 2)]), "header"),
        (frames(&[one, &Frames::header(0, 20_000_000)]), "within 20 MB"),
        (frames(&[one, &[5]]), "header"),
        (frames(&[one, header, &[4, 0]]), "a frame of 2 bytes"),
        (frames(&[one, header, &[9, 0, 0]]), "expected a batch"),
        (frames(&[one, header, &[4, 0x0a, 0x7f], &[5]]), "cut off"),
        (frames(&[one, &Frames::header(0, 0), &[4], header]), "expected the end"),
        ([frames(&[one, header]), vec![3, 0, 0, 0, 4]].concat(), "took longer"),
    ];
    rig.peers(0..1, Script::Serve(vec![samples::batch(1)]));
    for (bytes, expected) in cases {
        rig.peers(1..2, Script::Raw(bytes));
        rig.restart().await;
        let Run { report, attempts, .. } = rig.collect().await;
        let (_, ending, error) = attempts.iter().find(|(peer, ..)| *peer == id(1)).unwrap();
        assert!(*ending == Ending::Failed && error.contains(expected), "{expected}: {error}");
        assert_eq!(report.counts.completed_non_empty, 1);
    }
}

#[actix_rt::test]
async fn trickling_gains_no_time() {
    let mut rig = Rig::new().await;
    rig.peers(0..1, Script::Trickle(Frames::frame(&Frames::begin(0))));
    let (ending, error, took) = rig.first_attempt().await;
    assert_eq!((ending, took.as_secs()), (Ending::Failed, 40), "{error}");
}

#[actix_rt::test]
async fn a_failed_transfer_cancels_its_workers_before_it_reports() {
    let mut rig = Rig::new().await;
    rig.host.answers().admission_delay = secs(9);
    rig.peers(0..1, Script::DieAfter(vec![samples::batch(1), samples::batch(2)]));
    let (ending, _, took) = rig.first_attempt().await;
    assert_eq!((ending, took.as_secs(), rig.alive("ImportWorker")), (Ending::Failed, 1, 0));
    assert_eq!(rig.recorder.count("ImportWorker", "ImportBatch"), 2);
}

#[actix_rt::test]
async fn past_the_spool_quota_the_attempt_fails_and_gives_its_space_back() {
    let mut rig = Rig::with(|setup| setup.config.spool_quota = ByteSize::kib(100)).await;
    let large = |number| {
        Item::encode_state([&samples::signed(samples::tx("ETH", number, &[0; 30_000]), 0..1)])
    };
    rig.host.answers().admission_delay = secs(5);
    rig.peers(0..1, Script::Serve((0..12).map(large).collect()));
    let (ending, error, _) = rig.first_attempt().await;
    assert!(ending == Ending::Failed && error.contains("spool_quota"), "{error}");
    rig.peers(0..1, Script::Serve((0..3).map(large).collect()));
    assert_eq!(rig.follow().await.report.counts.requests, 2);
}

#[actix_rt::test]
async fn batches_over_the_memory_budget_are_imported_one_at_a_time() {
    let mut rig = Rig::with(|setup| setup.config.import_memory = ByteSize::kib(64)).await;
    let large = samples::signed(samples::tx("ETH", 0, &[0; 100_000]), 0..1);
    rig.host.answers().admission_delay = secs(5);
    rig.peers(0..3, Script::Serve(vec![Item::encode_state([&large])]));
    let Run { report, took, .. } = rig.collect().await;
    assert!(report.counts.completed_non_empty == 3 && took >= secs(15), "{took:?}");
}

#[actix_rt::test]
async fn a_frame_of_empty_attestations_is_rejected_without_a_verification() {
    let rig = Rig::new().await;
    let mut item = Item::new(samples::fee(1), Vec::new()).encode();
    item.extend([0x12, 0].repeat(200_000));
    let mut state = vec![0x12];
    prost::encode_length_delimiter(item.len(), &mut state).unwrap();
    let tally = rig.evidence.archive().import([state, item].concat()).await.unwrap();
    assert_eq!((counts(tally), rig.recorder.count("blocking", "verify")), ([0, 0, 200_000], 0));
}

#[actix_rt::test]
async fn a_batch_of_worthless_items_is_still_decoded_in_short_jobs() {
    let rig = Rig::new().await;
    let unknown_field = [&[0x7a, 100][..], &[0; 100]].concat();
    rig.evidence.archive().import(unknown_field.repeat(10_000)).await.unwrap();
    assert_eq!(rig.recorder.count("blocking", "decode batch"), 4);
}

#[actix_rt::test]
async fn a_temporary_failure_leaves_the_transfer_incomplete_and_later_items_import() {
    let mut rig = Rig::new().await;
    rig.host.answers().failing = vec![samples::fee(1)];
    rig.host.answers().refused = vec![samples::fee(3)];
    let first = [samples::batch(1), samples::batch(2)].concat();
    rig.peers(0..1, Script::Serve(vec![first, samples::batch(3), samples::batch(4)]));
    let (ending, error, _) = rig.first_attempt().await;
    assert!(ending == Ending::Partial && error.contains("the exchange ended"), "{error}");
    assert_eq!(counts(rig.status().await.pool.imported), [4, 0, 2]);
    rig.host.answers().failing.clear();
    assert_eq!(rig.follow().await.report.reason, Reason::NonEmptyCompletion);
    assert_eq!(counts(rig.status().await.pool.imported), [6, 4, 4]);
}

#[actix_rt::test]
async fn a_host_that_does_not_answer_is_a_temporary_failure() {
    let mut rig = Rig::new().await;
    rig.host.answers().admission_delay = secs(3600);
    rig.peers(0..1, Script::Serve(vec![samples::batch(1)]));
    let (ending, error, took) = rig.first_attempt().await;
    assert!(error.contains("host_timeout"), "{error}");
    assert_eq!((ending, took.as_secs()), (Ending::Failed, 10));
}

#[actix_rt::test]
async fn an_item_without_a_subject_voids_its_batch_and_no_other() {
    let mut rig = Rig::new().await;
    let voided = [samples::batch(1), vec![0x22, 0]].concat();
    rig.peers(0..1, Script::Serve(vec![voided, samples::batch(2)]));
    let (ending, error, _) = rig.first_attempt().await;
    assert!(ending == Ending::Partial && error.contains("the exchange ended"), "{error}");
    assert_eq!(rig.held().await, [samples::signed(samples::fee(2), 0..2)]);
}

#[actix_rt::test]
async fn ten_copies_at_once_are_verified_once() {
    let mut rig = Rig::new().await;
    rig.peers(0..10, Script::Serve((1..=4).map(samples::batch).collect()));
    assert_eq!(rig.collect().await.report.counts.completed_non_empty, 10);
    assert_eq!(counts(rig.status().await.pool.imported), [8, 72, 0]);
    assert_eq!(rig.recorder.count("blocking", "verify"), 4);
}

#[actix_rt::test]
async fn a_panic_in_an_import_is_one_failed_attempt() {
    let mut rig = Rig::new().await;
    for (height, (actor, message)) in (1..).zip([
        ("PeerAttempt", "*"),
        ("ImportWorker", "*"),
        ("blocking", "verify"),
        ("Pool", "Insert"),
        ("Budget", "Acquire"),
    ]) {
        rig.peers(0..1, Script::Serve(vec![samples::batch(height)]));
        rig.restart().await;
        rig.recorder.panic_on(actor, message);
        let counts = rig.collect().await.report.counts;
        assert_eq!((counts.failed, counts.completed_non_empty), (1, 1), "{actor}");
    }
}

#[actix_rt::test]
async fn a_release_lost_to_a_panic_leaks_no_budget() {
    let rig = Rig::with(|setup| setup.config.verify_threads = 1).await;
    rig.recorder.panic_on("Budget", "Release");
    for height in 1..3 {
        assert_eq!(rig.import(&[samples::signed(samples::fee(height), 0..1)]).await, [1, 0, 0]);
    }
    assert_eq!(rig.scope.census().restarts["Budget"], 1);
}

#[actix_rt::test]
async fn a_failed_write_is_reported_fails_the_attempt_and_is_made_again() {
    let mut rig = Rig::new().await;
    rig.peers(0..1, Script::Serve(vec![samples::batch(1)]));
    rig.recorder.panic_on("blocking", "save evidence");
    rig.set_active(true);
    while !matches!(rig.event().await, Event::StoreFailed(_)) {}
    assert!(rig.status().await.pool.store_error.is_some());
    let counts = rig.follow().await.report.counts;
    assert_eq!((counts.failed, counts.completed_non_empty), (1, 1));
    assert_eq!(rig.status().await.pool.store_error, None);
    rig.set_active(false);
    rig.restart().await;
    assert_eq!(rig.held().await.len(), 1);
}
