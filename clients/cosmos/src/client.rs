//! A Cosmos node as a client of the driver.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use reknit_driver::{
    Checkable, Client, Disk, Error, Location, LogReader, NamedCopy, Proposal, Session, Setup,
    Sources,
};
use reknit_lsm::Replay;

use crate::check::{CosmosCheck, Purpose};
use crate::explain::ERROR_LINES;
use crate::files::Files;
use crate::home::{APP_DATABASE, Home};
use crate::repair;

/// A node built on the Cosmos SDK and CometBFT, such as gaiad or THORNode.
pub struct Cosmos;

impl Client for Cosmos {
    fn folder_names(&self) -> &[&'static str] {
        &[APP_DATABASE]
    }

    fn locate(&self, folder: &Path) -> Option<Location> {
        let data = Home::find_data(folder)?;
        // Settings that can't be read are reported when the files are opened.
        let databases = Home::read(&data).map(|home| home.databases()).unwrap_or_default();
        let other_databases = databases.into_iter().skip(1).collect();
        Some(Location {
            other_databases,
            ..Location::new("the Cosmos node", &data.join(APP_DATABASE))
        })
    }

    fn open_check(&self, location: &Location, setup: &Setup) -> Result<Arc<dyn Checkable>, Error> {
        let files = Files::open(&setup.disk(), location, Replay::AsTheEngine)?;
        Ok(CosmosCheck::open(files, setup, Purpose::Verdict, None)?)
    }

    fn plan_repair<'a>(
        &self,
        session: &'a Session,
        sources: Sources,
        copies: Vec<NamedCopy>,
    ) -> LocalBoxFuture<'a, Result<Proposal, Error>> {
        Box::pin(repair::plan(session, sources, copies))
    }

    fn open_copy(&self, location: &Location) -> Result<Box<dyn Any + Send>, Error> {
        Ok(Box::new(Files::open(&Disk::default(), location, Replay::Everything)?))
    }

    fn has_versions(&self) -> bool {
        true
    }

    fn log_reader(&self) -> Option<Box<dyn LogReader>> {
        Some(ERROR_LINES.reader())
    }
}
