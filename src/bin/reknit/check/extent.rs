//! The flags with which `check` and `repair DIR` are told what to look at.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use reknit::check::{Only, Setup, Versions};

use crate::app::App;

#[derive(Args)]
#[group(id = "extent")]
pub struct Extent {
    /// The folder that geth gets as --datadir.ancient, if it runs with that flag
    #[arg(long, value_name = "DIR", alias = "datadir.ancient")]
    pub ancient: Option<PathBuf>,
    /// Do without the bodies and receipts before this block, which geth has erased
    #[arg(long, value_name = "BLOCK")]
    pruned_before: Option<u64>,
    /// Look at one half alone
    #[arg(long, value_enum, value_name = "HALF")]
    only: Option<Half>,
    /// Which versions of a Cosmos node's state to look at [default: newest, or all if it prunes]
    #[arg(long, value_enum, value_name = "WHICH")]
    versions: Option<Which>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Which {
    /// The one that the node starts from
    Newest,
    /// Every one that it keeps, as an archive serves them
    All,
}

#[derive(Clone, Copy, ValueEnum)]
enum Half {
    /// The trie, the flat state and the code
    State,
    /// The blocks, the head pointers, the state history and the journal
    Chain,
}

impl Extent {
    /// A check of `dir`, with the app's settings.
    pub fn setup(&self, app: &App, dir: &Path) -> Setup {
        let mut setup = Setup::new(dir);
        setup.datadir = app.settings.datadir.clone();
        setup.config = app.settings.check.clone();
        setup.ancient = self.ancient.clone();
        setup.pruned_before = self.pruned_before.unwrap_or(0);
        setup.versions = self.versions.map(|which| match which {
            Which::Newest => Versions::Newest,
            Which::All => Versions::All,
        });
        setup.only = self.only.map(|half| match half {
            Half::State => Only::State,
            Half::Chain => Only::Chain,
        });
        setup
    }
}
