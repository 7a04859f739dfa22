//! A node's databases, open to be read.

use std::path::{Path, PathBuf};

use reknit_disk::Disk;
use reknit_driver::{Damage, Error, Location};
use reknit_lsm::{Database, Replay, is_database, is_rocksdb};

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
    pub folders: Vec<PathBuf>,
    pub databases: Vec<Database>,
}

impl Files {
    pub fn open(location: &Location, replay: Replay) -> Result<Self, Error> {
        let home = Home::read(location.database.parent().unwrap_or(Path::new("")))?;
        let is_present = |(folder, _): &&(&str, &str)| home.data.join(folder).exists();
        if let Some((folder, store)) = OTHER_STORES.iter().find(is_present) {
            return Err(Refusal::OtherStore(format!("its state in {store} ({folder})")).into());
        }
        let (folders, disk) = (home.databases(), Disk::default());
        let mut databases = Vec::new();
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
            databases.push(Database::open_with(&disk, folder, replay)?);
        }
        if databases[BLOCKS].get(b"version")?.is_some_and(|layout| layout != b"v1") {
            return Err(Refusal::OtherStore("its blocks in CometBFT's key layout v2".into()).into());
        }
        Ok(Self { home, folders, databases })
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

    /// What goes before the name of a file of this database in a report, such as `state.db/`.
    fn label(&self, index: usize) -> String {
        format!("{}/", self.folders[index].file_name().unwrap_or_default().display())
    }

    /// What reads have met in all databases.
    pub fn damage(&self) -> Vec<Damage> {
        let mut all = Vec::new();
        for (index, database) in self.databases.iter().enumerate() {
            for mut damage in database.damage() {
                damage.file.insert_str(0, &self.label(index));
                all.push(damage);
            }
        }
        all
    }

    /// The part of a report's damage that is in one database, as that one's reader names it.
    pub fn damage_in(&self, index: usize, all: &[Damage]) -> Vec<Damage> {
        let label = self.label(index);
        let own = |damage: &Damage| {
            let mut own = damage.clone();
            own.file = damage.file.strip_prefix(&label)?.to_owned();
            Some(own)
        };
        all.iter().filter_map(own).collect()
    }
}
