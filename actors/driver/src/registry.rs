//! The clients that reknit knows, and the entry points that choose among them.

use std::io::Read;
use std::path::Path;

use reknit_supervise::Scope;

use crate::client::Client;
use crate::error::Error;
use crate::explain::{self, LogVerdict};
use crate::live;
use crate::repair::kept::KeptFiles;
use crate::repair::locked::LockedDatabase;
use crate::report::Report;
use crate::search::{Located, find_database};
use crate::session::{Locks, Session};
use crate::setup::Setup;

/// A list of clients. Where two would take the same folder, the earlier one does.
#[derive(Clone, Copy)]
pub struct Registry(pub &'static [&'static dyn Client]);

impl Registry {
    /// Checks the database that `setup` leads to. Only a live check takes one that is in use.
    pub async fn check(self, scope: &Scope, setup: Setup) -> Result<Report, Error> {
        let session_scope = scope.clone();
        let open = move || {
            setup.config.check()?;
            let Located { client, location } = find_database(self.0, &setup.dir)?;
            if setup.versions.is_some() && !client.has_versions() {
                return Err(Error::NoVersions(location.client_name));
            }
            if !setup.live {
                location.ensure_stopped()?;
            }
            location.ensure_no_unfinished_repair()?;
            if setup.quick && location.has_unconfirmed_repair()? {
                return Err(Error::RepairUnconfirmed);
            }
            let session = Session::open(session_scope, setup, location, Locks::NotHeld)?;
            Ok::<_, Error>((session, client))
        };
        let (session, client) = scope.blocking("find database", open).await??;
        let mut report = if session.setup.live {
            live::check(client, &session).await?
        } else {
            session.open_and_check(client).await?
        };
        report.fault_list = session.close_unchanged().await?;
        Ok(report)
    }

    /// Finds the database that `setup` leads to, and takes its locks. Blocks.
    pub fn lock(self, setup: Setup) -> Result<LockedDatabase, Error> {
        LockedDatabase::open(self.0, setup)
    }

    /// The old files that repairs of the database in `dir` have kept. Blocks.
    pub fn kept_files(self, dir: &Path) -> Result<KeptFiles, Error> {
        KeptFiles::list(find_database(self.0, dir)?.location)
    }

    /// Reads `log` to its end, and gives the verdict of the client that knows it best. Blocks.
    pub fn explain(self, log: impl Read) -> Result<LogVerdict, Error> {
        explain::read(self.0.iter().filter_map(|client| client.log_reader()).collect(), log)
    }
}
