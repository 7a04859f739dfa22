//! The proof that all holders have their shares, and how a sharing must agree with a record.

use serde::{Deserialize, Serialize};

use super::sharing::Sharing;
use crate::error::Error;
use crate::limits::HOLDERS;
use crate::roster::record::{Proposal, Record, Votes};

/// A sharing, with each holder's word that its share is on disk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Certificate {
    pub sharing: Sharing,
    pub confirmations: Votes,
    /// If a pin has dropped its record: the records that lead there from the chain.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub branch: Vec<Proposal>,
}

impl Certificate {
    /// Checks it against the certified record that it names.
    pub fn verify(&self, record: &Record) -> Result<(), Error> {
        let sharing = &self.sharing;
        let count = record.guardians.len();
        let is_whole = sharing.version == record.version
            && sharing.threshold == record.threshold
            && sharing.holders == record.guardians
            && sharing.verifying_shares.len() == count
            && self.confirmations.len() == count
            && record.count_in(&self.confirmations) == count;
        if !is_whole {
            let cause = "the threshold key is not confirmed by every guardian of its record";
            return Err(Error::Invalid(cause.into()));
        }
        let statement = sharing.statement(record.group_id());
        self.confirmations.iter().try_for_each(|(key, signature)| key.verify(&statement, signature))
    }
}

impl Sharing {
    /// Whether it has the members and the threshold of `record`.
    pub fn fits(&self, record: &Record) -> bool {
        self.threshold == record.threshold
            && self.holders.len() == record.guardians.len()
            && self.holders.iter().all(|holder| record.seats(holder))
    }

    /// The signers that a session needs. While a raised threshold waits for its sharing, fewer
    /// could sign past a freeze.
    pub fn quorum(&self, head: &Record) -> usize {
        self.threshold.max(head.threshold)
    }
}

/// Checks that the guardians of `record` can share a key.
pub(crate) fn check_can_hold(record: &Record) -> Result<(), Error> {
    let count = record.guardians.len();
    let (least, most) = HOLDERS.into_inner();
    let cause = || format!("a threshold key needs {least} to {most} guardians, not {count}");
    HOLDERS.contains(&count).then_some(()).ok_or_else(|| Error::Invalid(cause()))
}
