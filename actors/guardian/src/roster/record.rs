//! One version of a roster, and the votes on it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::claim::Redeal;
use crate::error::{Error, Rule};
use crate::keys::{Hash, PublicKey, Signature, Statement};
use crate::limits::{DEFAULT_REFRESH_INTERVAL, MAX_GUARDIANS, MAX_STANDBYS, REFRESH_INTERVALS};
use crate::private_key::Key;
use crate::timing::Timing;

/// Who guards the key, who coordinates them, and how long they wait.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Record {
    /// The hash of the first record; none in that record.
    pub group: Option<Hash>,
    /// 1 in the first record, then one more than the parent's.
    pub version: u64,
    /// The hash of the record before it; none in the first.
    pub parent: Option<Hash>,
    /// How often the key has been unfrozen.
    pub epoch: u64,
    /// The key that signs probes and offers.
    pub coordinator: PublicKey,
    /// Keys that may ask for a validator's votes as the coordinator does, and for nothing else.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub standbys: Vec<PublicKey>,
    /// The guardians, in roster order.
    pub guardians: Vec<PublicKey>,
    /// How many guardians make a vote pass.
    pub threshold: usize,
    /// The windows and limits of its passes.
    pub timing: Timing,
    /// The time between refreshes of the key's shares, or zero for none. See
    /// [`Record::refreshes_every`].
    #[serde(default, with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub refresh_interval: Option<Duration>,
    #[serde(default, skip_serializing_if = "Redeal::is_empty")]
    pub(crate) redeal: Redeal,
}

impl Record {
    /// A first record, whose threshold is a simple majority.
    pub fn first(coordinator: PublicKey, guardians: Vec<PublicKey>, timing: Timing) -> Self {
        Self {
            group: None,
            version: 1,
            parent: None,
            epoch: 0,
            coordinator,
            standbys: Vec::new(),
            threshold: guardians.len() / 2 + 1,
            guardians,
            timing,
            refresh_interval: None,
            redeal: Redeal::default(),
        }
    }

    /// A child that changes nothing yet.
    pub fn child(&self) -> Self {
        Self {
            group: Some(self.group_id()),
            version: self.version.saturating_add(1),
            parent: Some(self.hash()),
            redeal: Redeal::default(),
            ..self.clone()
        }
    }

    /// The child that unfreezes the key.
    pub fn unfreezing_child(&self) -> Self {
        Self { epoch: self.epoch.saturating_add(1), ..self.child() }
    }

    /// The hash that names it.
    pub fn hash(&self) -> Hash {
        self.statement().hash()
    }

    /// The id of the group that it belongs to, or founds.
    pub fn group_id(&self) -> Hash {
        self.group.unwrap_or_else(|| self.hash())
    }

    /// How many guardians can freeze the key, or refuse a record for good.
    pub fn blocking_count(&self) -> usize {
        self.spare_guardians() + 1
    }

    /// How many guardians it has beyond the threshold. With none, losing one share loses the key.
    pub fn spare_guardians(&self) -> usize {
        self.guardians.len().saturating_sub(self.threshold)
    }

    /// How many guardians may lie or forget their marks before a validator's key can sign twice. Two
    /// thresholds have one more than that in common.
    pub fn survives_dishonest(&self) -> usize {
        (2 * self.threshold).saturating_sub(self.guardians.len() + 1)
    }

    /// Fails unless a validator's key would survive a dishonest guardian.
    pub fn check_survives_one(&self) -> Result<(), Rule> {
        if self.survives_dishonest() == 0 {
            let (threshold, guardians) = (self.threshold, self.guardians.len());
            return Err(Rule::SurvivesNone { threshold, guardians });
        }
        Ok(())
    }

    /// How old the key's shares may get before they are dealt anew: 30 days, unless it says otherwise.
    pub fn refreshes_every(&self) -> Option<Duration> {
        Some(self.refresh_interval.unwrap_or(DEFAULT_REFRESH_INTERVAL)).filter(|it| !it.is_zero())
    }

    /// Checks that it may follow `parent`, or be a first record.
    pub fn validate(&self, parent: Option<&Self>) -> Result<(), Error> {
        let invalid = |cause: String| Err(Error::Invalid(cause));
        let n = self.guardians.len();
        let t = self.threshold;
        if !(1..=MAX_GUARDIANS).contains(&n) {
            return invalid(format!("a roster has 1 to {MAX_GUARDIANS} guardians, not {n}"));
        }
        if t <= n / 2 || t > n {
            let least = n / 2 + 1;
            return invalid(format!("with {n} guardians the threshold is {least} to {n}, not {t}"));
        }
        if self.standbys.len() > MAX_STANDBYS {
            return invalid(format!("a roster has at most {MAX_STANDBYS} standbys"));
        }
        let mut seen = BTreeSet::new();
        for key in self.guardians.iter().chain([&self.coordinator]).chain(&self.standbys) {
            let is_new = seen.insert(key);
            if !is_new {
                return invalid(format!("{key} appears twice: every seat needs a key of its own"));
            }
            if !key.is_sound() {
                return invalid(format!("{key} is not a usable Ed25519 public key"));
            }
        }
        self.timing.validate()?;
        let is_usable =
            |time: Duration| REFRESH_INTERVALS.contains(&time) && time.subsec_nanos() == 0;
        if !self.refreshes_every().is_none_or(is_usable) {
            return invalid(
                "the refresh interval is 0s, or whole seconds from 1s to 10 years".into(),
            );
        }
        self.validate_redeal()?;
        let place = |record: &Self| (record.group, record.version, record.parent, record.epoch);
        match parent {
            None if place(self) == (None, 1, None, 0) => Ok(()),
            None => invalid("a first record has version 1, epoch 0, and no group or parent".into()),
            Some(parent) if place(self) == place(&parent.child()) => Ok(()),
            Some(parent) if *self == parent.unfreezing_child() => Ok(()),
            Some(parent) => invalid(format!(
                "a record after version {} has the next version, and either keeps the epoch or \
                 raises it by 1 and changes nothing else",
                parent.version
            )),
        }
    }

