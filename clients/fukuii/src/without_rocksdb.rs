//! Fukuii in a build without RocksDB. Its files would pass for Pebble's, so they are still claimed.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use reknit_driver::{
    Checkable, Client, Error, Location, NamedCopy, Proposal, Session, Setup, Sources,
};

use crate::locate;

/// The client Fukuii.
pub struct Fukuii;

impl Client for Fukuii {
    fn folder_names(&self) -> &[&'static str] {
        &locate::FOLDER_NAMES
    }

    fn locate(&self, folder: &Path) -> Option<Location> {
        locate::locate(folder)
    }

    fn open_check(&self, location: &Location, _: &Setup) -> Result<Arc<dyn Checkable>, Error> {
        Err(needs_rocksdb(location))
    }

    fn plan_repair<'a>(
        &self,
        session: &'a Session,
        _: Sources,
        _: Vec<NamedCopy>,
    ) -> LocalBoxFuture<'a, Result<Proposal, Error>> {
        Box::pin(async { Err(needs_rocksdb(&session.location)) })
    }

    fn open_copy(&self, location: &Location) -> Result<Box<dyn Any + Send>, Error> {
        Err(needs_rocksdb(location))
    }
}

fn needs_rocksdb(location: &Location) -> Error {
    let text = format!(
        "{:?} is a RocksDB database, such as Fukuii's, and this reknit was built without RocksDB: \
         build it with `--features rocksdb`, as docs/rocksdb.md says",
        location.database
    );
    Error::Client(text.into())
}
