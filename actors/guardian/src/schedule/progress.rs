//! The stored half of the schedule: the order of a pass, how each guardian fared, and the marks.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::timing::Timing;

/// What a pass keeps from start to end. `K` names a guardian, and `R` a record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Terms<K, R> {
    pub record: R,
    /// The newest record that is not an unfreezing. A new one clears the marks.
    pub roster_record: R,
    pub guardians: Vec<K>,
    pub timing: Timing,
}

/// How a guardian has fared in a pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SeatState {
    /// It has no outcome yet.
    Waiting,
    /// It was silent when the budget was spent. It gets its turn if it answers.
    Deferred,
    /// It was silent for a whole window. It gets its turn if it answers.
    Skipped,
    /// Its turn ran out with no result.
    Lapsed,
    /// It took its turn.
    Done,
}

impl SeatState {
    pub(crate) fn is_queued(self) -> bool {
        matches!(self, Self::Deferred | Self::Skipped)
    }

    pub(crate) fn had_turn(self) -> bool {
        matches!(self, Self::Lapsed | Self::Done)
    }
}

/// One guardian in a pass.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Seat<K> {
    /// Who it is.
    pub guardian: K,
    /// How it has fared.
    pub standing: SeatState,
    /// Whether it gets only the short window, having been skipped or lapsed under this roster.
    pub marked: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress<K, R> {
    pub pass: u64,
    pub terms: Terms<K, R>,
    /// In the order of the pass.
    pub seats: Vec<Seat<K>>,
}

impl<K: Clone + Ord, R: PartialEq> Progress<K, R> {
    /// The pass after `last`.
    pub fn after(last: Option<&Self>, mut terms: Terms<K, R>, frozen: bool) -> Self {
        let mut marks = BTreeSet::new();
        if let Some(last) = last {
            if frozen {
                terms.timing = terms.timing.at_least(last.terms.timing);
            }
            if terms.roster_record == last.terms.roster_record {
                marks.extend(last.seats.iter().filter(|s| s.marked).map(|s| &s.guardian));
            }
        }
        let order = last.map_or(terms.guardians.clone(), |last| last.next_order(&terms.guardians));
        let seats = order.into_iter().map(|guardian| {
            let marked = marks.contains(&guardian);
            Seat { guardian, standing: SeatState::Waiting, marked }
        });
        Self { pass: last.map_or(0, |last| last.pass) + 1, seats: seats.collect(), terms }
    }

    /// All who are not done. Those whom a restart left with no outcome count as deferred.
    fn carried(&self) -> impl Iterator<Item = &K> {
        let those = |standings: [SeatState; 2]| {
            self.seats.iter().filter(move |s| standings.contains(&s.standing)).map(|s| &s.guardian)
        };
        those([SeatState::Deferred, SeatState::Waiting])
            .chain(those([SeatState::Skipped, SeatState::Lapsed]))
    }

    pub fn nobody_served(&self) -> bool {
        self.seats.iter().all(|seat| seat.standing != SeatState::Done)
    }

    /// The carried. If that is everyone, the first holds the next opening slot instead.
    pub fn queue(&self) -> Vec<K> {
        self.carried().skip(self.nobody_served().into()).cloned().collect()
    }

    pub fn next_order(&self, roster: &[K]) -> Vec<K> {
        let mut unplaced: BTreeSet<_> = roster.iter().collect();
        self.carried().chain(roster).filter(|key| unplaced.remove(key)).cloned().collect()
    }
}
