//! The path scheme's journal: the states after the one on disk, which geth saves when it stops.

use reknit_chain::state_id;
use reknit_driver::Error;
use reknit_trie::B256;

use super::records::Records;
use crate::files::{Files, scratch_for};
use crate::journal::outline::Outline;
use crate::journal::stored::Journal;
use crate::journal::view::View;
use crate::surroundings::JournalFile;

pub const KEY: &[u8] = b"TrieJournal";

/// The journal that geth will read.
#[derive(Clone, Default)]
pub struct TrieJournal {
    pub stored: Journal,
    /// Whether geth will read a file, and not the key.
    pub is_file: bool,
}

impl TrieJournal {
    /// From its own file, or as before v1.16 from the database. It is empty if there is none.
    pub fn read(files: &dyn Files) -> Result<Self, Error> {
        let surroundings = files.surroundings();
        let cache = &surroundings.journal_cache;
        let file = match &surroundings.journal {
            JournalFile::Planned(journal) => Some(journal.clone()),
            JournalFile::At(path) => cache.open_file(&surroundings.disk, path)?,
            JournalFile::None => None,
        };
        if let Some(stored) = file {
            return Ok(Self { stored, is_file: true });
        }
        let Some(value) = files.get(KEY)? else { return Ok(Self::default()) };
        Ok(Self { stored: cache.open_value(value, &scratch_for(files))?, is_file: false })
    }

    pub fn exists(&self) -> bool {
        self.is_file || !self.stored.is_empty()
    }

    /// None if there is none, or if it is for another state than `disk` with the id `disk_id`.
    pub fn outline(&self, disk: B256, disk_id: u64) -> Result<Option<Outline>, Error> {
        if self.exists() { self.stored.outline(disk, disk_id) } else { Ok(None) }
    }

    /// The root of the state that it builds on.
    pub fn disk_root(&self) -> Option<B256> {
        self.stored.disk_root()
    }

    /// That root, unless geth has gone on since it wrote the journal.
    pub fn current_disk_root(&self, files: &dyn Files) -> Result<Option<B256>, Error> {
        let Some(root) = self.disk_root() else { return Ok(None) };
        let disk_id = Records(files).disk_state_id()?;
        let is_outdated = state_id(files, root)?.is_some_and(|id| id < disk_id);
        Ok(if is_outdated { None } else { Some(root) })
    }

    /// The writes that lead from the state on disk to that of `head`. None if geth would discard
    /// the journal, or if it has no such state.
    pub fn changes(&self, disk: B256, head: B256) -> Result<Option<View>, Error> {
        let outline = self.outline(disk, 0)?.filter(|own| own.is_current() && !own.is_broken);
        let Some(outline) = outline else { return Ok(None) };
        let last = outline.layers.iter().position(|layer| layer.root == head);
        Ok(last.map(|last| outline.changes_up_to(last)))
    }

    /// The values that its blocks have replaced, as far as it is readable, even if it is outdated.
    pub fn old_values(&self) -> Result<View, Error> {
        let Some(root) = self.disk_root() else { return Ok(View::default()) };
        Ok(self.outline(root, 0)?.unwrap_or_default().old_values())
    }
}
