//! A database on which its client cannot start for now, and what can be done with it.

use std::io;
use std::path::{Path, PathBuf};

use reknit_devp2p::Bootnode;
use reknit_exchange::{Exchange, Phase};
use reknit_kv::CancellationToken;
use reknit_supervise::Scope;
use tracing::info;

use super::locks::HeldLocks;
use super::plan::Plan;
use super::proposal::NamedCopy;
use super::sources::Sources;
use crate::client::Client;
use crate::error::{Error, Widening};
use crate::location::Location;
use crate::search::{Located, find_database};
use crate::session::{Locks, Session};
use crate::setup::Setup;

/// A disk that has damaged more files than this has probably damaged others that nothing names.
const MAX_SUSPECTS: usize = 256;

/// Holds a client's locks until it is dropped. All its methods but [`Self::plan`] block.
pub struct LockedDatabase {
    /// Any of them may have written a copy that the repair draws on.
    all_clients: &'static [&'static dyn Client],
    client: &'static dyn Client,
    setup: Setup,
    locks: HeldLocks,
}

impl LockedDatabase {
    pub(crate) fn open(
        all_clients: &'static [&'static dyn Client],
        mut setup: Setup,
    ) -> Result<Self, Error> {
        (setup.is_repair, setup.live) = (true, false);
        setup.config.check()?;
        let Located { client, location } = find_database(all_clients, &setup.dir)?;
        Ok(Self { all_clients, client, setup, locks: HeldLocks::take(location)? })
    }

    /// The folder of the engine's files.
    pub fn folder(&self) -> &Path {
        &self.locks.location.database
    }

    /// The client's name, as a sentence has it.
    pub fn client_name(&self) -> &'static str {
        self.locks.location.client_name
    }

    /// The peers that the client has kept on disk, from which discovery can start.
    pub fn known_peers(&self) -> io::Result<Vec<Bootnode>> {
        self.client.known_peers(&self.locks.location)
    }

    /// Checks the database, and works out what to write. It needs a running actix system, and
    /// fails with [`Error::Interrupted`] if `scope` is cancelled.
    pub async fn plan(self, scope: &Scope, mut sources: Sources) -> Result<Plan, Error> {
        let Self { all_clients, client, setup, locks } = self;
        let needs_versions =
            setup.versions.is_some() || sources.to_height.is_some() || !sources.rpc.is_empty();
        if needs_versions && !client.has_versions() {
            return Err(Error::NoVersions(locks.location.client_name));
        }
        let (location, session_scope) = (locks.location.clone(), scope.clone());
        let open = move || {
            location.ensure_no_unfinished_repair()?;
            let is_unconfirmed = location.has_unconfirmed_repair()?;
            let mut session = Session::open(session_scope, setup, location, Locks::Held)?;
            if session.setup.quick && is_unconfirmed {
                widen(&mut session.setup, Widening::FullCheck("the last repair has left damage"));
            }
            Ok::<_, Error>(session)
        };
        let mut session = scope.blocking("open workspace", open).await??;
        loop {
            let (location, folders) = (session.location.clone(), sources.folders.clone());
            let open_copies = move |_: &CancellationToken| {
                folders.into_iter().map(|path| open_copy(all_clients, path, &location)).collect()
            };
            let copies = session.blocking("open databases", open_copies).await?;
            match client.plan_repair(&session, sources.share(), copies).await {
                Ok(proposal) => return Ok(Plan::new(session, locks, proposal)),
                Err(error) if session.setup.quick => {
                    widen(&mut session.setup, error.into_widening()?)
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Whether a repair, or its undoing, was stopped while it exchanged files.
    pub fn is_unfinished(&self) -> Result<bool, Error> {
        self.locks.location.has_unfinished_repair()
    }

    /// Finishes what [`Self::is_unfinished`] tells of.
    pub fn finish(&mut self) -> Result<(), Error> {
        self.locks.take_for_writing()?;
        let Some(mut exchange) = self.locks.location.current_exchange()? else { return Ok(()) };
        match exchange.phase() {
            Phase::Swapping => exchange.finish().map_err(Error::of_exchange)?,
            Phase::Undoing => exchange.undo().map_err(Error::of_exchange)?,
            Phase::Done => {}
        }
        // The exchange had moved the engines' lock files aside, to keep the client out.
        self.locks.take_existing()
    }

    /// The folder with the files of before the last repair. It fails unless they can be put back.
    pub fn undoable(&self) -> Result<PathBuf, Error> {
        Ok(self.undoable_exchange()?.folder().to_owned())
    }

    /// Puts back the files of before the last repair, byte for byte.
    pub fn undo(&mut self) -> Result<(), Error> {
        // A repair that was killed before it exchanged anything has left only scratch files.
        Exchange::clear_scratch(self.folder()).map_err(Error::of_exchange)?;
        let exchange = self.undoable_exchange()?;
        self.locks.take_for_writing()?;
        exchange.undo().map_err(Error::of_exchange)
    }

    fn undoable_exchange(&self) -> Result<Exchange, Error> {
        let Some(exchange) = Exchange::last(self.folder())? else {
            return Err(Error::NothingToUndo(self.folder().to_owned()));
        };
        if exchange.is_outdated()? {
            let client = self.client_name();
            return Err(Error::WrittenSince { client, kept: exchange.folder().to_owned() });
        }
        Ok(exchange)
    }
}

/// Has a quick repair read more when it begins again.
fn widen(setup: &mut Setup, widening: Widening) {
    let reason = match widening {
        Widening::FullCheck(reason) => reason,
        Widening::Files(files) => {
            let count_before = setup.suspects.len();
            setup.suspects.extend(files);
            if (count_before + 1..=MAX_SUSPECTS).contains(&setup.suspects.len()) {
                return;
            }
            "the damage is widespread"
        }
    };
    info!("{reason}, so this repair needs a full check");
    setup.quick = false;
}

/// Fails only if `path` leads to `target` itself.
fn open_copy(
    clients: &[&'static dyn Client],
    path: PathBuf,
    target: &Location,
) -> Result<NamedCopy, Error> {
    let located = find_database(clients, &path);
    // This comes first, since even a look at the target's locks would release ours.
    if let Ok(Located { location, .. }) = &located
        && location.database.canonicalize().ok() == target.database.canonicalize().ok()
    {
        return Err(Error::SourceIsTarget(path));
    }
    let database = located.and_then(|Located { client, location }| {
        location.ensure_stopped()?;
        location.ensure_no_unfinished_repair()?;
        client.open_copy(&location)
    });
    Ok(NamedCopy { path, database })
}
