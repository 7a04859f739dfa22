//! The five kinds of evidence.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The kinds of evidence, numbered as the fields of a `QuorumState`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// A transaction seen on another chain: `QuorumTx`.
    ObservedTx = 1,
    /// A chain's fee: `QuorumNetworkFee`.
    NetworkFee = 2,
    /// A vault's balance: `QuorumSolvency`.
    Solvency = 3,
    /// A transaction lost in a reorganisation: `QuorumErrataTx`.
    Errata = 4,
    /// One validator's prices: `QuorumPriceFeed`.
    PriceFeed = 5,
}

impl Kind {
    pub(crate) const ALL: [Self; 5] =
        [Self::ObservedTx, Self::NetworkFee, Self::Solvency, Self::Errata, Self::PriceFeed];

    pub(crate) fn of_field(number: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| *kind as u32 == number)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
