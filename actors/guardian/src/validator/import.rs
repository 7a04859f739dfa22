//! Deals the key of a validator that exists to the guardians.
//!
//! It is a reshare with one dealer, which holds the whole key and speaks with the coordinator's. The
//! dealer runs the ceremony itself, so the key reaches no other process, not even the coordinator's node.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::Instant;

use super::chain::Validator;
use super::original::FileSigner;
use super::testimony::Testimony;
use crate::error::{Error, Rule};
use crate::keys::{Hash, PublicKey};
use crate::private_key::Key;
use crate::roster::chain::Roster;
use crate::threshold::ceremony::{Ceremony, Failure, check_reply};
use crate::threshold::certificate::{Certificate, check_can_hold};
use crate::threshold::message::{CeremonyPlan, Dealing, KeyReply, KeyStep, Opening};
use crate::threshold::participant::{Setback, deal_share};
use crate::threshold::scheme::Scheme;

/// Runs the ceremony, with `call` as the way to each guardian. It waits for all of them, and tells
/// `waiting_for` who is missing.
pub(crate) async fn deal(
    roster: Arc<Roster>,
    coordinator: &Key,
    original: &FileSigner,
    call: impl AsyncFn(PublicKey, KeyStep) -> Result<KeyReply, Error>,
    mut waiting_for: impl FnMut(Vec<PublicKey>),
) -> Result<Certificate, Error> {
    check_can_hold(roster.head())?;
    if roster.sharing().is_some() {
        return Err(Rule::HasKey.into());
    }
    if roster.is_frozen() {
        return Err(Rule::Frozen.into());
    }
    let validator = Validator { chain: original.chain, imported: Some(original.key().public_key) };
    let plan = CeremonyPlan {
        nonce: Hash(rand::random()),
        scheme: Scheme::Ed25519,
        validator: Some(validator),
    };
    let origin = Instant::now();
    let mut ceremony = Ceremony::new(origin.elapsed(), roster.clone(), plan, &BTreeSet::new());
    loop {
        // One at a time, since a node gives a command few streams.
        for (guardian, step) in ceremony.due(origin.elapsed()).map_err(failed)? {
            let reply = match &step {
                KeyStep::Deal { openings, .. } => {
                    split(&roster, coordinator, original, &plan, openings).map(KeyReply::Dealt)
                }
                _ => call(guardian, step.clone()).await,
            };
            let reply =
                reply.and_then(|it| check_reply(&roster, guardian, &step, &it).map(|()| it));
            if let Some(ending) = ceremony.replied(origin.elapsed(), guardian, reply) {
                return ending.map_err(failed);
            }
            waiting_for(ceremony.awaited());
        }
        tokio::time::sleep_until(origin + ceremony.next_wake().unwrap_or_default()).await;
    }
}

fn split(
    roster: &Roster,
    coordinator: &Key,
    original: &FileSigner,
    plan: &CeremonyPlan,
    openings: &[Opening],
) -> Result<Dealing, Error> {
    let dealing = match deal_share(coordinator, roster, &original.scalar, plan, openings) {
        Ok(dealing) => dealing,
        Err(Setback::Error(error)) => return Err(error),
        Err(Setback::Culprit(guardian)) => {
            return Err(Error::Invalid(format!("what {guardian:.10} sent is not sound")));
        }
    };
    let transcript = plan.transcript(roster, openings);
    let mark = Testimony::new(coordinator, roster, transcript, original.mark.clone(), true);
    Ok(Dealing { mark: Some(mark), ..dealing })
}

fn failed(failure: Failure) -> Error {
    let cause = match failure {
        Failure::Accused { by, .. } => format!("{by:.10} says that its piece is not sound"),
        Failure::Other(cause) => cause,
    };
    Error::Invalid(format!("the key was not imported, and this can be run again: {cause}"))
}
