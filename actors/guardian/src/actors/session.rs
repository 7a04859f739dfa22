//! The exchanges of a signing session, and the checks of what they bring.

use std::sync::Arc;

use super::line::Line;
use crate::call::Receipt;
use crate::error::{Error, Rule};
use crate::keys::{Hash, PublicKey};
use crate::payload::Payload;
use crate::threshold::message::{
    Basis, Commitment, Commitments, KeyReply, KeyStep, SignatureShare,
};
use crate::threshold::roast::Parts;
use crate::threshold::scheme::ThresholdSignature;
use crate::threshold::suite::interface::Session;

/// A guardian's reply, once it is checked.
pub(super) enum Answer {
    Committed(Commitment),
    Signed(SignatureShare),
    BadShare,
    Withheld,
}

pub(super) async fn commit(
    line: &Line,
    guardian: PublicKey,
    approval: Option<Receipt>,
) -> Result<Answer, Error> {
    let approval = approval.ok_or(Rule::NotApproved)?;
    let request = Hash::of(approval.request());
    let commitment = match line.call(guardian, KeyStep::Commit(approval.into())).await? {
        KeyReply::Committed(commitment) => commitment,
        KeyReply::Withheld => return Ok(Answer::Withheld),
        _ => return Err(wrong_reply()),
    };
    let roster = line.roster.clone();
    let check = move || {
        commitment.is_sound(&roster, &guardian, request).then_some(Answer::Committed(commitment))
    };
    line.scope.blocking("check a commitment", check).await?.ok_or_else(wrong_reply)
}

/// The other signers check it too, so a bad one would spoil their session.
/// Asks each signer for its share, and reports each answer as it comes.
pub(super) async fn run_session(
    line: &Line,
    request: Vec<u8>,
    commitments: Commitments,
    report: impl Fn(PublicKey, Result<Answer, Error>),
) {
    let id = Basis::of(&line.roster).session_id(line.roster.group(), &request, &commitments);
    let hash = Hash::of(&request);
    let session = open_session(line, request.clone(), commitments.clone()).await.ok();
    let step = KeyStep::Sign { request: Payload(request), commitments: commitments.clone() };
    let asks = commitments.keys().map(async |&guardian| {
        let answer = ask_for_share(line, guardian, step.clone(), id, hash, session.clone()).await;
        report(guardian, answer);
    });
    futures::future::join_all(asks).await;
}

async fn ask_for_share(
    line: &Line,
    guardian: PublicKey,
    step: KeyStep,
    id: Hash,
    request: Hash,
    session: Option<Arc<dyn Session>>,
) -> Result<Answer, Error> {
    let session = session.ok_or(Error::Interrupted)?;
    let part = match line.call(guardian, step).await? {
        KeyReply::Signed(part) => part,
        KeyReply::Withheld => return Ok(Answer::Withheld),
        _ => return Err(wrong_reply()),
    };
    let roster = line.roster.clone();
    let check = move || {
        let statement = SignatureShare::statement(roster.group(), id, &part.share, &part.next);
        guardian.verify(&statement, &part.signature)?;
        let sharing = roster.sharing().ok_or(Rule::NoThresholdKey)?;
        let place = sharing.place(&guardian).ok_or(Rule::NoShare)?;
        let is_valid =
            session.is_share(place, &part.share) && part.next.is_sound(&roster, &guardian, request);
        Ok(if is_valid { Answer::Signed(part) } else { Answer::BadShare })
    };
    line.scope.blocking("check a share", check).await?
}

async fn open_session(
    line: &Line,
    request: Vec<u8>,
    commitments: Commitments,
) -> Result<Arc<dyn Session>, Error> {
    let roster = line.roster.clone();
    let open = move || {
        let sharing = roster.sharing().ok_or(Rule::NoThresholdKey)?;
        Ok(sharing.scheme.suite().session(sharing, &request, &commitments)?)
    };
    line.scope.blocking("open a session", open).await?
}

pub(super) async fn aggregate(
    line: &Line,
    request: Vec<u8>,
    commitments: Commitments,
    parts: Parts,
) -> Result<ThresholdSignature, Error> {
    let session = open_session(line, request, commitments).await?;
    let roster = line.roster.clone();
    let add_up = move || {
        let sharing = roster.sharing().ok_or(Rule::NoThresholdKey)?;
        Ok(session.aggregate(sharing, &parts)?)
    };
    line.scope.blocking("aggregate a signature", add_up).await?
}

fn wrong_reply() -> Error {
    Error::Invalid("its reply is not what was asked for".into())
}
