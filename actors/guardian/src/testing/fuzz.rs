//! Feeds arbitrary bytes to every parser, and what they accept to the checks behind them.

use std::sync::LazyLock;
use std::time::Duration;

use futures::FutureExt;
use reknit_net::Stream;

use super::cluster::{founded, key, peer, signed};
use super::key_samples;
use crate::call::{Call, Receipt};
use crate::duty::Duty;
use crate::folder;
use crate::keys::{Hash, Statement};
use crate::payload::Payload;
use crate::roster::bundle::Bundle;
use crate::roster::chain::Roster;
use crate::roster_file::RosterFile;
use crate::schedule::timeline::TimelineFile;
use crate::store::Passes;
use crate::threshold::ceremony::check_reply;
use crate::threshold::message::{CeremonyPlan, KeyReply, KeyStep};
use crate::threshold::scheme::{Scheme, ThresholdKey};
use crate::threshold::shares::Shares;
use crate::timing::Timing;
use crate::turn::Outcome;
use crate::validator::message::{self, Answer, SignRequest};
use crate::validator::privval;
use crate::validator::refusal::Refusal;
use crate::validator::signable::Signable;
use crate::wire::{self, Hello, Reply, Request};

static ROSTER: LazyLock<Roster> = LazyLock::new(|| {
    let serial = Timing { overlap: false, ..Timing::default() };
    Roster::from_bundle(&founded(3, serial)).expect("a valid roster")
});

/// Parses `data` as a frame, as each message and as each file. It must never panic.
pub fn fuzz(data: &[u8]) {
    let mut stream: Stream = Box::new(futures::io::Cursor::new(data.to_vec()));
    let framed = wire::read::<Request>(&mut stream).now_or_never().and_then(Result::ok);
    match framed.or_else(|| serde_json::from_slice(data).ok()) {
        Some(Request::Call(signed)) => {
            let _ = signed.verify(&ROSTER);
            let _ = Duty::default().admit(&signed.call, &ROSTER, Duration::ZERO);
        }
        Some(Request::Sync { bundle, from, .. }) => {
            ROSTER.page(from);
            check_bundle(&bundle);
        }
        Some(
            Request::Submit { hello, .. }
            | Request::Sign { hello, .. }
            | Request::Keygen { hello, .. }
            | Request::Relay { hello, .. }
            | Request::Cosign { hello }
            | Request::Forward { hello }
            | Request::Refresh { hello },
        ) => drop(hello.verify(ROSTER.group(), peer(0))),
        Some(Request::Key(call)) => match call.step {
            KeyStep::Deal { plan, openings } | KeyStep::Confirm { plan, openings, .. } => {
                drop(plan.verify_openings(&ROSTER, &openings));
            }
            KeyStep::Commit(receipt) => drop(receipt.verify(&ROSTER)),
            _ => {}
        },
        Some(Request::Status { .. } | Request::Token) | None => {}
    }
    match serde_json::from_slice(data) {
        Ok(Reply::Response(response)) => drop(call(true).verify_response(&response)),
        Ok(Reply::Roster { bundle, .. }) => check_bundle(&bundle),
        Ok(Reply::Receipt(receipt)) => drop(receipt.verify(&ROSTER)),
        Ok(Reply::Key(reply)) => check_key_reply(&reply),
        _ => {}
    }
    serde_json::from_slice(data).iter().for_each(check_bundle);
    check_validator_messages(data);
    for receipt in serde_json::from_slice::<Vec<Receipt>>(data).unwrap_or_default() {
        let _ = receipt.verify(&ROSTER);
    }
    for file in serde_json::from_slice::<TimelineFile>(data).into_iter() {
        file.timelines.iter().for_each(|timeline| drop(timeline.simulate_within(10_000)));
    }
    drop((
        folder::decode::<RosterFile>(data),
        folder::decode::<Duty>(data),
        folder::decode::<Passes>(data),
        folder::decode::<Shares>(data),
    ));
}

fn check_validator_messages(data: &[u8]) {
    drop((serde_json::from_slice::<message::Call>(data), serde_json::from_slice::<Answer>(data)));
    drop(Signable::parse(data));
    let key = ThresholdKey { scheme: Scheme::Ed25519, public_key: key(1).public() };
    let envelope = prost::Message::decode(data).map_err(Refusal::malformed);
    let sign = async |request: SignRequest| Err(Refusal::malformed(request.signable.place));
    let chain = "chain".parse().expect("a valid id");
    privval::answer(envelope, &key, chain, sign).now_or_never();
}

