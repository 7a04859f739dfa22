//! The threshold key's certificate, which travels with the roster.
//!
//! Pinning a rival may drop the record under which the shares were dealt. They are still the only
//! ones, so the certificate then travels with its *branch*: the dropped records that lead to its own.

use super::bundle::Bundle;
use super::chain::{Held, Roster};
use super::record::{Proposal, Record};
use crate::error::{Error, Rule};
use crate::keys::{Hash, PublicKey};
use crate::limits::{MAX_BRANCH, MAX_FORMER_SHARINGS};
use crate::threshold::certificate::Certificate;
use crate::threshold::scheme::ThresholdKey;
use crate::threshold::sharing::{Rank, Sharing};
use crate::validator::chain::ChainId;

impl Roster {
    /// The key that the guardians share, if they have generated one.
    pub fn threshold_key(&self) -> Option<ThresholdKey> {
        self.sharing().map(Sharing::key)
    }

    /// The x-only key of which a BIP-340 [`Roster::threshold_key`] is the Taproot output key, with
    /// no script path. Keys from before reknit kept it have none.
    pub fn internal_key(&self) -> Option<[u8; 32]> {
        self.sharing()?.internal_key.map(|key| key.0)
    }

    /// The chain whose votes and proposals the key signs, if it is a validator's.
    pub fn validator_chain(&self) -> Option<ChainId> {
        Some(self.sharing()?.validator?.chain)
    }

    /// Fails if there is a key that is not for `chain`, or with none, not for requests.
    pub fn check_purpose(&self, chain: Option<ChainId>) -> Result<(), Rule> {
        match self.validator_chain() {
            own if own == chain || self.sharing().is_none() => Ok(()),
            Some(own) => Err(Rule::OtherPurpose(format!("is a validator's on the chain {own}"))),
            None => Err(Rule::OtherPurpose("signs requests, and is no validator's".into())),
        }
    }

    /// Whether the whole key has been in one place, as a validator's that moved in has.
    pub fn is_key_imported(&self) -> bool {
        self.sharing().and_then(|it| it.validator).is_some_and(|it| it.imported.is_some())
    }

    /// How often shares of the key have been dealt.
    pub fn key_generation(&self) -> Option<u64> {
        self.sharing().map(|sharing| sharing.generation)
    }

    /// Another key that all guardians have certified too. Some of them may take it for the roster's.
    pub fn rival_key(&self) -> Option<ThresholdKey> {
        self.0.rival_key
    }

    /// Whether the key's shares have yet to follow a change of members or threshold. Until they
    /// have, a removed guardian's share still fits the others.
    pub fn is_key_moving(&self) -> bool {
        self.sharing()
            .is_some_and(|sharing| !sharing.fits(self.head()) || !self.has_on_chain(sharing))
    }

    pub(crate) fn sharing(&self) -> Option<&Sharing> {
        self.0.key.as_ref().map(|key| &key.sharing)
    }

    /// Whether `key` was dealt one of the current shares.
    pub fn is_holder(&self, key: &PublicKey) -> bool {
        self.sharing().is_some_and(|sharing| sharing.place(key).is_some())
    }

    /// The sharings that this node has seen replaced, oldest first.
    pub(crate) fn former_sharings(&self) -> &[Sharing] {
        &self.0.former
    }

    pub(crate) fn sharing_hash(&self) -> Option<Hash> {
        self.sharing().map(|sharing| sharing.rank(self.group()).hash)
    }

    /// Where the sharing stands among those of the chain.
    pub(crate) fn sharing_rank(&self) -> Option<Rank> {
        self.rank_on_chain(self.0.key.as_ref()?)
    }

    pub(crate) fn has_on_chain(&self, sharing: &Sharing) -> bool {
        self.record(sharing.record).is_some()
    }

    /// A page for a peer that has the sharing `theirs`.
    pub(crate) fn page_for(&self, from: u64, theirs: Option<Hash>) -> Bundle {
        let mut page = self.page(from);
        page.key.take_if(|_| self.sharing_hash() == theirs);
        page
    }

    pub(crate) fn bundle_of_key(&self, certificate: Certificate) -> Bundle {
        Bundle { key: Some(certificate.into()), ..self.bundle_of(Vec::new()) }
    }

