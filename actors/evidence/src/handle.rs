//! Starting the part, and the handle that a host keeps.

use std::fmt;
use std::sync::Arc;

use actix::Addr;
use reknit_net::Transport;
use reknit_store::DataDir;
use reknit_supervise::Scope;
use tokio::sync::{broadcast, watch};

use crate::archive::Archive;
use crate::collect::{Collector, GetCollectorStatus};
use crate::error::Error;
use crate::pool::actor::Pool;
use crate::pool::delivery::DeliveryActor;
use crate::report::{Event, Status};
use crate::serve::{Exporter, GetExportStatus};
use crate::setup::Setup;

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
        let delivery = takes_delivery.then(|| scope.supervise(delivery));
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
    ///
    /// Give them to an actor with [`Scope::forward_broadcast`].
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

impl fmt::Debug for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Evidence").finish_non_exhaustive()
    }
}
