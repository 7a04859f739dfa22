//! A guardian's shares, as it stores them.

use serde::{Deserialize, Serialize};

use super::secret::Secret;
use super::sharing::{Rank, Sharing};
use crate::folder::{Folder, Stored};
use crate::limits::MAX_SHARES_PER_RECORD;
use crate::{Error, Hash, Roster, ThresholdKey};

/// The share in use, and any that were confirmed since and may yet be certified.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Shares(Vec<Share>);

#[derive(Debug, Serialize, Deserialize)]
struct Share {
    key: ThresholdKey,
    sharing: Rank,
    secret: Secret,
}

impl Stored for Shares {
    const FILE: &str = "shares";
}

impl Shares {
    /// A missing file holds no share, and the other guardians then deal a new one.
    pub fn read(folder: &Folder) -> Result<Self, Error> {
        if !folder.has::<Self>()? {
            return Ok(Self::default());
        }
        folder.read().map_err(|error| match error {
            Error::Damaged { path, .. } => Error::DamagedShares(path),
            other => other,
        })
    }

    /// The share of the roster's certified sharing.
    pub fn current(&self, roster: &Roster) -> Option<&Secret> {
        let rank = roster.sharing()?.rank(roster.group());
        self.0.iter().find(|share| share.sharing == rank).map(|share| &share.secret)
    }

    pub fn add(&mut self, group: Hash, sharing: &Sharing, secret: Secret) -> Result<(), Error> {
        let of_record = self.0.iter().filter(|share| share.sharing.version == sharing.version);
        // None can make room, since a certificate may exist that this node has not been shown.
        if of_record.count() >= MAX_SHARES_PER_RECORD {
            return Err(Error::Invalid(format!(
                "{MAX_SHARES_PER_RECORD} ceremonies under this record were left unfinished: vote \
                 in a new record, without whoever stalls them"
            )));
        }
        self.0.push(Share { key: sharing.key(), sharing: sharing.rank(group), secret });
        Ok(())
    }

    /// Drops the shares that the roster's certified sharing replaces. Returns whether any went.
    pub fn erase_replaced(&mut self, roster: &Roster) -> bool {
        let Some(sharing) = roster.sharing() else { return false };
        let rank = sharing.rank(roster.group());
        let before = self.0.len();
        self.0.retain(|share| share.key != sharing.key() || share.sharing >= rank);
        self.0.len() < before
    }
}
