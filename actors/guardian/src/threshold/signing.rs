//! A request for a signature: what its sender sees, and when it has become hopeless.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::{Stream, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::scheme::ThresholdSignature;
use crate::call::Receipt;
use crate::error::{Error, Rule};
use crate::keys::PublicKey;
use crate::turn::Verdict;
use crate::view::View;

/// News of one request for a signature.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SigningStep {
    /// A guardian took its turn.
    Receipt(Box<Receipt>),
    /// This guardian signed a share that is not valid. Signing goes on without it.
    BadShare(PublicKey),
    /// The signature.
    Signed(ThresholdSignature),
    /// There will be no signature, for this reason.
    Unsigned(String),
}

/// The steps of one request. Receipts go on after the signature, until every guardian has given
/// one. Dropping it withdraws the request.
#[derive(Debug)]
pub struct Signing(pub(crate) mpsc::Receiver<SigningStep>);

impl Signing {
    /// Waits for the signature alone. That has no time limit: guardians who are away may return.
    pub async fn signature(mut self) -> Result<ThresholdSignature, Error> {
        while let Some(step) = self.next().await {
            match step {
                SigningStep::Signed(signature) => return Ok(signature),
                SigningStep::Unsigned(reason) => return Err(Error::Unsigned(reason)),
                SigningStep::Receipt(_) | SigningStep::BadShare(_) => {}
            }
        }
        Err(Error::Interrupted)
    }
}

impl Stream for Signing {
    type Item = SigningStep;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<SigningStep>> {
        self.0.poll_recv(task)
    }
}

/// Where each guardian stands on one request.
#[derive(Default)]
pub(crate) struct Tally {
    approvals: BTreeMap<PublicKey, Receipt>,
    not_approving: BTreeSet<PublicKey>,
    withholding: BTreeSet<PublicKey>,
    lying: BTreeSet<PublicKey>,
    /// No more receipts will come.
    pub is_closed: bool,
}

impl Tally {
    pub fn note(&mut self, receipt: &Receipt) {
        if receipt.outcome().verdict == Verdict::Approved {
            self.approvals.insert(receipt.guardian(), receipt.clone());
        } else {
            self.not_approving.insert(receipt.guardian());
        }
    }

    pub fn note_withheld(&mut self, guardian: PublicKey) {
        self.approvals.remove(&guardian);
        self.withholding.insert(guardian);
    }

    pub fn note_bad_share(&mut self, guardian: PublicKey) {
        self.approvals.remove(&guardian);
        self.lying.insert(guardian);
    }

    /// The approvals of those who may yet sign.
    pub fn approvals(&self) -> &BTreeMap<PublicKey, Receipt> {
        &self.approvals
    }

    /// Why the guardians cannot sign, if it is settled that they can't.
    pub fn shortfall(&self, view: &View) -> Option<String> {
        let head = view.roster.head();
        let reasons = [
            (&self.not_approving, "did not approve"),
            (&self.withholding, "withheld a share, having voted to freeze"),
            (&self.lying, "sent a bad share"),
        ];
        let may_sign = |guardian: &&PublicKey| {
            let is_out = reasons.iter().any(|(those, _)| those.contains(guardian));
            self.approvals.contains_key(guardian) || !(is_out || self.is_closed)
        };
        if head.guardians.iter().filter(may_sign).count() >= head.threshold {
            return None;
        }
        let seats = head.guardians.len();
        let mut text = format!("it takes {} of the {seats} guardians", head.threshold);
        for (those, what) in reasons.iter().filter(|(those, _)| !those.is_empty()) {
            text += &format!(", and {} {what} ({})", those.len(), PublicKey::names(*those));
        }
        Some(text)
    }
}

/// Checks that the node of `key` may have anything signed in `epoch`.
pub(crate) fn check_may_sign(view: &View, key: Option<PublicKey>, epoch: u64) -> Result<(), Rule> {
    let head = view.roster.head();
    if key != Some(head.coordinator) {
        return Err(Rule::NotCoordinator);
    }
    if view.roster.sharing().is_none() {
        return Err(Rule::NoThresholdKey);
    }
    if view.roster.validator_chain().is_some() {
        return Err(Rule::ValidatorOnly);
    }
    if view.frozen || head.epoch != epoch {
        return Err(Rule::Frozen);
    }
    Ok(())
}
