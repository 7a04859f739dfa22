//! Claims for lost shares, and the part of a record that grants them or names older shares.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use reknit_net::PeerId;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::keys::{Hash, PublicKey, Statement};
use crate::threshold::sharing::Sharing;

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
}
