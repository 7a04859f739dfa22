//! What passes between the driver and a client when a repair is worked out.

use std::any::Any;
use std::path::PathBuf;

use futures::future::LocalBoxFuture;
use reknit_exchange::{ChangeSet, Exchange};

use super::summary::Summary;
use crate::error::Error;
use crate::session::Session;

/// One path that the operator has named as a source.
pub struct NamedCopy {
    /// As it was named.
    pub path: PathBuf,
    /// What `Client::open_copy` gave for the database that it leads to, or why there is none. In
    /// that case it may be another kind of source that the client knows.
    pub database: Result<Box<dyn Any + Send>, Error>,
}

/// A repair as a client has worked it out. Nothing of it is in the client's folders yet.
pub struct Proposal {
    /// What it will write and leave. The driver adds `bytes`, `unmendable` and the folders.
    pub summary: Summary,
    /// The new files. None if there is nothing to write.
    pub changes: Option<ChangeSet>,
    /// Runs if the operator agrees.
    pub read_back: Box<dyn ReadBack>,
}

/// The last part of a repair. A verdict comes from the new files, never from what was written.
pub trait ReadBack {
    /// Reads the files that `exchange` has put in place, and corrects `summary` by them.
    /// `exchange` is None if there was nothing to write. Nothing interrupts `session`.
    fn run<'a>(
        self: Box<Self>,
        session: &'a Session,
        exchange: Option<Exchange>,
        summary: &'a mut Summary,
    ) -> LocalBoxFuture<'a, Result<(), Error>>;
}
