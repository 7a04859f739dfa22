//! Fukuii, as the driver sees it.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use reknit_driver::{
    Checkable, Client, Disk, Error, Location, NamedCopy, Proposal, Session, Setup, Sources,
};
use reknit_ethereum::DatabaseCopy;

use crate::check::FukuiiCheck;
use crate::database::{Database, REQUIRED};
use crate::reader::Reader;
use crate::repair;

/// The client Fukuii.
pub struct Fukuii;

impl Client for Fukuii {
    fn folder_names(&self) -> &[&'static str] {
        &["rocksdb"]
    }

    fn locate(&self, folder: &Path) -> Option<Location> {
        let families = reknit_lsm::family_names(folder).ok()?;
        let is_own = REQUIRED.iter().all(|name| families.iter().any(|own| own == name.as_bytes()));
        if is_own { Some(Location::new("Fukuii", folder)) } else { None }
    }

    fn open_check(&self, location: &Location, setup: &Setup) -> Result<Arc<dyn Checkable>, Error> {
        Ok(Arc::new(FukuiiCheck::open(location, setup)?))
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
        let state = Reader::of(&Database::open(&Disk::default(), &location.database)?)??;
        Ok(Box::new(DatabaseCopy { state, blocks: None, files: Box::new(()) }))
    }
}