    pub(crate) fn seats(&self, key: &PublicKey) -> bool {
        self.guardians.contains(key)
    }

    /// The coordinator, and then its standbys.
    pub(crate) fn coordinators(&self) -> impl Iterator<Item = PublicKey> {
        [self.coordinator].into_iter().chain(self.standbys.iter().copied())
    }

    pub(crate) fn asks_votes(&self, key: &PublicKey) -> bool {
        self.coordinators().any(|named| named == *key)
    }

    /// Whether each threshold of it has a guardian in common with each of `other`.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let all: BTreeSet<_> = self.guardians.iter().chain(&other.guardians).collect();
        self.threshold + other.threshold > all.len()
    }

    pub(crate) fn count_in(&self, votes: &Votes) -> usize {
        self.guardians.iter().filter(|key| votes.contains_key(key)).count()
    }

    pub(crate) fn statement(&self) -> Statement {
        let statement = Statement::new("record", self.group)
            .number(self.version)
            .hash_or_empty(self.parent)
            .number(self.epoch)
            .bytes(self.coordinator)
            .keys(&self.guardians)
            .number(self.threshold as u64);
        let mut statement = self.timing.pace().append_to(statement).time(self.timing.pause);
        // Each of the rest is left out unless it is set, so that older records keep their hashes.
        if self.timing.overlap {
            statement = statement.number(1);
        }
        if let Some(interval) = self.refresh_interval {
            statement = statement.number(2).time(interval);
        }
        if !self.redeal.is_empty() {
            let group = self.group.unwrap_or(Hash([0; 32]));
            statement = self.redeal.append_to(statement.number(3), group);
        }
        if !self.standbys.is_empty() {
            statement = statement.number(4).keys(&self.standbys);
        }
        statement
    }

    pub(crate) fn refusal(&self) -> Statement {
        Statement::new("refusal", Some(self.group_id())).bytes(self.hash())
    }

    fn validate_redeal(&self) -> Result<(), Error> {
        for (guardian, claimant) in &self.redeal.claims {
            if !self.seats(guardian) {
                return Err(Rule::NotMember(*guardian).into());
            }
            if !claimant.key.is_sound() {
                return Err(Error::Invalid(format!("the claim of {guardian} has no usable key")));
            }
        }
        self.redeal.source.iter().try_for_each(|source| source.validate())
    }
}

/// Signatures by signer, so that no key counts twice.
pub type Votes = BTreeMap<PublicKey, Signature>;

/// A record with the votes for and against it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Proposal {
    /// What is voted on.
    pub record: Record,
    /// The votes for it.
    #[serde(default)]
    pub signatures: Votes,
    /// The votes against it.
    #[serde(default, skip_serializing_if = "Votes::is_empty")]
    pub refusals: Votes,
}

impl From<Record> for Proposal {
    fn from(record: Record) -> Self {
        Self { record, signatures: Votes::new(), refusals: Votes::new() }
    }
}

impl Proposal {
    /// How many more signatures it needs from its parent's guardians, and from its own.
    pub fn missing(&self, parent: Option<&Record>) -> (usize, usize) {
        let short =
            |of: &Record, needed: usize| needed.saturating_sub(of.count_in(&self.signatures));
        let own = &self.record;
        match parent {
            Some(parent) => (short(parent, parent.threshold), short(own, own.threshold)),
            None => (0, short(own, own.guardians.len())),
        }
    }

    /// Whether so many refuse it that it cannot pass, which releases those who signed it.
    pub fn is_defeated(&self, parent: &Record) -> bool {
        [parent, &self.record].iter().any(|of| of.count_in(&self.refusals) >= of.blocking_count())
    }

    pub(crate) fn is_certified(&self, parent: Option<&Record>) -> bool {
        self.missing(parent) == (0, 0)
    }

    /// Whether `other` is the same record, with no vote that this lacks.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let within = |theirs: &Votes, ours: &Votes| theirs.keys().all(|key| ours.contains_key(key));
        self.record == other.record
            && within(&other.signatures, &self.signatures)
            && within(&other.refusals, &self.refusals)
    }

    /// Checks and adds the votes that `other` holds on the same record.
    pub(crate) fn absorb(&mut self, other: &Self, parent: Option<&Record>) -> Result<(), Error> {
        let record = &self.record;
        for (ours, theirs, statement) in [
            (&mut self.signatures, &other.signatures, record.statement()),
            (&mut self.refusals, &other.refusals, record.refusal()),
        ] {
            for (key, signature) in theirs {
                if ours.contains_key(key) {
                    continue;
                }
                if !record.seats(key) && !parent.is_some_and(|parent| parent.seats(key)) {
                    return Err(Rule::NotMember(*key).into());
                }
                key.verify(&statement, signature)?;
                ours.insert(*key, *signature);
            }
        }
        Ok(())
    }

    /// A copy of it whose record and votes have all been checked.
    pub(crate) fn verified(&self, parent: Option<&Record>) -> Result<Self, Error> {
        self.record.validate(parent)?;
        let mut checked = Self::from(self.record.clone());
        checked.absorb(self, parent)?;
        Ok(checked)
    }

    pub(crate) fn sign(&mut self, key: &Key) {
        self.signatures.insert(key.public(), key.sign(&self.record.statement()));
    }

    pub(crate) fn refuse(&mut self, key: &Key) {
        self.refusals.insert(key.public(), key.sign(&self.record.refusal()));
    }
}
