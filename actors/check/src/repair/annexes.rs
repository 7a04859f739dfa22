//! The new files outside the engine: the freezers' tables, the journal, and side files that go.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reknit_chain::{Ancient, HistoryKind, Part};
use reknit_freezer::Rewrite;
use reknit_lsm::Annex;

use crate::files::{Files, GethFiles};
use crate::surroundings::{JOURNAL_FILE, JOURNAL_FOLDER, JournalFile};

pub struct Annexes {
    pub chain: BTreeMap<Part, Rewrite>,
    /// Each with the position of its table.
    pub histories: BTreeMap<HistoryKind, Vec<(usize, Rewrite)>>,
    /// What is to be in the journal's file. If that is nothing, the file goes.
    pub journal: Option<Arc<Vec<u8>>>,
    /// Files and folders that are moved aside.
    pub removed: Vec<PathBuf>,
    /// The size of the values that replace items.
    pub replaced_bytes: u64,
    /// The freezers as they are on disk.
    ancient: Ancient,
    journal_folder: PathBuf,
}

impl Annexes {
    pub fn new(files: &GethFiles) -> Self {
        Self {
            chain: BTreeMap::new(),
            histories: BTreeMap::new(),
            journal: None,
            removed: Vec::new(),
            replaced_bytes: 0,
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
            Some(bytes) if bytes.is_empty() => JournalFile::None,
            Some(bytes) => JournalFile::Planned(bytes.clone()),
        };
        surroundings.side_files.retain(|file| !self.removed.contains(&file.path));
    }

    /// Each freezer's folder, and its rewrites.
    fn freezers(&self) -> Vec<(PathBuf, Vec<&Rewrite>)> {
        let mut freezers = vec![(self.ancient.chain_folder.clone(), self.chain.values().collect())];
        for (kind, rewrites) in &self.histories {
            freezers.push((
                self.ancient.history_folder(*kind),
                rewrites.iter().map(|(_, own)| own).collect(),
            ));
        }
        freezers
    }

    /// About how much space the new files take in each folder.
    pub fn bytes(&self) -> Vec<(PathBuf, u64)> {
        let of_freezer = |(folder, rewrites): (PathBuf, Vec<&Rewrite>)| {
            (folder, rewrites.iter().map(|own| own.bytes()).sum())
        };
        let mut bytes: Vec<(PathBuf, u64)> = self.freezers().into_iter().map(of_freezer).collect();
        bytes.push((self.ancient.folder.clone(), self.replaced_bytes));
        bytes.push((
            self.journal_folder.clone(),
            self.journal.as_ref().map_or(0, |own| own.len()) as u64,
        ));
        bytes
    }

    /// One for each folder that changes.
    pub fn list<'a>(&'a self, is_cancelled: &'a dyn Fn() -> bool) -> Vec<Annex<'a>> {
        let has_flush_marks = self.ancient.has_flush_marks();
        let mut annexes = Vec::new();
        for (folder, rewrites) in self.freezers() {
            let outdated = rewrites.iter().flat_map(|own| own.outdated()).collect();
            let write = move |folder: &Path| {
                rewrites.iter().try_for_each(|own| own.write(folder, has_flush_marks, is_cancelled))
            };
            annexes.push(Annex { folder, outdated, write: Box::new(write) });
        }
        if let Some(journal) = &self.journal {
            let write = move |folder: &Path| {
                if journal.is_empty() {
                    Ok(())
                } else {
                    fs::write(folder.join(JOURNAL_FILE), &**journal)
                }
            };
            let outdated = BTreeSet::from([JOURNAL_FILE.to_owned()]);
            annexes.push(Annex {
                folder: self.journal_folder.clone(),
                outdated,
                write: Box::new(write),
            });
        }
        let mut removed: BTreeMap<&Path, BTreeSet<String>> = BTreeMap::new();
        for (folder, name) in
            self.removed.iter().filter_map(|path| path.parent().zip(path.file_name()))
        {
            removed.entry(folder).or_default().insert(name.to_string_lossy().into_owned());
        }
        for (folder, outdated) in removed {
            annexes.push(Annex {
                folder: folder.to_owned(),
                outdated,
                write: Box::new(|_| Ok(())),
            });
        }
        annexes.retain(|annex| !annex.outdated.is_empty());
        annexes
    }
}
