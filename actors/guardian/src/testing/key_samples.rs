//! A sample of each message about the threshold key. The bytes in them are well formed, no more.

use super::cluster::{key, peer};
use crate::call::Receipt;
use crate::keys::{Hash, Statement};
use crate::payload::Payload;
use crate::roster::chain::Roster;
use crate::threshold::certificate::Certificate;
use crate::threshold::message::{
    Basis, CeremonyPlan, Commitment, Commitments, Dealing, KeyReply, KeyStep, Opening, Piece,
    Route, SignatureShare,
};
use crate::threshold::scheme::{Scheme, ThresholdSignature};
use crate::threshold::sharing::Sharing;
use crate::threshold::signing::SigningStep;
use crate::wire::{Hello, KeyCall, Reply, Request};

fn bytes(byte: u8) -> Payload {
    Payload(vec![byte; 32])
}

/// Requests, replies, and the statements that are signed or hashed in them.
pub(crate) fn samples(
    roster: &Roster,
    receipt: Receipt,
) -> (Vec<Request>, Vec<Reply>, Vec<Statement>) {
    let group = roster.group();
    let guardian = key(1).public();
    let basis = Basis { record: group, sharing: Some(Hash([1; 32])) };
    let plan = CeremonyPlan { nonce: Hash([2; 32]), scheme: Scheme::Bip340, validator: None };
    let sign = |statement: &Statement| key(1).sign(statement);

    let opened = Opening::statement(group, plan.id(roster), &bytes(3), &bytes(4));
    let opening =
        Opening { channel: bytes(3), package: bytes(4), signature: sign(&opened), proof: None };
    let openings = vec![opening.clone()];
    let transcript = plan.transcript(roster, &openings);
    let route = Route { group, transcript, dealer: guardian, recipient: key(2).public() };
    let dealt = route.statement(&bytes(5), &bytes(6));
    let pieces = vec![Piece { sealed: bytes(6), signature: sign(&dealt) }];
    let dealing = Dealing { commitment: bytes(5), pieces, mark: None };
    let parcels = dealing.parcel(0).map(|parcel| (guardian, parcel)).into_iter().collect();
    let sharing = Sharing {
        record: group,
        version: 1,
        generation: 1,
        transcript,
        scheme: Scheme::Ed25519,
        verifying_key: Payload(key(9).public().0.into()),
        threshold: 2,
        holders: roster.head().guardians.clone(),
        verifying_shares: vec![bytes(7); 3],
        frozen: None,
        internal_key: None,
        validator: None,
    };
    let confirmed = sharing.statement(group);
    let confirmations = (1..=3).map(|n| (key(n).public(), key(n).sign(&confirmed))).collect();
    let bundle = roster.bundle_of_key(Certificate {
        sharing: sharing.clone(),
        confirmations,
        branch: Vec::new(),
    });
    let committed = |byte| basis.commitment_statement(group, Hash::of(b"ask"), &bytes(byte));
    let commitment = |byte| Commitment { points: bytes(byte), signature: sign(&committed(byte)) };
    let commitments = Commitments::from([(guardian, commitment(8))]);
    let session = basis.session_id(group, b"ask", &commitments);
    let signed = SignatureShare::statement(group, session, &bytes(9), &commitment(10));

    let hello = Hello::new(&key(0), group, peer(0));
    let request = Payload(b"ask".into());
    let mut requests = vec![
        Request::Sync { hello: None, from: 2, bundle, sharing: basis.sharing },
        Request::Sign { hello: hello.clone(), request: request.clone() },
        Request::Keygen { hello: hello.clone(), scheme: Scheme::Ed25519, chain: None },
    ];
    let steps = [
        KeyStep::Check,
        KeyStep::Open(plan),
        KeyStep::Deal { plan, openings: openings.clone() },
        KeyStep::Confirm { plan, openings, parcels },
        KeyStep::Commit(receipt.clone().into()),
        KeyStep::Sign { request, commitments },
    ];
    let call =
        |step| Request::Key(KeyCall { hello: hello.clone(), basis, step, count: None }.into());
    requests.extend(steps.map(call));

    let mut replies = vec![Reply::Generated(sharing.key())];
    let steps = [
        SigningStep::Receipt(receipt.into()),
        SigningStep::BadShare(guardian),
        SigningStep::Signed(ThresholdSignature([11; 64])),
        SigningStep::Unsigned("no".into()),
    ];
    replies.extend(steps.map(Reply::Signing));
    let answers = [
        KeyReply::Holds(true),
        KeyReply::Opened(opening),
        KeyReply::Dealt(dealing),
        KeyReply::Confirmed { sharing: sharing.into(), signature: sign(&confirmed) },
        KeyReply::Accuses(guardian),
        KeyReply::Committed(commitment(8)),
        KeyReply::Signed(SignatureShare {
            share: bytes(9),
            next: commitment(10),
            signature: sign(&signed),
        }),
        KeyReply::Withheld,
    ];
    replies.extend(answers.map(Reply::Key));
    (requests, replies, vec![opened, dealt, confirmed, signed, committed(8)])
}
