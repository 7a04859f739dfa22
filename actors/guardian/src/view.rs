//! The node's present picture of its roster, on which every decision is made.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use reknit_net::PeerId;

use crate::{PublicKey, Roster};

/// What the roster actor publishes to the other actors.
#[derive(Debug, Clone)]
pub(crate) struct View {
    pub roster: Arc<Roster>,
    /// As the roster says, or as votes say that could not be stored.
    pub frozen: bool,
    pub floor: Duration,
    /// Which peer speaks for which key.
    pub directory: Arc<BTreeMap<PublicKey, PeerId>>,
}
