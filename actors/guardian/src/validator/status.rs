//! What a node tells of the validator that it signs for.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::chain::ChainId;
use super::refusal::Unsigned;
use super::signable::Place;
use crate::keys::PublicKey;

/// The validator, as one node knows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ValidatorStatus {
    /// The one chain that the key signs for.
    pub chain_id: ChainId,
    /// On a guardian, once a coordinator has called it.
    pub mark: Option<MarkStatus>,
    /// On the coordinator and on a standby.
    pub signer: Option<SignerStatus>,
}

/// A guardian's high-water mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MarkStatus {
    /// It signs nothing new at or below this.
    pub place: Place,
    /// False if its file was missing, damaged or a copy, until it is confirmed.
    pub remembered: bool,
    /// Whether a threshold has confirmed it since the start. Until then the guardian signs nothing.
    pub confirmed: bool,
}

/// The work of a coordinator or a standby for its CometBFT nodes. Counts are since the start.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SignerStatus {
    /// The nodes that it dials.
    pub nodes: usize,
    /// Those of them that send it requests.
    pub nodes_served: usize,
    /// The highest vote or proposal whose signature it knows.
    pub last_signed: Option<Place>,
    /// How many guardians a signature takes.
    pub quorum: usize,
    /// The guardians who could sign now.
    pub ready: Vec<PublicKey>,
    /// Why each of the others cannot.
    pub absent: BTreeMap<PublicKey, String>,
    /// The other coordinator or standby to which it passes its nodes' requests.
    pub leader: Option<PublicKey>,
    /// Requests of its nodes that got a signature.
    pub signed: u64,
    /// The time that those took, in all.
    #[serde(with = "humantime_serde")]
    pub signing_time: Duration,
    /// Requests that got none.
    pub unsigned: BTreeMap<Unsigned, u64>,
}
