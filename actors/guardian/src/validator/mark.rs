//! The high-water mark: how far a signer has got, and what it may therefore still sign.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::refusal::{Refusal, Unsigned};
use super::signable::{Place, Signable};
use crate::keys::Statement;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mark {
    /// This may be signed again, and nothing else at its place or below.
    Signed(Signable),
    /// Nothing may be signed at this place or below.
    Closed(Place),
}

/// How a request that the mark allows stands to it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Fit<'a> {
    Above,
    /// It is this again, perhaps at another time. Only this time may be signed.
    Repeat(&'a Signable),
}

impl Default for Mark {
    fn default() -> Self {
        Self::Closed(Place::default())
    }
}

impl Mark {
    pub fn place(&self) -> Place {
        match self {
            Self::Signed(signable) => signable.place,
            Self::Closed(place) => *place,
        }
    }

    /// The rules of CometBFT's file signer.
    pub fn judge(&self, asked: &Signable) -> Result<Fit<'_>, Refusal> {
        let (place, mark) = (asked.place, self.place());
        match (place.cmp(&mark), self) {
            (Ordering::Greater, _) => Ok(Fit::Above),
            (Ordering::Equal, Self::Signed(last)) if last.is_same_but_for_time(asked) => {
                Ok(Fit::Repeat(last))
            }
            (Ordering::Equal, _) => {
                let text = format!("conflicting data: something else was signed at {place}");
                Err(Refusal::new(Unsigned::Conflict, text))
            }
            (Ordering::Less, _) => {
                let text = format!("regression: {place} is below the mark, {mark}");
                Err(Refusal::new(Unsigned::Regression, text))
            }
        }
    }

    /// The mark that allows only what both allow.
    pub fn join(self, other: &Self) -> Self {
        match self.place().cmp(&other.place()) {
            Ordering::Less => other.clone(),
            Ordering::Equal if self != *other => Self::Closed(self.place()),
            _ => self,
        }
    }

    pub fn append_to(&self, statement: Statement) -> Statement {
        let Place { height, round, step } = self.place();
        let statement = statement.number(height as u64).number(round as u64).number(step as u64);
        match self {
            Self::Signed(signable) => statement.bytes(signable.bytes()),
            Self::Closed(_) => statement.bytes([]),
        }
    }
}
