//! Records and votes on their way between people or nodes.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::freeze_vote::Freeze;
use super::record::{Proposal, Record};
use crate::error::Error;
use crate::json;
use crate::keys::Hash;
use crate::limits::MAX_RECORDS;
use crate::threshold::certificate::Certificate;

/// Records and votes that nobody has checked yet: a roster, proposal or vote file.
///
/// A file holds the chain from the first record, so it can be checked with nothing else at hand.
/// The record to vote on comes last.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bundle {
    pub(crate) group: Hash,
    pub(crate) records: Vec<Proposal>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) freezes: Vec<Freeze>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<Box<Certificate>>,
}

impl Bundle {
    /// The file that founds a group, once every guardian of `first` has signed it.
    pub fn founding(first: Record) -> Result<Self, Error> {
        first.validate(None)?;
        Ok(Self::of(first.hash(), vec![first.into()]))
    }

    pub(crate) fn of(group: Hash, records: Vec<Proposal>) -> Self {
        Self { group, records, freezes: Vec::new(), key: None }
    }

    /// Reads a file.
    pub fn load(path: &Path) -> Result<Self, Error> {
        json::load(path, "a roster, proposal or vote file")
    }

    /// Writes a file, replacing it whole.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        json::save(path, self)
    }

    /// The group that it claims to belong to.
    pub fn group(&self) -> Hash {
        self.group
    }

    /// Its last record, with its votes checked, and that record's parent.
    pub fn subject(&self) -> Result<(Proposal, Option<&Record>), Error> {
        let last = self.records.last();
        let last = last.ok_or_else(|| Error::Invalid("the file holds no record".into()))?;
        self.expect_group(last.record.group_id())?;
        let parent = last.record.parent.map(|parent| {
            let mut records = self.records.iter().map(|proposal| &proposal.record);
            records.find(|record| record.hash() == parent).ok_or_else(|| {
                Error::Invalid(format!("the file lacks {parent}, the parent of its last record"))
            })
        });
        let parent = parent.transpose()?;
        Ok((last.verified(parent)?, parent))
    }

    /// Adds the records and votes of another file of the same group. Of the newest records, the
    /// one that `other` votes on comes last.
    pub fn combine(&mut self, other: Self) -> Result<(), Error> {
        other.expect_group(self.group)?;
        let subject = other.records.last().map(|proposal| proposal.record.clone());
        for theirs in other.records {
            match self.records.iter_mut().find(|ours| ours.record == theirs.record) {
                Some(ours) => {
                    ours.signatures.extend(theirs.signatures);
                    ours.refusals.extend(theirs.refusals);
                }
                None => self.records.push(theirs),
            }
        }
        // A vote file may also hold the defeated rivals that its signer was released from.
        self.records
            .sort_by_key(|held| (held.record.version, Some(&held.record) == subject.as_ref()));
        let new: Vec<_> = other.freezes.into_iter().filter(|v| !self.freezes.contains(v)).collect();
        self.freezes.extend(new);
        let group = self.group;
        let keys = self.key.take().into_iter().chain(other.key);
        self.key = keys.max_by_key(|key| (key.branch.is_empty(), key.sharing.rank(group)));
        Ok(())
    }

    /// Checks that it is no longer than what a node sends in one message.
    pub(crate) fn expect_page(&self) -> Result<(), Error> {
        match self.records.len() {
            0..=MAX_RECORDS => Ok(()),
            count => {
                Err(Error::Invalid(format!("a message of {count} records is over {MAX_RECORDS}")))
            }
        }
    }

    pub(crate) fn expect_group(&self, expected: Hash) -> Result<(), Error> {
        let found = self.group;
        (found == expected).then_some(()).ok_or(Error::OtherGroup { expected, found })
    }
}
