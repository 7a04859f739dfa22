//! Several databases of one node, whose damage shares a report.

use std::ops::{Index, IndexMut};
use std::path::PathBuf;

use reknit_disk::Disk;
use reknit_lsm::{Damage, Database, FileSpan, Replay};

use crate::error::Error;

/// Open databases, by their places among the folders.
#[derive(Clone)]
pub struct Databases {
    /// The folder of each.
    pub folders: Vec<PathBuf>,
    all: Vec<Database>,
}

impl Databases {
    /// Blocks.
    pub fn open(disk: &Disk, folders: Vec<PathBuf>, replay: Replay) -> Result<Self, Error> {
        let open = |folder: &PathBuf| Database::open_with(disk, folder, replay);
        Ok(Self { all: folders.iter().map(open).collect::<Result<_, _>>()?, folders })
    }

    /// Each, in order.
    pub fn iter(&self) -> impl Iterator<Item = &Database> {
        self.all.iter()
    }

    /// A digest that changes whenever an engine writes in any of them.
    pub fn fingerprint(&self) -> u64 {
        self.iter().map(Database::fingerprint).fold(0, u64::wrapping_add)
    }

    /// Shares of all their files, each with its database's place, and its bytes.
    pub fn file_spans(&self) -> impl Iterator<Item = ((usize, FileSpan), u64)> {
        self.iter().enumerate().flat_map(|(index, database)| {
            database.file_spans(&[]).into_iter().map(move |(span, bytes)| ((index, span), bytes))
        })
    }

    /// What goes before the name of a file of this database in a report, such as `state.db/`.
    fn label(&self, index: usize) -> String {
        let folder = &self.folders[index];
        if self.folders.len() == 1 {
            return String::new();
        }
        let beside_first = self.folders[0].parent().and_then(|top| folder.strip_prefix(top).ok());
        let name =
            beside_first.map_or(folder.file_name().unwrap_or_default(), |path| path.as_os_str());
        format!("{}/", name.display())
    }

    /// What reads have met in all of them.
    pub fn damage(&self) -> Vec<Damage> {
        let mut all = Vec::new();
        for (index, database) in self.iter().enumerate() {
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
            own.file =
                damage.file.strip_prefix(&label).filter(|name| !name.contains('/'))?.to_owned();
            Some(own)
        };
        all.iter().filter_map(own).collect()
    }
}

impl Index<usize> for Databases {
    type Output = Database;

    fn index(&self, index: usize) -> &Database {
        &self.all[index]
    }
}

impl IndexMut<usize> for Databases {
    fn index_mut(&mut self, index: usize) -> &mut Database {
        &mut self.all[index]
    }
}
