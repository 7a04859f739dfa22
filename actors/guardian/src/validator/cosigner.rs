//! A guardian's side of signing for a validator: it checks its mark, syncs it and gives its share in
//! one step.

use super::mark::{Fit, Mark};
use super::mark_keeper::MarkKeeper;
use super::message::{ANY_VOTE, Answer, Ask, Order, Outcome, Readiness, Signed};
use crate::error::{Error, Rule};
use crate::keys::{Hash, PublicKey};
use crate::limits::{MAX_EXTENSION, SESSION_PARTS, STOCK};
use crate::private_key::Key;
use crate::roster::chain::Roster;
use crate::secret::Secret;
use crate::threshold::message::{Basis, Commitment, Commitments};
use crate::threshold::signer::{check_signers, commit};

/// The unused nonces of one stream. They end with it, so no other coordinator and no later start can
/// name one.
#[derive(Default)]
pub(crate) struct Nonces {
    /// They are void once the record, the sharing or the mark's fence is another.
    drawn_under: Option<(Basis, Hash)>,
    unused: Vec<(Commitment, Secret)>,
}

impl Nonces {
    fn drop_void(&mut self, roster: &Roster, marks: &MarkKeeper) {
        let now = Some((Basis::of(roster), marks.fence()));
        if self.drawn_under != now {
            *self = Self { drawn_under: now, unused: Vec::new() };
        }
    }

    fn take(&mut self, own: &PublicKey, signers: &Commitments) -> Option<Secret> {
        let index = self.unused.iter().position(|(made, _)| Some(made) == signers.get(own))?;
        Some(self.unused.swap_remove(index).1)
    }
}

/// All that one call needs. Every method blocks.
pub(crate) struct Cosigner<'a> {
    pub key: &'a Key,
    pub roster: &'a Roster,
    /// Or why it gives none.
    pub share: Result<&'a Secret, Rule>,
    pub marks: &'a mut MarkKeeper,
    pub kept: &'a mut Option<Signed>,
    pub nonces: &'a mut Nonces,
}

impl Cosigner<'_> {
    /// Answers a call whose sender and basis have been checked.
    pub fn answer(&mut self, ask: Ask) -> Result<Answer, Error> {
        // Drawing and checking commitments is a quarter of the work, so shares do not wait for more than
        // the next session needs. The coordinator probes for the rest once it has its signature.
        let stock = if matches!(ask, Ask::Sign(_)) { SESSION_PARTS } else { STOCK };
        let outcome = match ask {
            Ask::Probe => Outcome::Done,
            Ask::Testify(challenge) => {
                Outcome::Testimony(self.marks.testify(self.key, self.roster, challenge))
            }
            Ask::Confirm(testimonies) => {
                self.marks.confirm(&self.key.public(), self.roster, &testimonies)?;
                Outcome::Done
            }
            Ask::Keep(signed) => {
                *self.kept = Some(signed);
                Outcome::Done
            }
            Ask::Sign(order) => match self.sign(&order) {
                Ok(outcome) => outcome,
                Err(error @ Error::Store(_)) => return Err(error),
                Err(error) => Outcome::Failed(error.for_peer()),
            },
        };
        Ok(Answer { outcome, readiness: self.readiness(stock)? })
    }

    fn sign(&mut self, order: &Order) -> Result<Outcome, Error> {
        let (own, roster, parts) = (self.key.public(), self.roster, order.parts());
        // The nonces go first, whatever comes of the call: the coordinator counts them as spent.
        self.nonces.drop_void(roster, self.marks);
        let nonces: Vec<_> = parts.iter().map(|(_, all)| self.nonces.take(&own, all)).collect();
        let share = self.share.clone()?;
        if self.marks.challenge(roster).is_some() {
            return Err(Rule::MarkUnconfirmed.into());
        }
        self.check(order)?;
        let is_above = match self.marks.mark().judge(&order.signable) {
            Ok(Fit::Above) => true,
            Ok(Fit::Repeat(last)) if *last == order.signable && !self.has_signature_for(order) => {
                false
            }
            _ => return Ok(self.marked()),
        };

        let sharing = roster.sharing().ok_or(Rule::NoThresholdKey)?;
        let place = sharing.place(&own).ok_or(Rule::NoShare)?;
        let mut shares = Vec::new();
        for ((message, signers), nonce) in parts.into_iter().zip(nonces) {
            let nonce = nonce.ok_or(Rule::SpentNonce)?;
            check_signers(roster, sharing, signers)?;
            for (signer, commitment) in signers.iter().filter(|(signer, _)| **signer != own) {
                commitment.verify(roster, signer, ANY_VOTE)?;
            }
            let session = sharing.scheme.suite().session(sharing, &message, signers)?;
            shares.push(session.sign(place, share, nonce)?);
        }
        if is_above {
            self.marks.raise([&Mark::Signed(order.signable.clone())])?;
        }
        Ok(Outcome::Shares(shares))
    }

    fn check(&self, order: &Order) -> Result<(), Error> {
        let is_sound = match &order.extension {
            Some((extension, _)) => {
                order.signable.takes_extension() && extension.0.len() <= MAX_EXTENSION
            }
            None => order.commitments.is_some(),
        };
        if !is_sound || Some(order.signable.chain) != self.roster.validator_chain() {
            return Err(Error::Invalid("this is no vote or proposal of the key's chain".into()));
        }
        Ok(())
    }

    /// Whether the order would make a second signature of the same bytes.
    fn has_signature_for(&self, order: &Order) -> bool {
        let is_it = |kept: &Signed| {
            kept.signable == order.signable
                && self.roster.threshold_key().is_some_and(|key| kept.is_by(&key))
        };
        order.commitments.is_some() && self.kept.as_ref().is_some_and(is_it)
    }

    fn marked(&self) -> Outcome {
        let mark = self.marks.mark().clone();
        let kept = self.kept.as_ref().filter(|kept| mark == Mark::Signed(kept.signable.clone()));
        Outcome::Marked { signature: kept.map(|kept| kept.signature), mark }
    }

    /// Also draws nonces, until it has `stock` of them.
    fn readiness(&mut self, stock: usize) -> Result<Readiness, Error> {
        self.nonces.drop_void(self.roster, self.marks);
        let share = match (self.marks.challenge(self.roster), &self.share) {
            (None, Ok(share)) => share,
            (Some(challenge), _) => {
                self.nonces.unused.clear();
                return Ok(Readiness::Unconfirmed(challenge));
            }
            (None, Err(rule)) => {
                self.nonces.unused.clear();
                return Ok(Readiness::Unable(rule.to_string()));
            }
        };
        let all = self.nonces.unused.is_empty();
        let mut commitments = Vec::new();
        while self.nonces.unused.len() < stock {
            let (commitment, secret) = commit(self.key, self.roster, share, ANY_VOTE)?;
            self.nonces.unused.push((commitment.clone(), secret));
            commitments.push(commitment);
        }
        Ok(Readiness::Ready { commitments, all })
    }
}
