//! Besu, as the driver sees it.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use reknit_driver::{
    Checkable, Client, Disk, Error, Location, LogReader, NamedCopy, Proposal, Session, Setup,
    Sources,
};
use reknit_ethereum::DatabaseCopy;
use reknit_lsm::Replay;

use crate::check::BesuCheck;
use crate::explain::ERROR_LINES;
use crate::files::{Family, Files};
use crate::repair::copies::state_source;
use crate::repair::planner;

/// The client Besu.
pub struct Besu;

impl Client for Besu {
    fn folder_names(&self) -> &[&'static str] {
        &["database"]
    }

    fn locate(&self, folder: &Path) -> Option<Location> {
        let families = reknit_lsm::family_names(folder).ok()?;
        let has = |family: Family| families.iter().any(|name| *name == [family as u8]);
        let is_own = has(Family::Chain) && (has(Family::Forest) || has(Family::Trie));
        if is_own { Some(Location::new("Besu", folder)) } else { None }
    }

    fn open_check(&self, location: &Location, setup: &Setup) -> Result<Arc<dyn Checkable>, Error> {
        let files = Files::open(&setup.disk(), &location.database, Replay::AsTheEngine)?;
        Ok(BesuCheck::for_setup(files, setup)?)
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
        let files = Files::open(&Disk::default(), &location.database, Replay::Everything)?;
        let (state, blocks) = (state_source(&files)?, Arc::new(files.clone()));
        Ok(Box::new(DatabaseCopy { state, blocks: Some(blocks), files: Box::new(files) }))
    }

    fn log_reader(&self) -> Option<Box<dyn LogReader>> {
        Some(ERROR_LINES.reader())
    }
}
