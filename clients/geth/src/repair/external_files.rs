//! The new files outside the engine: the freezers' tables, the journal, and side files that go.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use reknit_chain::{Ancient, HistoryKind, Part};
use reknit_exchange::NewFiles;
use reknit_freezer::Rewrite;
use reknit_kv::CancellationToken;

use crate::files::{Files, GethFiles};
use crate::journal::stored::Journal;
use crate::surroundings::{JOURNAL_FILE, JOURNAL_FOLDER, JournalFile};

pub struct ExternalFiles {
    pub chain: BTreeMap<Part, Rewrite>,
    /// Each with the position of its table.
    pub histories: BTreeMap<HistoryKind, Vec<(usize, Rewrite)>>,
    /// What is to be in the journal's file. If that is nothing, the file goes.
    pub journal: Option<Journal>,
    /// Files and folders that are moved aside.
    pub removed: Vec<PathBuf>,
    /// The size of the values that replace items of the chain's freezer, and of each history.
    pub replaced_block_bytes: u64,
    pub replaced_history_bytes: BTreeMap<HistoryKind, u64>,
    /// The freezers as they are on disk.
    ancient: Ancient,
    journal_folder: PathBuf,
}

impl ExternalFiles {
    pub fn new(files: &GethFiles) -> Self {
        Self {
            chain: BTreeMap::new(),
            histories: BTreeMap::new(),
            journal: None,
            removed: Vec::new(),
            replaced_block_bytes: 0,
            replaced_history_bytes: BTreeMap::new(),
            ancient: files.ancient().clone(),
            journal_folder: files.folder().with_file_name(JOURNAL_FOLDER),
        }
    }

    /// Has `files` show all of this.
    pub fn preview_in(&self, files: &mut GethFiles) {
        let ancient = files.ancient_mut();
        *ancient = self.ancient.clone();
        ancient.chain.extend(self.chain.iter().map(|(part, rewrite)| (*part, rewrite.preview())));
        for (kind, tables) in &mut ancient.histories {
            for (position, rewrite) in self.histories.get(kind).into_iter().flatten() {
                tables[*position] = rewrite.preview();
            }
        }
        let surroundings = files.surroundings_mut();
        surroundings.journal = match &self.journal {
            None => JournalFile::At(self.journal_folder.join(JOURNAL_FILE)),
            Some(journal) if journal.size() == 0 => JournalFile::None,
            Some(journal) => JournalFile::Planned(journal.clone()),
        };
        surroundings.side_files.retain(|file| !self.removed.contains(&file.path));
    }

    /// The new files of each folder that changes.
    pub fn into_folders(self) -> Vec<Box<dyn NewFiles>> {
        let has_flush_marks = self.ancient.has_flush_marks();
        let mut folders: Vec<Box<dyn NewFiles>> = Vec::new();
        let mut add_freezer = |folder: PathBuf, tables: Vec<Rewrite>, replaced_bytes: u64| {
            if !tables.is_empty() {
                folders.push(Box::new(NewTables {
                    folder,
                    tables,
                    replaced_bytes,
                    has_flush_marks,
                }));
            }
        };
        let chain_tables = self.chain.into_values().collect();
        add_freezer(self.ancient.chain_folder.clone(), chain_tables, self.replaced_block_bytes);
        for (kind, rewrites) in self.histories {
            let tables = rewrites.into_iter().map(|(_, rewrite)| rewrite).collect();
            let replaced_bytes = self.replaced_history_bytes.get(&kind).copied().unwrap_or(0);
            add_freezer(self.ancient.history_folder(kind), tables, replaced_bytes);
        }
        if let Some(contents) = self.journal {
            folders.push(Box::new(NewJournal { folder: self.journal_folder, contents }));
        }
        let mut removed: BTreeMap<&Path, BTreeSet<String>> = BTreeMap::new();
        for path in &self.removed {
            if let Some((folder, name)) = path.parent().zip(path.file_name()) {
                removed.entry(folder).or_default().insert(name.to_string_lossy().into_owned());
            }
        }
        for (folder, names) in removed {
            folders.push(Box::new(Removal { folder: folder.to_owned(), names }));
        }
        folders
    }
}

/// The rewritten tables of one freezer.
struct NewTables {
    folder: PathBuf,
    tables: Vec<Rewrite>,
    replaced_bytes: u64,
    has_flush_marks: bool,
}

impl NewFiles for NewTables {
    fn folder(&self) -> &Path {
        &self.folder
    }

    fn bytes(&self) -> u64 {
        self.replaced_bytes + self.tables.iter().map(Rewrite::bytes).sum::<u64>()
    }

    fn write(&self, staging: &Path, cancel: &CancellationToken) -> io::Result<BTreeSet<String>> {
        for table in &self.tables {
            table.write(staging, self.has_flush_marks, cancel)?;
        }
        Ok(self.tables.iter().flat_map(Rewrite::outdated).collect())
    }
}

/// The journal's file. With no contents, it goes.
struct NewJournal {
    folder: PathBuf,
    contents: Journal,
}

impl NewFiles for NewJournal {
    fn folder(&self) -> &Path {
        &self.folder
    }

    fn bytes(&self) -> u64 {
        self.contents.size().into()
    }

    fn write(&self, staging: &Path, _: &CancellationToken) -> io::Result<BTreeSet<String>> {
        if self.contents.size() > 0 {
            self.contents.copy_to(&mut File::create(staging.join(JOURNAL_FILE))?)?;
        }
        Ok(BTreeSet::from([JOURNAL_FILE.to_owned()]))
    }
}

/// Files and folders that are moved aside, with nothing in their place.
struct Removal {
    folder: PathBuf,
    names: BTreeSet<String>,
}

impl NewFiles for Removal {
    fn folder(&self) -> &Path {
        &self.folder
    }

    fn bytes(&self) -> u64 {
        0
    }

    fn write(&self, _: &Path, _: &CancellationToken) -> io::Result<BTreeSet<String>> {
        Ok(self.names.clone())
    }
}
