//! The signed messages of a pass: probes, offers, answers and results.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Rule};
use crate::json;
use crate::keys::{Hash, PublicKey, Signature, Statement};
use crate::payload::{Payload, check_size};
use crate::private_key::Key;
use crate::roster::chain::Roster;
use crate::timing::Pace;
use crate::turn::Outcome;

/// The pass id of an offer that belongs to no pass.
pub(crate) const OUT_OF_TURN: u64 = 0;

/// A probe or, with a request, an offer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Call {
    pub group: Hash,
    pub pass: u64,
    pub nonce: Hash,
    pub record: Hash,
    pub guardian: PublicKey,
    pub pace: Pace,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Payload>,
}

impl Call {
    pub fn statement(&self) -> Statement {
        let kind = if self.request.is_some() { "offer" } else { "probe" };
        let statement = Statement::new(kind, Some(self.group))
            .number(self.pass)
            .bytes(self.nonce)
            .bytes(self.record)
            .bytes(self.guardian);
        let statement = self.pace.append_to(statement);
        self.request.iter().fold(statement, |statement, request| statement.bytes(&request.0))
    }

    /// What the guardian signs: an answer or, with an outcome, a result.
    pub fn response(&self, outcome: Option<&Outcome>) -> Statement {
        let about = |kind| Statement::new(kind, Some(self.group)).bytes(self.statement().hash());
        match outcome {
            None => about("answer"),
            Some(outcome) => about("result").number(outcome.verdict as u64).bytes(&outcome.output),
        }
    }

    pub fn respond(&self, key: &Key, outcome: Option<Outcome>) -> Response {
        Response { signature: key.sign(&self.response(outcome.as_ref())), outcome }
    }

    /// Checks that `response` is the named guardian's, to this very call.
    pub fn verify_response(&self, response: &Response) -> Result<(), Error> {
        match (&self.request, &response.outcome) {
            (None, None) => {}
            (Some(_), Some(outcome)) => check_size("the output", &outcome.output)?,
            _ => return Err(Error::Invalid("the response is of the wrong kind".into())),
        }
        self.guardian.verify(&self.response(response.outcome.as_ref()), &response.signature)
    }

    pub fn sign(self, coordinator: &Key) -> SignedCall {
        SignedCall { signature: coordinator.sign(&self.statement()), call: self }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SignedCall {
    pub call: Call,
    pub signature: Signature,
}

impl SignedCall {
    /// Checks that it comes from the coordinator of the record that it names, and keeps to it.
    pub fn verify(&self, roster: &Roster) -> Result<(), Error> {
        let call = &self.call;
        if call.group != roster.group() {
            return Err(Error::OtherGroup { expected: roster.group(), found: call.group });
        }
        let record = roster.record(call.record).ok_or(Rule::UnknownRecord)?;
        if !record.seats(&call.guardian) {
            return Err(Rule::NotMember(call.guardian).into());
        }
        call.request.iter().try_for_each(|request| check_size("the request", &request.0))?;
        record.coordinator.verify(&call.statement(), &self.signature)?;
        if let Some(how) = call.pace.shortens(&record.timing.pace()) {
            return Err(Rule::ShortensRecord(how).into());
        }
        call.pace.validate()
    }
}

/// An answer or, with an outcome, a result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Response {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    pub signature: Signature,
}

/// A guardian's signed result, with the offer that it answers. It verifies offline.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    pub(crate) offer: SignedCall,
    pub(crate) outcome: Outcome,
    pub(crate) signature: Signature,
}

impl Receipt {
    /// Who took the turn.
    pub fn guardian(&self) -> PublicKey {
        self.offer.call.guardian
    }

    /// In which pass, or 0 if it was asked to sign out of turn.
    pub fn pass(&self) -> u64 {
        self.offer.call.pass
    }

    /// Under which record.
    pub fn record(&self) -> Hash {
        self.offer.call.record
    }

    /// What was asked.
    pub fn request(&self) -> &[u8] {
        self.offer.call.request.as_ref().map_or(&[], |request| &request.0)
    }

    /// What came of it.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// Checks the coordinator's and the guardian's signatures against `roster`.
    pub fn verify(&self, roster: &Roster) -> Result<(), Error> {
        self.offer.verify(roster)?;
        let response = Response { outcome: Some(self.outcome.clone()), signature: self.signature };
        self.offer.call.verify_response(&response)
    }

    /// Reads a file of receipts, without verifying them.
    pub fn load_all(path: &Path) -> Result<Vec<Self>, Error> {
        json::load(path, "a receipts file")
    }

    /// Writes a file of receipts.
    pub fn save_all(receipts: &[Self], path: &Path) -> Result<(), Error> {
        json::save(path, &receipts)
    }
}