fn check_key_reply(reply: &KeyReply) {
    for scheme in [Scheme::Ed25519, Scheme::Bip340] {
        let plan = CeremonyPlan { nonce: Hash([0; 32]), scheme, validator: None };
        for step in [KeyStep::Open(plan), KeyStep::Deal { plan, openings: Vec::new() }] {
            let _ = check_reply(&ROSTER, key(1).public(), &step, reply);
        }
        if let KeyReply::Committed(commitment) = reply {
            scheme.suite().is_commitment(&commitment.points);
        }
    }
}

fn check_bundle(bundle: &Bundle) {
    drop((bundle.subject(), Roster::from_bundle(bundle), ROSTER.merged(bundle)));
}

pub(crate) fn call(offer: bool) -> Call {
    Call {
        group: ROSTER.group(),
        pass: 7,
        nonce: Hash([9; 32]),
        record: ROSTER.group(),
        guardian: key(1).public(),
        pace: Timing::default().pace(),
        request: offer.then(|| Payload(b"ask".into())),
    }
}

pub(crate) fn messages() -> (Vec<Request>, Vec<Reply>) {
    let group = ROSTER.group();
    let hello = Hello::new(&key(1), ROSTER.group(), peer(1));
    let mut bundle = signed(ROSTER.head().child(), [1, 2]);
    bundle.records[0].refuse(&key(3));
    bundle.freezes = ROSTER.freeze_vote(&key(1)).expect("a member").freezes;
    let offer = call(true).sign(&key(0));
    let outcome = Outcome::approved("yes");
    let result = offer.call.respond(&key(1), Some(outcome.clone()));
    let requests = vec![
        Request::Call(call(false).sign(&key(0))),
        Request::Call(offer.clone()),
        Request::Sync {
            hello: Some(hello.clone()),
            from: 2,
            bundle: bundle.clone(),
            sharing: None,
        },
        Request::Status { group },
        Request::Submit { hello: hello.clone(), request: Payload(b"ask".into()) },
    ];
    let replies = vec![
        Reply::Response(call(false).respond(&key(1), None)),
        Reply::Response(result.clone()),
        Reply::Roster {
            hello: Some(hello),
            version: 1,
            head: group,
            bundle,
            sharing: None,
            is_catching_up: false,
        },
        Reply::Accepted,
        Reply::Receipt(Receipt { offer, outcome, signature: result.signature }.into()),
        Reply::Finished,
        Reply::NotCoordinator,
        Reply::Refused("no".into()),
    ];
    (requests, replies)
}

pub(crate) fn key_messages() -> (Vec<Request>, Vec<Reply>, Vec<Statement>) {
    let offer = call(true).sign(&key(0));
    let outcome = Outcome::approved("yes");
    let signature = offer.call.respond(&key(1), Some(outcome.clone())).signature;
    key_samples::samples(&ROSTER, Receipt { offer, outcome, signature })
}

/// Valid inputs for [`fuzz`], to start a corpus with.
pub fn fuzz_seeds() -> Vec<Vec<u8>> {
    let timelines = r#"{"timelines":[{"id":"a","params":{"L":9,"G":6,"S":3,"I":1,"P":1},"pass_count":2,
        "guardians":[{"name":"A","online":[[1,null]],"turn":2},{"name":"B","online":[],"turn":null}],
        "inputs":[{"at":4,"kind":"crash","until":5},{"at":6,"kind":"freeze"}]}]}"#;
    let (mut requests, mut replies) = messages();
    let (key_requests, key_replies, _) = key_messages();
    requests.extend(key_requests);
    replies.extend(key_replies);
    let frames = requests.iter().map(frame).chain(replies.iter().map(frame));
    let files = [crate::json::pretty(&ROSTER.bundle()).into(), timelines.into()];
    frames.flat_map(|frame| [frame[4..].to_vec(), frame]).chain(files).collect()
}

/// A message as it goes on the wire.
pub(crate) fn frame(message: &impl serde::Serialize) -> Vec<u8> {
    reknit_net::framing::encode(&[&wire::body(message)])
}
