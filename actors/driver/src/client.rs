//! What the driver needs to know about one blockchain client.

use std::any::Any;
use std::io;
use std::path::Path;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use reknit_devp2p::Bootnode;
use reknit_kv::CancellationToken;

use crate::check::run::Checkable;
use crate::error::Error;
use crate::explain::LogReader;
use crate::location::Location;
use crate::moving_parts::MovingParts;
use crate::repair::proposal::{NamedCopy, Proposal};
use crate::repair::sources::Sources;
use crate::report::Report;
use crate::session::Session;
use crate::setup::Setup;

/// One client, with its forks. Every method but [`Self::plan_repair`] may block.
pub trait Client: Send + Sync {
    /// The names of the folders that hold its database. A search below a data directory offers
    /// only folders with such a name to [`Self::locate`].
    fn folder_names(&self) -> &[&'static str];

    /// Its databases and lock files, if `folder` is its own.
    fn locate(&self, folder: &Path) -> Option<Location>;

    /// Opens the files to read, and works out what they should hold.
    fn open_check(&self, location: &Location, setup: &Setup) -> Result<Arc<dyn Checkable>, Error>;

    /// Checks the files through `session`, and works out new ones in its workspace. It must write
    /// nothing in the client's folders. `copies` are the opened [`Sources::folders`].
    fn plan_repair<'a>(
        &self,
        session: &'a Session,
        sources: Sources,
        copies: Vec<NamedCopy>,
    ) -> LocalBoxFuture<'a, Result<Proposal, Error>>;

    /// Opens its files as a source for the repair of other files. Clients that can mend each other
    /// agree on the type.
    fn open_copy(&self, location: &Location) -> Result<Box<dyn Any + Send>, Error>;

    /// What a live check must hold still besides the engines' files.
    fn moving_parts(&self, _location: &Location, _setup: &Setup) -> Result<MovingParts, Error> {
        Ok(MovingParts::default())
    }

    /// Whether it heeds [`Setup::versions`], [`Sources::rpc`] and [`Sources::to_height`].
    fn has_versions(&self) -> bool {
        false
    }

    /// The peers that it has kept on disk, from which discovery can start.
    fn known_peers(&self, _location: &Location) -> io::Result<Vec<Bootnode>> {
        Ok(Vec::new())
    }

    /// A reader that knows its error lines, if any are known.
    fn log_reader(&self) -> Option<Box<dyn LogReader>> {
        None
    }
}

impl Session {
    /// Opens the files as `client` does for a check, and runs that.
    pub(crate) async fn open_and_check(
        &self,
        client: &'static dyn Client,
    ) -> Result<Report, Error> {
        let (location, setup) = (self.location.clone(), self.setup.clone());
        let open = move |_: &CancellationToken| client.open_check(&location, &setup);
        self.blocking("open database", open).await?.run_to_report(self).await
    }
}
