//! THORChain's networks, which differ in their addresses and signing domains.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One of THORChain's networks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ThorNetwork {
    /// Addresses begin with `thor`.
    #[default]
    #[serde(alias = "Mainnet", alias = "MAINNET")]
    Mainnet,
    /// Addresses begin with `sthor`.
    #[serde(alias = "Stagenet", alias = "STAGENET")]
    Stagenet,
    /// Addresses begin with `cthor`.
    #[serde(alias = "Chainnet", alias = "CHAINNET")]
    Chainnet,
    /// Addresses begin with `tthor`.
    #[serde(alias = "Mocknet", alias = "MOCKNET")]
    Mocknet,
}

impl ThorNetwork {
    pub(crate) const ALL: [Self; 4] =
        [Self::Mainnet, Self::Stagenet, Self::Chainnet, Self::Mocknet];

    pub(super) fn address_prefix(self) -> &'static str {
        match self {
            Self::Mainnet => "thor",
            Self::Stagenet => "sthor",
            Self::Chainnet => "cthor",
            Self::Mocknet => "tthor",
        }
    }
}

impl fmt::Display for ThorNetwork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
