//! What a record can allow of the next sharing: a share for a guardian that has lost its own, and a
//! return to older shares.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use reknit_net::PeerId;
use serde::{Deserialize, Serialize};

use super::Roster;
use crate::keys::Statement;
use crate::threshold::sharing::Sharing;
use crate::{Error, Hash, PublicKey, Record, Rule};

/// One data directory's request for a guardian's share. It holds no secret.
///
/// The guardian's key alone earns no share, since anyone may have copied it. A claim names a fresh
/// key that only the directory has, and its node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Claim {
    pub(crate) guardian: PublicKey,
    pub(crate) claimant: Claimant,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Claimant {
    pub key: PublicKey,
    pub peer: PeerId,
}

impl Claim {
    /// Whose share is asked for.
    pub fn guardian(&self) -> PublicKey {
        self.guardian
    }

    /// The node that is to hold it.
    pub fn peer(&self) -> PeerId {
        self.claimant.peer
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.guardian, self.claimant.key, self.claimant.peer)
    }
}

impl FromStr for Claim {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let malformed = || {
            Error::Invalid("a claim is the whole word that `reknit guardian claim` prints".into())
        };
        let [guardian, key, peer] = text.trim().split(':').collect::<Vec<_>>()[..] else {
            return Err(malformed());
        };
        let claimant = Claimant { key: key.parse()?, peer: peer.parse().map_err(|_| malformed())? };
        Ok(Self { guardian: guardian.parse()?, claimant })
    }
}

/// A child does not inherit it, and it lapses once shares are dealt under its record or a later one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Redeal {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub claims: BTreeMap<PublicKey, Claimant>,
    /// An older sharing to deal from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Box<Sharing>>,
}

impl Redeal {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn append_to(&self, statement: Statement, group: Hash) -> Statement {
        let add = |statement: Statement, (guardian, claimant): (&PublicKey, &Claimant)| {
            statement.bytes(guardian).bytes(claimant.key).bytes(claimant.peer.to_bytes())
        };
        let statement = self.claims.iter().fold(statement.number(self.claims.len() as u64), add);
        statement.hash_or_empty(self.source.as_ref().map(|source| source.rank(group).hash))
    }

    pub fn validate(&self, record: &Record) -> Result<(), Error> {
        for (guardian, claimant) in &self.claims {
            if !record.seats(guardian) {
                return Err(Rule::NotMember(*guardian).into());
            }
            if !claimant.key.is_sound() {
                return Err(Error::Invalid(format!("the claim of {guardian} has no usable key")));
            }
        }
        self.source.iter().try_for_each(|source| source.validate())
    }
}

impl Record {
    /// The shares that it lets be dealt anew.
    pub fn claims(&self) -> impl Iterator<Item = Claim> {
        let claims = self.redeal.claims.iter();
        claims.map(|(guardian, claimant)| Claim { guardian: *guardian, claimant: *claimant })
    }

    /// Has it grant `claim`.
    pub fn grant(&mut self, claim: Claim) {
        self.redeal.claims.insert(claim.guardian, claim.claimant);
    }

    /// The older generation of shares that it lets the key be dealt from.
    pub fn recovers_from(&self) -> Option<u64> {
        self.redeal.source.as_ref().map(|source| source.generation)
    }
}

impl Roster {
    /// The child of the head that lets the key be dealt from the shares of `generation`. Naming the
    /// current one undoes an earlier such vote.
    pub fn recovering_child(&self, generation: u64) -> Result<Record, Error> {
        let mut known = self.0.former.iter().chain(self.sharing());
        let source = known.rfind(|sharing| sharing.generation == generation);
        let mut record = self.head().child();
        record.redeal.source =
            Some(source.ok_or(Rule::UnknownGeneration(generation))?.clone().into());
        Ok(record)
    }

    /// The claim that a vote has granted to `guardian`, and that has yet to be met.
    pub fn open_claim(&self, guardian: &PublicKey) -> Option<Claim> {
        self.since_the_shares().flat_map(Record::claims).find(|claim| claim.guardian == *guardian)
    }

    /// Where the newest claim of `guardian`, met or not, has put its share.
    pub(crate) fn claimed_peer(&self, guardian: &PublicKey) -> Option<PeerId> {
        self.chain().rev().find_map(|record| Some(record.redeal.claims.get(guardian)?.peer))
    }

    /// The sharing from which the next one is dealt.
    pub(crate) fn source(&self) -> Option<&Sharing> {
        let current = self.sharing()?;
        let voted = self.since_the_shares().find_map(|record| record.redeal.source.as_deref());
        Some(voted.filter(|voted| voted.verifying_key == current.verifying_key).unwrap_or(current))
    }

    /// The older generation from which a vote has the next shares dealt.
    pub fn recovering_from(&self) -> Option<u64> {
        let source = self.source().filter(|source| Some(*source) != self.sharing())?;
        Some(source.generation)
    }

    pub(crate) fn awaits_redeal(&self) -> bool {
        self.since_the_shares().any(|record| !record.redeal.is_empty())
    }

    /// The records after that of the shares, newest first.
    fn since_the_shares(&self) -> impl Iterator<Item = &Record> {
        let dealt = self.sharing_rank().map_or(u64::MAX, |rank| rank.version);
        self.chain().rev().take_while(move |record| record.version > dealt)
    }
}
