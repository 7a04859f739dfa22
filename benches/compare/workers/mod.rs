//! The contestants and peers that are not the `reknit` binary itself.

mod clients;
mod freezer;
mod heals;
mod peers;
mod pivots;
mod walks;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Subcommand;
use reknit::heal::{B256, ParityStore};
use reknit::store::DataDir;

pub use self::peers::PEERS;

#[derive(Subcommand)]
pub enum Worker {
    #[command(hide = true)]
    BareWalk { datadir: PathBuf, root: B256 },
    #[command(hide = true)]
    BareChain { folder: PathBuf, head: usize },
    #[command(hide = true)]
    SerialWalk { datadir: PathBuf, root: B256 },
    #[command(hide = true)]
    Dump { datadir: PathBuf, root: B256, file: PathBuf },
    #[command(hide = true, name = "heal-from-memory")]
    Heal { datadir: PathBuf, root: B256, dump: PathBuf },
    #[command(hide = true, name = "move-pivot")]
    Pivot { datadir: PathBuf, root: B256, peer: PathBuf, new_root: B256, moment: pivots::Moment },
    #[command(hide = true)]
    SerialSample { database: PathBuf, root: B256 },
    #[cfg(feature = "rocksdb")]
    #[command(hide = true)]
    WriteFukuii { datadir: PathBuf, accounts: u64 },
    #[command(hide = true)]
    Peers { datadir: PathBuf, round_trip_ms: u64 },
}

impl Worker {
    pub async fn run(self) -> Result<()> {
        let result = match self {
            Self::BareWalk { datadir, root } => walks::bare(&open(&datadir)?, root),
            Self::BareChain { folder, head } => freezer::bare(&folder, head)?,
            Self::SerialWalk { datadir, root } => walks::serial(&open(&datadir)?, root),
            Self::Dump { datadir, root, file } => walks::dump(&open(&datadir)?, root, &file)?,
            Self::Heal { datadir, root, dump } => heals::into_empty(&datadir, root, &dump).await?,
            Self::Pivot { datadir, root, peer, new_root, moment } => {
                pivots::pivot(open(&datadir)?, root, open(&peer)?, new_root, moment).await?
            }
            Self::SerialSample { database, root } => clients::serial(&database, root)?,
            #[cfg(feature = "rocksdb")]
            Self::WriteFukuii { datadir, accounts } => clients::write_fukuii(&datadir, accounts),
            Self::Peers { datadir, round_trip_ms } => {
                peers::serve(open(&datadir)?, round_trip_ms).await?
            }
        };
        println!("{result}");
        Ok(())
    }
}

fn open(datadir: &Path) -> Result<ParityStore> {
    Ok(ParityStore::open(&DataDir::open(datadir)?)?)
}
