//! The healer as hosts hold it: methods in place of messages.

use std::sync::Arc;

use actix::{Addr, Handler, Message};
use tokio::sync::broadcast;

use super::actor::Healer;
use super::messages::{
    Abandon, AddSource, Cancel, GetStatus, RemoveSource, ReportFault, Subscribe,
};
use crate::error::Error;
use crate::report::{Event, Heal, Report, Status};
use crate::source::NodeSource;

/// A handle to a [`Healer`], for any thread.
///
/// A method that waits outlasts a restart of the healer. Once the healer is shut down or has used
/// up its restarts, such a method fails with [`Error::Stopped`], and the others do nothing.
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
        self.ask(request).await?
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
        self.ask(Abandon).await?
    }

    /// See [`ReportFault`].
    pub fn report_fault(&self) {
        self.0.do_send(ReportFault::default());
    }

    /// What the healer is doing.
    pub async fn status(&self) -> Result<Status, Error> {
        self.ask(GetStatus).await
    }

    /// See [`Subscribe`].
    pub async fn subscribe(&self) -> Result<broadcast::Receiver<Event>, Error> {
        self.ask(Subscribe).await
    }

    /// Sends `message` until it is answered. A healer that panics loses the message that it was
    /// handling, but restarts behind the same address. The cap on restarts bounds the attempts.
    async fn ask<M>(&self, message: M) -> Result<M::Result, Error>
    where
        M: Message<Result: Send> + Clone + Send + 'static,
        Healer: Handler<M>,
    {
        loop {
            match self.0.send(message.clone()).await {
                Ok(answer) => return Ok(answer),
                Err(_) if self.0.connected() => {}
                Err(error) => return Err(Error::stopped(error)),
            }
        }
    }
}
