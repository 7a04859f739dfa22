//! What to check, and how.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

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
    /// Start afresh even if an earlier check could be resumed, or has just ended.
    pub rescan: bool,
    /// The settings.
    pub config: Config,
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
            rescan: false,
            config: Config::default(),
            progress: watch::Sender::default(),
        }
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
