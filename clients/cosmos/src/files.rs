//! A node's databases, open to be read.

use std::path::{Path, PathBuf};

use reknit_driver::{Databases, Disk, Error, Location};
use reknit_lsm::{Replay, is_database, is_rocksdb};

use crate::app_store::AppStore;
use crate::block_store::BlockStore;
use crate::error::Refusal;
use crate::home::Home;
use crate::state_store::StateStore;

/// Places in [`Files::databases`].
pub const APP: usize = 0;
pub const BLOCKS: usize = 1;
pub const STATE: usize = 2;

/// Folders beside `application.db` that show the state to be kept in another way.
const OTHER_STORES: [(&str, &str); 4] = [
    ("memiavl.db", "memiavl"),
    ("committer.db", "memiavl"),
    ("iavl2", "IAVL v2"),
    ("iavl-v2", "IAVL v2"),
];

#[derive(Clone)]
pub struct Files {
    pub home: Home,
    pub databases: Databases,
}

impl Files {
    pub fn open(disk: &Disk, location: &Location, replay: Replay) -> Result<Self, Error> {
        let home = Home::read(location.database.parent().unwrap_or(Path::new("")))?;
        let is_present = |(folder, _): &&(&str, &str)| home.data.join(folder).exists();
        if let Some((folder, store)) = OTHER_STORES.iter().find(is_present) {
            return Err(Refusal::OtherStore(format!("its state in {store} ({folder})")).into());
        }
        let folders: Vec<PathBuf> = location.databases().cloned().collect();
        for folder in &folders {
            std::fs::read_dir(folder).map(drop).or_else(|error| match error.kind() {
                std::io::ErrorKind::NotFound => Ok(()),
                _ => Err(Error::io(folder)(error)),
            })?;
            if !is_database(folder) {
                return Err(Refusal::NoDatabase(folder.clone()).into());
            }
            if is_rocksdb(folder) {
                return Err(Refusal::OtherStore(format!("{folder:?} in RocksDB")).into());
            }
        }
        let databases = Databases::open(disk, folders, replay)?;
        if databases[BLOCKS].get(b"version")?.is_some_and(|layout| layout != b"v1") {
            return Err(Refusal::OtherStore("its blocks in CometBFT's key layout v2".into()).into());
        }
        Ok(Self { home, databases })
    }

    pub fn app(&self) -> AppStore<'_> {
        AppStore(&self.databases[APP])
    }

    pub fn blocks(&self) -> BlockStore<'_> {
        BlockStore(&self.databases[BLOCKS])
    }

    pub fn states(&self) -> StateStore<'_> {
        StateStore(&self.databases[STATE])
    }
}
