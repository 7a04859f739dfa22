//! The node's present picture of its roster, on which every decision is made.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use reknit_net::PeerId;
use tokio::time::Instant;

use crate::keys::PublicKey;
use crate::roster::chain::Roster;

/// What the roster actor publishes to the other actors.
#[derive(Debug, Clone)]
pub(crate) struct View {
    pub roster: Arc<Roster>,
    /// As the roster says, or as votes say that could not be stored.
    pub frozen: bool,
    pub floor: Duration,
    /// Which peer speaks for which key.
    pub directory: Arc<BTreeMap<PublicKey, PeerId>>,
    /// The keys for which that is not their home, so that it may be a copy.
    pub away: Arc<BTreeSet<PublicKey>>,
    pub refresh_due: Option<Instant>,
    /// It was restored, and has yet to hear from those who were not.
    pub is_catching_up: bool,
}

impl View {
    pub fn new(roster: Roster, floor: Duration) -> Self {
        Self {
            frozen: roster.is_frozen(),
            roster: Arc::new(roster),
            floor,
            directory: Arc::default(),
            away: Arc::default(),
            refresh_due: None,
            is_catching_up: false,
        }
    }
}
