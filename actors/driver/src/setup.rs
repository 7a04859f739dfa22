//! What to check, and how.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use reknit_disk::Disk;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::error::Error;
use crate::progress::Progress;

/// A worker holds about 5 MB. More than this many outrun any disk.
const MAX_DEFAULT_WORKERS: usize = 16;
const MAX_WORKERS: usize = 256;

/// How a check runs. No setting changes what it finds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Shards that are read at once. 0 means two for each core, up to 16.
    pub workers: usize,
    /// The time between saves of the progress.
    #[serde(with = "reknit_supervise::duration")]
    pub save_interval: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self { workers: 0, save_interval: Duration::from_secs(1) }
    }
}

impl Config {
    /// Names the first setting that is out of range.
    pub fn check(&self) -> Result<(), Error> {
        match self.workers {
            0..=MAX_WORKERS => Ok(()),
            workers => Err(Error::Config(format!(
                "workers is {workers}, but must be at most {MAX_WORKERS}"
            ))),
        }
    }

    /// How many tasks run at once.
    ///
    /// By default they outnumber the cores, so that one computes while another waits for the disk.
    pub fn worker_count(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        NonZero::new(self.workers).map_or(MAX_DEFAULT_WORKERS.min(2 * cores), NonZero::get)
    }
}

/// The versions of a state that a check covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Versions {
    /// The one that the node starts from.
    Newest,
    /// Every one that it keeps.
    All,
}

/// One half of a check. The checksums of the engine's files and the model of the start belong to
/// both.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Only {
    /// The trie, the flat state and the code.
    State,
    /// The blocks, the head pointers, the state history and the journal.
    Chain,
}

/// One check.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Setup {
    /// The client's data directory, or any folder on the way to its database.
    pub dir: PathBuf,
    /// reknit's data directory, for the progress and the list of faults. If there is none, or it
    /// is unusable or inside `dir`, a temporary folder serves and the check cannot be resumed.
    pub datadir: Option<PathBuf>,
    /// What geth's `--datadir.ancient` names. With none, it is `ancient` in the database.
    pub ancient: Option<PathBuf>,
    /// The bodies and receipts before this block were given up on purpose, though geth erased them.
    pub pruned_before: u64,
    /// Leaves out the other half.
    pub only: Option<Only>,
    /// Which versions of a Cosmos node's state to check. By default that is the newest, or all if
    /// the node prunes.
    pub versions: Option<Versions>,
    /// Read only what decides whether a start is safe, and the [`Self::suspects`]. A repair then
    /// also proves whatever the damaged files may have lost.
    pub quick: bool,
    /// The names of files that a quick check reads in full, as `files_named_in` gives them.
    pub suspects: BTreeSet<String>,
    /// Check the files as they are at one moment, while the client may run. It needs Linux, and an
    /// open file for each of the client's. A repair ignores it.
    pub live: bool,
    /// The most bytes that a check reads in a second.
    pub read_limit: Option<NonZero<u64>>,
    /// Prove everything afresh, and take nothing from an earlier check.
    pub rescan: bool,
    /// The settings.
    pub config: Config,
    pub(crate) is_repair: bool,
    pub(crate) progress: watch::Sender<Progress>,
}

impl Setup {
    /// A check of the database that `dir` leads to.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: dir.into(),
            datadir: None,
            ancient: None,
            pruned_before: 0,
            only: None,
            versions: None,
            quick: false,
            suspects: BTreeSet::new(),
            live: false,
            read_limit: None,
            rescan: false,
            config: Config::default(),
            is_repair: false,
            progress: watch::Sender::default(),
        }
    }

    /// What a check opens the client's files through.
    #[doc(hidden)]
    pub fn disk(&self) -> Disk {
        Disk::limited_to(self.read_limit)
    }

    /// A quick check of the same files, whose progress nobody sees.
    pub(crate) fn for_trial(self) -> Self {
        Self { quick: true, suspects: BTreeSet::new(), progress: watch::Sender::default(), ..self }
    }

    /// Fails if it has a setting that only geth's files need. [`Only::State`] is left to the client.
    #[doc(hidden)]
    pub fn refuse_geths_flags(&self, client: &'static str) -> Result<(), Error> {
        let flags = [
            ("--ancient", self.ancient.is_some()),
            ("--pruned-before", self.pruned_before > 0),
            ("--only chain", self.only == Some(Only::Chain)),
        ];
        let set = flags.into_iter().find(|(_, is_set)| *is_set);
        set.map_or(Ok(()), |(flag, _)| Err(Error::OtherClientsFlag { flag, client }))
    }

    /// How far the check has come, whenever that changes.
    pub fn progress(&self) -> watch::Receiver<Progress> {
        self.progress.subscribe()
    }
}
