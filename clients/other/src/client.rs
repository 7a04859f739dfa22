//! Any other client, as the driver sees it.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use reknit_driver::{
    Checkable, Client, Error, Location, NamedCopy, Proposal, Session, Setup, Sources,
};

use crate::check::FilesCheck;
use crate::{locate, repair};

/// Takes every database, so it must be the last client.
pub struct OtherClient;

impl Client for OtherClient {
    fn folder_names(&self) -> &[&'static str] {
        &[locate::HEADERS]
    }

    fn locate(&self, folder: &Path) -> Option<Location> {
        locate::locate(folder)
    }

    fn open_check(&self, location: &Location, setup: &Setup) -> Result<Arc<dyn Checkable>, Error> {
        Ok(FilesCheck::open(location, setup)?)
    }

    fn plan_repair<'a>(
        &self,
        session: &'a Session,
        _: Sources,
        _: Vec<NamedCopy>,
    ) -> LocalBoxFuture<'a, Result<Proposal, Error>> {
        Box::pin(repair::plan(session))
    }

    fn open_copy(&self, _: &Location) -> Result<Box<dyn Any + Send>, Error> {
        Err(Error::Client("it is the database of no client whose keys reknit knows".into()))
    }
}
