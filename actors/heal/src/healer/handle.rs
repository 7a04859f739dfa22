//! The healer as hosts hold it: methods in place of messages.

use std::sync::Arc;

use actix::Addr;
use tokio::sync::broadcast;

use super::{Abandon, AddSource, Cancel, GetStatus, Healer, RemoveSource, ReportFault, Subscribe};
use crate::error::Error;
use crate::report::{Event, Heal, Report, Status};
use crate::source::NodeSource;

/// A handle to a [`Healer`], for any thread. Once that is shut down, every method that waits
/// fails with [`Error::Stopped`], and the others do nothing.
#[derive(Debug, Clone)]
pub struct Healing(Addr<Healer>);

impl From<Addr<Healer>> for Healing {
    fn from(healer: Addr<Healer>) -> Self {
        Self(healer)
    }
}

impl Healing {
    /// Carries out `request`, and reports how it ended.
    pub async fn heal(&self, request: Heal) -> Result<Report, Error> {
        self.0.send(request).await.map_err(Error::stopped)?
    }

    /// See [`AddSource`].
    pub fn add_source(&self, source: Arc<dyn NodeSource>) {
        self.0.do_send(AddSource(source));
    }

    /// See [`RemoveSource`].
    pub fn remove_source(&self, name: impl Into<String>) {
        self.0.do_send(RemoveSource(name.into()));
    }

    /// See [`Cancel`].
    pub fn cancel(&self) {
        self.0.do_send(Cancel);
    }

    /// See [`Abandon`].
    pub async fn abandon(&self) -> Result<(), Error> {
        self.0.send(Abandon).await.map_err(Error::stopped)?
    }

    /// See [`ReportFault`].
    pub fn report_fault(&self) {
        self.0.do_send(ReportFault::default());
    }

    /// What the healer is doing.
    pub async fn status(&self) -> Result<Status, Error> {
        self.0.send(GetStatus).await.map_err(Error::stopped)
    }

    /// The events from now on.
    pub async fn subscribe(&self) -> Result<broadcast::Receiver<Event>, Error> {
        self.0.send(Subscribe).await.map_err(Error::stopped)
    }
}
