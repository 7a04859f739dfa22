//! How many guardians hold a share, and what that means for the key.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::message::{KeyReply, OlderShare};
use super::sharing::Sharing;
use crate::keys::PublicKey;
use crate::roster::chain::Roster;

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
    /// The generation of those shares.
    pub generation: u64,
    /// The newest older generation of which the holders have enough between them.
    pub older_generation: Option<u64>,
    /// Those who have neither their share nor one of that generation.
    pub empty_handed: Vec<PublicKey>,
    /// The older generation from which a vote has the next shares dealt.
    pub recovering_from: Option<u64>,
    /// Those who speak from another peer id than before, and are dealt nothing without a vote.
    pub moved: Vec<PublicKey>,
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
    /// There are enough, but a vote has the next ones dealt from an older generation.
    NeedlessRecovery,
    /// Too few are left.
    BeyondRecovery,
}

impl ShareCount {
    /// `replies` has the answers of those who gave one.
    pub(crate) fn of(
        roster: &Roster,
        sharing: &Sharing,
        replies: &BTreeMap<PublicKey, KeyReply>,
    ) -> Self {
        let (mut holding, mut lacking, mut unreached) = (Vec::new(), Vec::new(), Vec::new());
        let mut older: BTreeMap<OlderShare, Vec<PublicKey>> = BTreeMap::new();
        for holder in &sharing.holders {
            let Some(reply) = replies.get(holder) else {
                unreached.push(*holder);
                continue;
            };
            if reply.has_current_share() {
                holding.push(*holder);
            } else {
                lacking.push(*holder);
            }
            for share in reply.older_shares() {
                older.entry(*share).or_default().push(*holder);
            }
        }
        let enough = older.into_iter().rfind(|(share, holders)| holders.len() >= share.threshold);
        let has_older = |key: &PublicKey| enough.iter().any(|(_, holders)| holders.contains(key));
        Self {
            empty_handed: lacking.iter().copied().filter(|key| !has_older(key)).collect(),
            holding,
            lacking,
            unreached,
            threshold: sharing.threshold,
            generation: sharing.generation,
            older_generation: enough.map(|(share, _)| share.generation),
            recovering_from: roster.recovering_from(),
            moved: Vec::new(),
        }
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
        } else if self.recovering_from.is_some() {
            Some(KeyAlert::NeedlessRecovery)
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
        let claim = |claimants: &[PublicKey]| {
            format!(
                "the owner of {} runs `reknit guardian claim` on that guardian, and a threshold \
                 votes for it",
                PublicKey::names(claimants)
            )
        };
        Some(match self.alert()? {
            KeyAlert::BeyondRecovery => {
                "delete nothing. Only a threshold of backups of one generation can bring it back: \
                 run `reknit guardian restore` on every guardian that has one"
                    .into()
            }
            KeyAlert::OnlyOlderShares(generation) if self.recovering_from != Some(generation) => {
                format!(
                    "delete nothing, and have a threshold run `reknit guardian recover {generation}`"
                )
            }
            KeyAlert::OnlyOlderShares(_) if !self.empty_handed.is_empty() => {
                claim(&self.empty_handed)
            }
            KeyAlert::OnlyOlderShares(_) if !self.moved.is_empty() => claim(&self.moved),
            KeyAlert::OnlyOlderShares(_) => "keep every guardian running".into(),
            KeyAlert::NeedlessRecovery => {
                format!("have a threshold run `reknit guardian recover {}`", self.generation)
            }
            KeyAlert::TooFewReached => {
                format!("delete nothing, and start {}", PublicKey::names(&self.unreached))
            }
            _ if !self.lacking.is_empty() => claim(&self.lacking),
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
            Self::NeedlessRecovery => "new shares wait for older ones that are not needed",
            Self::BeyondRecovery => "THE KEY IS BEYOND RECOVERY: too few shares are left",
        })
    }
}
