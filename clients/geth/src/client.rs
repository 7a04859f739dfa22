//! geth, as the driver sees it.

use std::any::Any;
use std::io;
use std::path::Path;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use reknit_devp2p::Bootnode;
use reknit_driver::{
    Checkable, Client, Error, Location, LogReader, MovingParts, NamedCopy, Proposal, Session,
    Setup, Sources,
};
use reknit_ethereum::DatabaseCopy;
use reknit_lsm::Replay;

use crate::check::geth_check::GethCheck;
use crate::explain::reader::GethLogReader;
use crate::files::{GethFiles, Options};
use crate::repair::node_copy::NodeCopy;
use crate::repair::planner;
use crate::repair::versions::Versions;
use crate::{live, locate, peering};

/// The client geth, with its forks BSC, bor, op-geth and Nitro.
pub struct Geth;

impl Client for Geth {
    fn folder_names(&self) -> &[&'static str] {
        &locate::FOLDER_NAMES
    }

    fn locate(&self, folder: &Path) -> Option<Location> {
        locate::locate(folder)
    }

    fn open_check(&self, location: &Location, setup: &Setup) -> Result<Arc<dyn Checkable>, Error> {
        let files = GethFiles::open(location, &Options::of(setup), Replay::AsTheEngine)?;
        Ok(Arc::new(GethCheck::open(Arc::new(files), setup)?))
    }

    fn plan_repair<'a>(
        &self,
        session: &'a Session,
        sources: Sources,
        copies: Vec<NamedCopy>,
    ) -> LocalBoxFuture<'a, Result<Proposal, Error>> {
        Box::pin(planner::plan(session, sources, copies))
    }

    fn open_copy(&self, location: &Location) -> Result<Box<dyn Any + Send>, Error> {
        let files = GethFiles::open(location, &Options::default(), Replay::AsTheEngine)?;
        let state = Arc::new(Versions(files.database.clone()));
        let blocks = Arc::new(NodeCopy::of_node(files.clone()));
        Ok(Box::new(DatabaseCopy { state, blocks: Some(blocks), files: Box::new(files) }))
    }

    fn moving_parts(&self, location: &Location, setup: &Setup) -> Result<MovingParts, Error> {
        live::moving_parts(location, setup)
    }

    fn known_peers(&self, location: &Location) -> io::Result<Vec<Bootnode>> {
        peering::known_peers(&location.database).map_err(io::Error::other)
    }

    fn log_reader(&self) -> Option<Box<dyn LogReader>> {
        Some(Box::new(GethLogReader::default()))
    }
}