    /// The first key is kept for good, and gives way only to a later sharing of itself.
    pub(super) fn wants_key(&self, certificate: &Certificate) -> bool {
        let theirs = &certificate.sharing;
        match self.sharing() {
            None => true,
            Some(ours) if ours == theirs => false,
            Some(ours) if ours.key() != theirs.key() => self.0.rival_key.is_none(),
            // Its record may come in the same bundle.
            Some(_) => {
                let rank = self.rank_on_chain(certificate).unwrap_or(theirs.rank(self.group()));
                self.sharing_rank() < Some(rank)
            }
        }
    }

    pub(super) fn take_key(&mut self, certificate: &Certificate) -> Result<(), Error> {
        // Its record may come with a later page.
        if self.rank_on_chain(certificate).is_none() || !self.wants_key(certificate) {
            return Ok(());
        }
        let mut certificate = certificate.clone();
        certificate.branch = self.branch_to(certificate.sharing.record, &certificate.branch);
        certificate.verify(self.verified_record_of(&certificate)?)?;
        let key = certificate.sharing.key();
        if self.threshold_key().is_some_and(|ours| ours != key) {
            self.0.rival_key = Some(key);
            return Ok(());
        }
        if let Some(replaced) = self.0.key.replace(certificate.into()) {
            self.0.add_former(&replaced.sharing);
        }
        Ok(())
    }

    /// Keeps those of the records that a pin has `dropped` on which the certificate rests.
    pub(super) fn keep_branch(&mut self, mut dropped: Vec<Proposal>) {
        if let Some(mut certificate) = self.0.key.take() {
            dropped.append(&mut certificate.branch);
            certificate.branch = self.branch_to(certificate.sharing.record, &dropped);
            self.0.key = Some(certificate);
        }
    }

    /// A sharing off the chain counts as dealt where its branch leaves it. So it outranks the shares
    /// that it replaced, and gives way to any that are dealt on the chain after the fork.
    fn rank_on_chain(&self, certificate: &Certificate) -> Option<Rank> {
        let rank = certificate.sharing.rank(self.group());
        if self.has_on_chain(&certificate.sharing) {
            return Some(rank);
        }
        let branch = self.branch_to(certificate.sharing.record, &certificate.branch);
        let Some(first) = branch.first() else {
            // A release that kept no branch has stored it, so anything dealt since outranks it.
            let is_ours = self.sharing() == Some(&certificate.sharing);
            let version = rank.version.min(self.0.pinned).saturating_sub(1);
            return if is_ours { Some(Rank { version, ..rank }) } else { None };
        };
        Some(Rank { version: self.record(first.record.parent?)?.version, ..rank })
    }

    /// Those of `records` that lead from the chain to the record `end`, oldest first.
    fn branch_to(&self, end: Hash, records: &[Proposal]) -> Vec<Proposal> {
        let mut branch = Vec::new();
        let mut wanted = Some(end);
        for link in records.iter().rev().take(MAX_BRANCH) {
            let hash = link.record.hash();
            if wanted == Some(hash) && self.record(hash).is_none() {
                wanted = link.record.parent;
                branch.push(link.clone());
            }
        }
        branch.reverse();
        branch
    }

    fn verified_record_of<'a>(&'a self, certificate: &'a Certificate) -> Result<&'a Record, Error> {
        let start = match certificate.branch.first() {
            Some(first) => first.record.parent,
            None => Some(certificate.sharing.record),
        };
        let unvoted = || Error::Invalid("the threshold key's record never passed a vote".into());
        let mut record = start.and_then(|hash| self.record(hash)).ok_or_else(unvoted)?;
        for link in &certificate.branch {
            if !link.verified(Some(record))?.is_certified(Some(record)) {
                return Err(unvoted());
            }
            record = &link.record;
        }
        Ok(record)
    }
}

impl Held {
    /// Adds the sharings that an `older` copy of this roster knows.
    pub fn remember(&mut self, older: &Roster) {
        for sharing in older.0.former.iter().chain(older.sharing()) {
            self.add_former(sharing);
        }
    }

    fn add_former(&mut self, sharing: &Sharing) {
        let current = self.key.as_ref().map(|key| &key.sharing);
        let is_replaced = current.is_some_and(|it| it != sharing && it.key() == sharing.key());
        if is_replaced && !self.former.contains(sharing) {
            self.former.push(sharing.clone());
            self.former.sort_by_key(|former| former.generation);
        }
        if self.former.len() > MAX_FORMER_SHARINGS {
            self.former.remove(0);
        }
    }
}
