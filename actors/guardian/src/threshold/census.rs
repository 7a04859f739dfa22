//! How many guardians hold a share, and what that means for the key.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::message::{KeyReply, OlderShare};
use super::sharing::Sharing;
use crate::PublicKey;

/// What the key's holders last told the coordinator.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShareCount {
    /// Those who have their share.
    pub holding: Vec<PublicKey>,
    /// Those who have lost it.
    pub lacking: Vec<PublicKey>,
    /// Those who did not answer.
    pub unreached: Vec<PublicKey>,
    /// The shares that make the key.
    pub threshold: usize,
    /// The newest older generation of which those who lack a share have enough between them.
    pub older_generation: Option<u64>,
}

/// A danger to the key's survival.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KeyAlert {
    /// A guardian has lost its share, and there is still one to spare.
    ShareLost,
    /// No more shares are known to exist than the key needs.
    NoSpare,
    /// Fewer are known to exist, unless those who do not answer have theirs.
    TooFewReached,
    /// Too few are left, but there are enough of this older generation.
    OnlyOlderShares(u64),
    /// Too few are left.
    BeyondRecovery,
}

impl ShareCount {
    /// `replies` has the answers of those who gave one.
    pub(crate) fn of(sharing: &Sharing, replies: &BTreeMap<PublicKey, KeyReply>) -> Self {
        let mut count = Self {
            holding: Vec::new(),
            lacking: Vec::new(),
            unreached: Vec::new(),
            threshold: sharing.threshold,
            older_generation: None,
        };
        let mut older: BTreeMap<OlderShare, usize> = BTreeMap::new();
        for holder in &sharing.holders {
            match replies.get(holder) {
                Some(KeyReply::Holds(true)) => count.holding.push(*holder),
                Some(KeyReply::HoldsOlder(shares)) => {
                    count.lacking.push(*holder);
                    shares.iter().for_each(|share| *older.entry(*share).or_default() += 1);
                }
                Some(_) => count.lacking.push(*holder),
                None => count.unreached.push(*holder),
            }
        }
        let enough = older.into_iter().filter(|(share, held)| *held >= share.threshold);
        count.older_generation = enough.map(|(share, _)| share.generation).max();
        count
    }

    /// How many of the shares that are known to exist could be lost without losing the key.
    pub fn spare(&self) -> usize {
        self.holding.len().saturating_sub(self.threshold)
    }

    /// The gravest danger, if there is any.
    pub fn alert(&self) -> Option<KeyAlert> {
        if self.holding.len() + self.unreached.len() < self.threshold {
            Some(self.older_generation.map_or(KeyAlert::BeyondRecovery, KeyAlert::OnlyOlderShares))
        } else if self.holding.len() < self.threshold {
            Some(KeyAlert::TooFewReached)
        } else if self.spare() == 0 {
            Some(KeyAlert::NoSpare)
        } else if self.lacking.is_empty() {
            None
        } else {
            Some(KeyAlert::ShareLost)
        }
    }

    /// What to do about [`ShareCount::alert`].
    pub fn advice(&self) -> Option<String> {
        let claim = || {
            format!(
                "the owner of {} runs `reknit guardian claim` on that guardian, and a threshold \
                 votes for it",
                PublicKey::names(&self.lacking)
            )
        };
        Some(match self.alert()? {
            KeyAlert::BeyondRecovery => {
                "delete nothing. Only backups can bring it back: `reknit guardian restore`".into()
            }
            KeyAlert::OnlyOlderShares(generation) => format!(
                "delete nothing, and have a threshold run `reknit guardian recover {generation}`"
            ),
            KeyAlert::TooFewReached => {
                format!("delete nothing, and start {}", PublicKey::names(&self.unreached))
            }
            _ if !self.lacking.is_empty() => claim(),
            _ if !self.unreached.is_empty() => format!(
                "start {}, or vote another guardian into that seat",
                PublicKey::names(&self.unreached)
            ),
            _ => "vote in one more guardian".into(),
        })
    }
}

impl fmt::Display for ShareCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let holders = self.holding.len() + self.lacking.len() + self.unreached.len();
        write!(
            f,
            "{} of {holders} guardians hold a share; the key needs {}, so {} could be lost",
            self.holding.len(),
            self.threshold,
            self.spare()
        )
    }
}

impl fmt::Display for KeyAlert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ShareLost => "a guardian has lost its share",
            Self::NoSpare => "NO SPARE SHARE: losing one more could lose the key",
            Self::TooFewReached => "too few guardians with a share answer",
            Self::OnlyOlderShares(_) => {
                "too few shares are left, but older ones can recover the key"
            }
            Self::BeyondRecovery => "THE KEY IS BEYOND RECOVERY: too few shares are left",
        })
    }
}
