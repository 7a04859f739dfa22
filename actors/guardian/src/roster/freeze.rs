//! Votes to freeze the key: who may cast one, when they take effect, and their withdrawal.
//!
//! A freeze ends only by a record. So once votes have frozen the key, no withdrawal counts, and a
//! node that is shown enough votes at once takes them even if it has seen one of them withdrawn.

use std::collections::{BTreeMap, BTreeSet};

use super::bundle::Bundle;
use super::chain::Roster;
use super::freeze_vote::{Freeze, LastWord};
use super::record::Record;
use crate::error::{Error, Rule};
use crate::keys::PublicKey;
use crate::private_key::Key;

impl Roster {
    /// Whether the key must not be used: enough guardians voted so, or the roster has forked.
    pub fn is_frozen(&self) -> bool {
        self.is_frozen_by_vote() || !self.0.rivals.is_empty()
    }

    /// Freeze votes held and needed, by the record that is closest to freezing.
    pub fn freeze_votes(&self) -> (usize, usize) {
        self.tally(&self.freeze_voters().into_iter().collect())
    }

    /// Those whose votes to freeze stand. Each withholds its share, even before the key is frozen.
    pub fn freeze_voters(&self) -> Vec<PublicKey> {
        let epoch = self.head().epoch;
        let votes = self.votes_from(epoch).filter(|vote| vote.epoch == epoch && vote.stands());
        votes.map(|vote| vote.guardian).filter(|voter| self.may_freeze(voter)).collect()
    }

    pub(crate) fn freeze_vote(&self, key: &Key) -> Result<Bundle, Error> {
        self.last_word_or_next(key, true)
    }

    pub(crate) fn freeze_withdrawal(&self, key: &Key) -> Result<Bundle, Error> {
        if self.is_frozen_by_vote() {
            return Err(Rule::FreezeTookEffect.into());
        }
        if !self.has_freeze_vote_of(&key.public()) {
            return Err(Rule::NoFreezeVote.into());
        }
        self.last_word_or_next(key, false)
    }

    pub(crate) fn has_freeze_vote_of(&self, key: &PublicKey) -> bool {
        self.last_word(self.head().epoch, key).is_some_and(|vote| vote.stands())
    }

    /// The votes and withdrawals of `epoch` and later ones.
    pub(super) fn votes_from(&self, epoch: u64) -> impl Iterator<Item = Freeze> {
        self.0.freezes.range(epoch..).flat_map(|(epoch, words)| {
            words.iter().map(|(guardian, word)| word.into_vote(*epoch, *guardian))
        })
    }

    /// Those of `votes` that are news and count, with no signature checked.
    pub(super) fn wanted_freezes<'a>(&self, votes: &'a [Freeze]) -> Vec<&'a Freeze> {
        let counts =
            |vote: &&Freeze| vote.epoch == self.head().epoch && self.may_freeze(&vote.guardian);
        let standing = || votes.iter().filter(counts).filter(|vote| vote.stands());
        if votes.is_empty() {
            return Vec::new();
        }
        let (shown, needed) = self.tally(&standing().map(|vote| vote.guardian).collect());
        if shown >= needed || self.is_frozen_by_vote() {
            return standing().filter(|vote| !self.has_freeze_vote_of(&vote.guardian)).collect();
        }
        votes.iter().filter(counts).filter(|vote| self.is_later(vote)).collect()
    }

    pub(super) fn take_freezes(&mut self, votes: &[Freeze]) -> Result<(), Error> {
        let mut wanted = self.wanted_freezes(votes);
        // Files that were put together may hold several words of one guardian.
        wanted.sort_by_key(|vote| vote.serial);
        let last: BTreeMap<PublicKey, &Freeze> =
            wanted.into_iter().map(|vote| (vote.guardian, vote)).collect();
        for vote in last.into_values() {
            let statement = Freeze::statement(self.group(), vote.epoch, vote.serial);
            vote.guardian.verify(&statement, &vote.signature)?;
            self.note(vote);
        }
        Ok(())
    }

    /// Adds the checked votes of `bundle` that stand, whatever their epoch.
    pub(super) fn add_checked_freezes(&mut self, bundle: &Bundle) {
        for vote in bundle.freezes.iter().filter(|vote| vote.stands()) {
            if self.is_later(vote) {
                self.note(vote);
            }
        }
    }

    fn note(&mut self, vote: &Freeze) {
        self.0.freezes.entry(vote.epoch).or_default().insert(vote.guardian, LastWord::of(vote));
    }

    fn last_word(&self, epoch: u64, guardian: &PublicKey) -> Option<Freeze> {
        Some(self.0.freezes.get(&epoch)?.get(guardian)?.into_vote(epoch, *guardian))
    }

    fn is_later(&self, vote: &Freeze) -> bool {
        self.last_word(vote.epoch, &vote.guardian).is_none_or(|held| held.serial < vote.serial)
    }

    fn last_word_or_next(&self, key: &Key, stands: bool) -> Result<Bundle, Error> {
        if !self.may_freeze(&key.public()) {
            return Err(Rule::NotMember(key.public()).into());
        }
        let epoch = self.head().epoch;
        let serial = match self.last_word(epoch, &key.public()) {
            Some(last) if last.stands() == stands => last.serial,
            Some(last) => last.serial.saturating_add(1),
            None => 0,
        };
        let freezes = vec![Freeze::new(key, self.group(), epoch, serial)];
        Ok(Bundle { freezes, ..Bundle::of(self.group(), Vec::new()) })
    }

    fn is_frozen_by_vote(&self) -> bool {
        let (held, needed) = self.freeze_votes();
        // The votes of those who have left no longer count, so a sharing carries the freeze on.
        let was_dealt_frozen = self.sharing().is_some_and(|sharing| {
            let epoch = self.record(sharing.record).map(|record| record.epoch);
            sharing.frozen == Some(true) && epoch == Some(self.head().epoch)
        });
        held >= needed || was_dealt_frozen
    }

    fn tally(&self, voters: &BTreeSet<PublicKey>) -> (usize, usize) {
        if voters.is_empty() {
            return (0, self.head().blocking_count());
        }
        let count = |of: &Record| of.guardians.iter().filter(|key| voters.contains(key)).count();
        let tallies = self.freezing_records().map(|of| (count(of), of.blocking_count()));
        tallies.min_by_key(|(held, needed)| needed.saturating_sub(*held)).unwrap_or((0, 1))
    }

    fn may_freeze(&self, key: &PublicKey) -> bool {
        self.freezing_records().any(|record| record.seats(key))
    }

    /// The records whose guardians may freeze: those of this epoch, back to that of the shares.
    fn freezing_records(&self) -> impl Iterator<Item = &Record> {
        // A sharing that does not say whether the key was frozen cannot stand in for older votes.
        let sharing = self.sharing().filter(|sharing| sharing.frozen.is_some());
        let record = sharing.and_then(|sharing| self.record(sharing.record));
        let oldest = record.map_or(0, |record| record.version);
        self.this_epoch().take_while(move |record| record.version >= oldest)
    }
}
