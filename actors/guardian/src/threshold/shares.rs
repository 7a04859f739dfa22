//! A guardian's shares, as it stores them.

use serde::{Deserialize, Serialize};

use super::scheme::ThresholdKey;
use super::sharing::{Rank, Sharing};
use crate::error::Error;
use crate::folder::{Folder, Stored};
use crate::keys::{Hash, PublicKey};
use crate::limits::MAX_SHARES_PER_RECORD;
use crate::roster::chain::Roster;
use crate::secret::Secret;

/// The share in use, and any that were confirmed since and may yet be certified.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Shares(Vec<Share>);

#[derive(Debug, Serialize, Deserialize)]
struct Share {
    key: ThresholdKey,
    sharing: Rank,
    secret: Secret,
    /// It has come from a backup while this sharing was the current one, and stays for as long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    restored_beside: Option<Hash>,
}

impl Stored for Shares {
    const FILE: &str = "shares";
}

impl Shares {
    /// A missing file holds no share.
    pub fn read(folder: &Folder) -> Result<Self, Error> {
        if !folder.has::<Self>()? {
            return Ok(Self::default());
        }
        folder.read().map_err(|error| match error {
            Error::Damaged { path, .. } => Error::DamagedShares(path),
            other => other,
        })
    }

    /// The share of the roster's certified sharing, unchecked.
    pub fn current(&self, roster: &Roster) -> Option<&Secret> {
        self.stored_for(roster.sharing()?.rank(roster.group())).next()
    }

    /// The share of `guardian` in `sharing`. A file may have been copied from another guardian.
    pub fn own(&self, group: Hash, sharing: &Sharing, guardian: &PublicKey) -> Option<&Secret> {
        self.stored_for(sharing.rank(group)).find(|secret| sharing.is_share_of(guardian, secret))
    }

    pub fn has_current(&self, roster: &Roster, guardian: &PublicKey) -> bool {
        roster
            .sharing()
            .is_some_and(|sharing| self.own(roster.group(), sharing, guardian).is_some())
    }

    /// Whether `guardian` should have a share, and has none.
    pub fn lacks_current(&self, roster: &Roster, guardian: &PublicKey) -> bool {
        roster.is_holder(guardian) && !self.has_current(roster, guardian)
    }

    /// The replaced sharings of which `guardian` still has its share.
    pub fn older<'a>(&self, roster: &'a Roster, guardian: &PublicKey) -> Vec<&'a Sharing> {
        let is_held = |sharing: &&Sharing| self.own(roster.group(), sharing, guardian).is_some();
        roster.former_sharings().iter().filter(is_held).collect()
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
        self.put_first(group, sharing, secret);
        Ok(())
    }

    /// Adds a share that has been checked, ahead of any other of its sharing.
    pub fn put_first(&mut self, group: Hash, sharing: &Sharing, secret: Secret) {
        let (key, sharing) = (sharing.key(), sharing.rank(group));
        self.0.insert(0, Share { key, sharing, secret, restored_beside: None });
    }

    /// Adds the shares of a backup, ahead of these. Other guardians may need them to recover the key.
    pub fn restore(&mut self, mut other: Self, roster: &Roster) {
        let is_here = |theirs: &Share| {
            self.stored_for(theirs.sharing).any(|secret| secret.0 == theirs.secret.0)
        };
        other.0.retain(|theirs| !is_here(theirs));
        for share in &mut other.0 {
            share.restored_beside = roster.sharing_hash();
        }
        other.0.append(&mut self.0);
        self.0 = other.0;
    }

    /// Drops the shares that the roster's certified sharing replaces. Returns whether any went.
    ///
    /// A holder without the new share keeps its older ones: they come from a backup, and may be
    /// needed to recover the key.
    pub fn erase_replaced(&mut self, roster: &Roster, guardian: &PublicKey) -> bool {
        let (Some(sharing), Some(rank)) = (roster.sharing(), roster.sharing_rank()) else {
            return false;
        };
        let is_former = |share: &Share| {
            let mut former = roster.former_sharings().iter();
            former.any(|former| former.rank(roster.group()) == share.sharing)
        };
        // A share from a branch that a pin has dropped may have any version.
        let is_older = |share: &Share| {
            roster.has_on_chain(sharing) && share.sharing.generation < sharing.generation
        };
        let is_replaced = |share: &Share| {
            share.key == sharing.key()
                && share.sharing.hash != rank.hash
                && share.restored_beside != Some(rank.hash)
                && (share.sharing < rank || is_older(share) || is_former(share))
        };
        if !self.0.iter().any(is_replaced) || self.lacks_current(roster, guardian) {
            return false;
        }
        self.0.retain(|share| !is_replaced(share));
        true
    }

    fn stored_for(&self, rank: Rank) -> impl Iterator<Item = &Secret> {
        self.0.iter().filter(move |share| share.sharing == rank).map(|share| &share.secret)
    }
}
