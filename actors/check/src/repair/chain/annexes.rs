//! The new files outside the engine: the freezers' tables and the journal.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use reknit_chain::{BlockId, Part, keys};
use reknit_freezer::Rewrite;
use reknit_lsm::Annex;
use reknit_trie::B256;

use super::Stash;
use crate::files::{Files, GethFiles};
use crate::locate;
use crate::survey::trie_journal;

pub struct Annexes {
    pub chain: Vec<(Part, Rewrite)>,
    pub history: Vec<Rewrite>,
    /// What is to be in the journal's file. If that is nothing, the file goes.
    pub journal: Option<Vec<u8>>,
    stash: Stash,
    stash_bytes: u64,
    has_flush_marks: bool,
    chain_folder: PathBuf,
    history_folder: PathBuf,
    journal_folder: PathBuf,
}

impl Annexes {
    pub fn new(files: &GethFiles) -> Self {
        let ancient = files.ancient();
        Self {
            chain: Vec::new(),
            history: Vec::new(),
            journal: None,
            stash: files.database.clone(),
            stash_bytes: 0,
            has_flush_marks: ancient.has_flush_marks(),
            chain_folder: ancient.chain_folder.clone(),
            history_folder: ancient.history_folder.clone(),
            journal_folder: locate::journal_folder(files.folder()),
        }
    }

    pub(super) fn set_stash(&mut self, stash: Stash, bytes: u64) {
        (self.stash, self.stash_bytes) = (stash, bytes);
    }

    /// About how much space the new files take in each folder.
    pub fn bytes(&self) -> [(&Path, u64); 3] {
        let chain: u64 = self.chain.iter().map(|(_, rewrite)| rewrite.bytes()).sum();
        // Each item is compressed alone, and so less well than in the stash.
        let replaced = if self.chain.is_empty() { 0 } else { self.stash_bytes / 2 * 3 };
        [
            (&self.chain_folder, chain + replaced),
            (&self.history_folder, self.history.iter().map(Rewrite::bytes).sum()),
            (&self.journal_folder, self.journal.as_ref().map_or(0, Vec::len) as u64),
        ]
    }

    /// One for each folder that changes.
    pub fn list<'a>(&'a self, is_cancelled: &'a dyn Fn() -> bool) -> Vec<Annex<'a>> {
        let write_chain = move |folder: &Path| {
            self.chain.iter().try_for_each(|(part, rewrite)| {
                let replacement = &mut |number| self.stashed(*part, number);
                rewrite.write(folder, self.has_flush_marks, replacement, is_cancelled)
            })
        };
        let write_history = move |folder: &Path| {
            let nothing = &mut |_| Err(io::Error::other("no item of the history is replaced"));
            let mut rewrites = self.history.iter();
            rewrites
                .try_for_each(|own| own.write(folder, self.has_flush_marks, nothing, is_cancelled))
        };
        let write_journal = move |folder: &Path| match self.journal.as_deref() {
            None | Some([]) => Ok(()),
            Some(journal) => fs::write(folder.join(trie_journal::FILE), journal),
        };
        let journal_file = self.journal.iter().map(|_| trie_journal::FILE.to_owned());
        let annexes = [
            Annex {
                folder: self.chain_folder.clone(),
                outdated: self.chain.iter().flat_map(|(_, rewrite)| rewrite.outdated()).collect(),
                write: Box::new(write_chain),
            },
            Annex {
                folder: self.history_folder.clone(),
                outdated: self.history.iter().flat_map(Rewrite::outdated).collect(),
                write: Box::new(write_history),
            },
            Annex {
                folder: self.journal_folder.clone(),
                outdated: BTreeSet::from_iter(journal_file),
                write: Box::new(write_journal),
            },
        ];
        annexes.into_iter().filter(|annex| !annex.outdated.is_empty()).collect()
    }

    fn stashed(&self, part: Part, number: u64) -> io::Result<Vec<u8>> {
        let get = |key: Vec<u8>| self.stash.get(&key).map_err(io::Error::other);
        let lost = || io::Error::other(format!("what was found for block {number} is gone"));
        let hash = get(keys::canonical(number))?.and_then(|hash| B256::try_from(&hash[..]).ok());
        let block = BlockId { number, hash: hash.ok_or_else(lost)? };
        match part {
            Part::AccessList => Ok(Vec::new()),
            _ => get(keys::of(part, block))?.ok_or_else(lost),
        }
    }
}
