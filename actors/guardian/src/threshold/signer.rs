//! A guardian's side of signing: what it may sign, and its nonces.
//!
//! A nonce used twice gives the share away. So nonces are never stored, where a restart or a
//! restored backup could bring one back, and each is removed before it is used.

use std::collections::VecDeque;

use super::message::{Basis, Commitment, Commitments, SignatureShare};
use super::sharing::Sharing;
use crate::call::Receipt;
use crate::error::{Error, Rule};
use crate::keys::Hash;
use crate::limits::MAX_NONCES;
use crate::private_key::Key;
use crate::roster::chain::Roster;
use crate::secret::Secret;
use crate::turn::Verdict;

#[derive(Default)]
pub(crate) struct Signer {
    /// Oldest first.
    nonces: VecDeque<Nonce>,
}

/// It exists only for a request that this guardian approved, and serves no other.
struct Nonce {
    commitment: Commitment,
    secret: Secret,
    request: Hash,
    basis: Basis,
}

impl Signer {
    pub fn commit(
        &mut self,
        key: &Key,
        roster: &Roster,
        share: &Secret,
        approval: &Receipt,
    ) -> Result<Commitment, Error> {
        approval.verify(roster)?;
        let epoch = roster.record(approval.record()).map(|record| record.epoch);
        let is_approved = approval.guardian() == key.public()
            && approval.outcome().verdict == Verdict::Approved
            // What was approved before a freeze may be why the key was frozen.
            && epoch == Some(roster.head().epoch)
            // Every idle turn is offered the empty request.
            && !approval.request().is_empty();
        if !is_approved {
            return Err(Rule::NotApproved.into());
        }
        self.draw(key, roster, share, Hash::of(approval.request()))
    }

    pub fn sign(
        &mut self,
        key: &Key,
        roster: &Roster,
        share: &Secret,
        request: &[u8],
        commitments: &Commitments,
    ) -> Result<SignatureShare, Error> {
        let sharing = roster.sharing().ok_or(Rule::NoThresholdKey)?;
        let own = commitments.get(&key.public());
        let index = self.nonces.iter().position(|nonce| Some(&nonce.commitment) == own);
        let nonce = index.and_then(|index| self.nonces.remove(index)).ok_or(Rule::SpentNonce)?;
        if nonce.request != Hash::of(request) || nonce.basis != Basis::of(roster) {
            return Err(Rule::NotApproved.into());
        }
        check_signers(roster, sharing, commitments)?;
        for (signer, commitment) in commitments {
            commitment.verify(roster, signer, nonce.request)?;
        }
        let place = sharing.place(&key.public()).ok_or(Rule::NoShare)?;
        let session = sharing.scheme.suite().session(sharing, request, commitments)?;
        let part = session.sign(place, share, nonce.secret)?;
        let next = self.draw(key, roster, share, nonce.request)?;
        let id = nonce.basis.session_id(roster.group(), request, commitments);
        let signature = key.sign(&SignatureShare::statement(roster.group(), id, &part, &next));
        Ok(SignatureShare { share: part, next, signature })
    }

    fn draw(
        &mut self,
        key: &Key,
        roster: &Roster,
        share: &Secret,
        request: Hash,
    ) -> Result<Commitment, Error> {
        let (commitment, secret) = commit(key, roster, share, request)?;
        let basis = Basis::of(roster);
        if self.nonces.len() >= MAX_NONCES {
            self.nonces.pop_front();
        }
        self.nonces.push_back(Nonce { commitment: commitment.clone(), secret, request, basis });
        Ok(commitment)
    }
}

/// Draws nonces for the request with this hash, and signs the commitment to them.
pub(crate) fn commit(
    key: &Key,
    roster: &Roster,
    share: &Secret,
    request: Hash,
) -> Result<(Commitment, Secret), Error> {
    let sharing = roster.sharing().ok_or(Rule::NoThresholdKey)?;
    let (secret, points) = sharing.scheme.suite().commit(share)?;
    let statement = Basis::of(roster).commitment_statement(roster.group(), request, &points);
    Ok((Commitment { signature: key.sign(&statement), points }, secret))
}

/// An unseated guardian is refused at once, though its share fits until the next sharing.
pub(crate) fn check_signers(
    roster: &Roster,
    sharing: &Sharing,
    signers: &Commitments,
) -> Result<(), Error> {
    let head = roster.head();
    if let Some(stranger) = signers.keys().find(|signer| !head.seats(signer)) {
        return Err(Rule::NotMember(*stranger).into());
    }
    let quorum = sharing.quorum(head);
    if signers.len() < quorum {
        return Err(Error::Invalid(format!("a signature needs {quorum} signers")));
    }
    Ok(())
}
