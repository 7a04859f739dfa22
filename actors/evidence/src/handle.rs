//! Starting the part, and the handle that a host keeps.

use std::fmt;
use std::sync::Arc;

use actix::Addr;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use reknit_net::Transport;
use reknit_store::DataDir;
use reknit_supervise::Scope;
use tokio::sync::{broadcast, watch};

use crate::collect::GetCollectorStatus;
use crate::host::ask;
use crate::pool::DeliveryActor;
use crate::serve::{Exporter, GetExportStatus};
use crate::{ActiveSet, Archive, Collector, Config, Error, Event, Host, Pool, Status};

/// Events kept for a subscriber that lags: several whole collections.
const EVENT_BACKLOG: usize = 1024;

/// All that a host gives the evidence part.
#[derive(Clone)]
#[non_exhaustive]
pub struct Setup {
    /// Limits and options.
    pub config: Config,
    /// Status, the active set, admission and delivery.
    pub host: Arc<dyn Host>,
    /// If false, the node serves what it holds and collects nothing, whatever its status.
    pub collect: bool,
    /// If false, the host drives the collector by sending it [`Tick`](crate::Tick).
    pub own_tick: bool,
    /// Fixes the choice of peers and the backoff, for simulations.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub seed: Option<u64>,
}

impl Setup {
    /// A part that collects, on its own tick.
    pub fn new(config: Config, host: Arc<dyn Host>) -> Self {
        Self {
            config,
            host,
            collect: true,
            own_tick: true,
            #[cfg(feature = "testing")]
            seed: None,
        }
    }

    fn rng(&self) -> Xoshiro256PlusPlus {
        #[cfg(feature = "testing")]
        if let Some(seed) = self.seed {
            return Xoshiro256PlusPlus::seed_from_u64(seed);
        }
        Xoshiro256PlusPlus::seed_from_u64(rand::random())
    }
}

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

/// The running evidence part. It stops, and its store closes, when its scope is shut down.
#[derive(Clone)]
pub struct Evidence {
    archive: Archive,
    collector: Addr<Collector>,
    exporter: Addr<Exporter>,
    /// Has every event since the start, for as long as the backlog holds them.
    first_events: watch::Sender<Option<broadcast::Receiver<Event>>>,
}

impl Evidence {
    /// Opens the pool, serves it on `transport` and begins to check the node's status.
    pub async fn start(
        scope: &Scope,
        datadir: &DataDir,
        transport: Arc<dyn Transport>,
        setup: Setup,
    ) -> Result<Self, Error> {
        let Setup { collect, own_tick, .. } = setup;
        let rng = setup.rng();
        let archive = Archive::open(scope, datadir, setup).await?;
        let first_events = watch::Sender::new(Some(archive.services.env.events.subscribe()));
        let services = archive.services.clone();
        let exporter = scope.supervise(Exporter::new(services.clone(), transport.clone()));
        // Once it has answered, it accepts streams.
        exporter.send(GetExportStatus).await?;
        let delivery = DeliveryActor::new(services.env.clone(), services.pool.clone());
        let takes_delivery = services.env.host.takes_delivery();
        let delivery = takes_delivery.then(|| scope.supervise_as(DeliveryActor::LABEL, delivery));
        let collector = Collector::start(scope, services, transport, rng, collect, own_tick);
        // An actor stops when nobody holds its address, and a host may drop its handle.
        let addresses = (collector.clone(), exporter.clone(), delivery);
        scope.spawn(async move {
            let _held = addresses;
            std::future::pending().await
        });
        Ok(Self { archive, collector, exporter, first_events })
    }

    /// The part's state, or none if it has stopped.
    pub async fn status(&self) -> Option<Status> {
        Some(Status {
            collector: self.collector.send(GetCollectorStatus).await.ok()?,
            exports: self.exporter.send(GetExportStatus).await.ok()?,
            pool: self.archive.status().await.ok()?,
        })
    }

    /// Events from now on. The first subscriber gets them from the start, so that it cannot miss
    /// a collection that ends quickly.
    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.first_events
            .send_replace(None)
            .unwrap_or_else(|| self.archive.services.env.events.subscribe())
    }

    /// Takes [`Add`](crate::Add), [`Committed`](crate::Committed) and
    /// [`QuorumSubmitted`](crate::QuorumSubmitted).
    pub fn pool(&self) -> &Addr<Pool> {
        &self.archive.services.pool
    }

    /// Takes [`Tick`](crate::Tick).
    pub fn collector(&self) -> &Addr<Collector> {
        &self.collector
    }

    /// Imports, exports and lists.
    pub fn archive(&self) -> &Archive {
        &self.archive
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Setup").field("config", &self.config).finish_non_exhaustive()
    }
}

impl fmt::Debug for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Evidence").finish_non_exhaustive()
    }
}
