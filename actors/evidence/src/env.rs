//! What all of the part's actors share: settings, the host, events and the active set.

use std::sync::Arc;

use tokio::sync::{broadcast, watch};

use crate::config::Config;
use crate::error::Error;
use crate::host::active_set::ActiveSet;
use crate::host::interface::{Host, ask};
use crate::report::Event;
use crate::setup::Setup;

/// Events kept for a subscriber that lags: several whole collections.
const EVENT_BACKLOG: usize = 1024;

/// What all of the part's actors read.
#[derive(Clone)]
pub(crate) struct Env {
    pub config: Arc<Config>,
    pub host: Arc<dyn Host>,
    pub events: broadcast::Sender<Event>,
    /// Why the store, when it closed, was not whole on disk.
    pub lost_writes: watch::Sender<Option<String>>,
    active_set: watch::Sender<Option<Arc<ActiveSet>>>,
}

impl Env {
    pub fn new(Setup { config, host, .. }: Setup) -> Self {
        let events = broadcast::Sender::new(EVENT_BACKLOG);
        let (lost_writes, active_set) = Default::default();
        Self { config: Arc::new(config), host, events, lost_writes, active_set }
    }

    pub fn emit(&self, event: Event) {
        let _ = self.events.send(event);
    }

    /// The host's latest answer, if it has given one.
    pub fn active_set(&self) -> Option<Arc<ActiveSet>> {
        self.active_set.borrow().clone()
    }

    pub async fn read_active_set(&self) -> Result<Arc<ActiveSet>, Error> {
        let set = Arc::new(ask(self.config.host_timeout, self.host.active_set()).await?);
        self.active_set.send_replace(Some(set.clone()));
        Ok(set)
    }
}
