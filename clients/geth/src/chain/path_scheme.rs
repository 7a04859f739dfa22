//! What the path scheme keeps besides the state on disk: its id, the journal and the histories.

use reknit_chain::{History, HistoryKind};
use reknit_driver::Error;
use reknit_freezer::Table;
use reknit_trie::B256;
use serde::Serialize;

use crate::files::Files;
use crate::inspect::by_path;
use crate::inspect::records::Records;
use crate::inspect::trie_journal::TrieJournal;
use crate::journal::outline::Outline;
use crate::start::model::States;

/// What geth will make of its journal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JournalState {
    /// It will use it.
    Usable,
    /// There is none.
    Absent,
    /// It will discard it, as out of date or unreadable.
    Unusable,
    /// It is of a geth before v1.15, which will use it. Only its trie nodes are proved.
    OtherFormat,
}

#[derive(Clone)]
pub struct PathScheme {
    /// The root of the state on disk. It is zero if nothing names it.
    pub disk_root: B256,
    /// The id of that state.
    pub disk_id: u64,
    /// What `LastStateID` says that it is.
    pub stored_id: u64,
    /// The journal, if it is for that state. It may be broken.
    pub journal: Option<Outline>,
    pub journal_state: JournalState,
    /// The state history, and the history of trie nodes if geth keeps one.
    pub histories: Vec<History>,
    /// Whether there is a history of trie nodes that geth no longer keeps.
    pub has_disused_history: bool,
}

impl PathScheme {
    /// None if the database is in the hash scheme.
    pub fn inspect(files: &dyn Files) -> Result<Option<Self>, Error> {
        let journal = TrieJournal::read(files)?;
        by_path::find_root(files, &journal)?
            .map(|root| Self::with_root(files, &journal, root))
            .transpose()
    }

    pub fn with_root(
        files: &dyn Files,
        journal: &TrieJournal,
        disk_root: B256,
    ) -> Result<Self, Error> {
        journal.stored.ensure_known_version(disk_root)?;
        let stored_id = Records(files).disk_state_id()?;
        let disk_id = by_path::find_id(files, disk_root, stored_id)?;
        let outline = journal.outline(disk_root, disk_id)?;
        let journal_state = match &outline {
            None if !journal.exists() => JournalState::Absent,
            Some(outline) if !outline.is_broken && outline.is_current() => JournalState::Usable,
            Some(outline) if !outline.is_broken => JournalState::OtherFormat,
            _ => JournalState::Unusable,
        };
        let mut found = Self {
            disk_root,
            disk_id,
            stored_id,
            journal: outline,
            journal_state,
            histories: Vec::new(),
            has_disused_history: false,
        };
        let buffer = found.usable_journal().map(|journal| (journal.id, journal.layers[0].root));
        let (id, root) = buffer.unwrap_or((disk_id, disk_root));
        for (kind, tables) in &files.ancient().histories {
            if *kind == HistoryKind::TrieNode && is_disused(files, tables, id)? {
                found.has_disused_history = !tables.iter().all(Table::is_unused);
                continue;
            }
            let root = if root.is_zero() { None } else { Some(root) };
            found.histories.push(History::inspect(*kind, tables, id, root)?);
        }
        Ok(found)
    }

    /// The journal, if geth will use it. It has at least the write buffer.
    pub fn usable_journal(&self) -> Option<&Outline> {
        self.journal.as_ref().filter(|journal| !journal.is_broken)
    }

    /// Whether a proof of the one's journal, or a rollback from it, holds for the other too.
    pub fn has_same_states(&self, other: &Self) -> bool {
        let has_same_journal = match (&self.journal, &other.journal) {
            (Some(own), Some(other)) => own.is_same_as(other),
            (own, other) => own.is_none() && other.is_none(),
        };
        let top = |path: &Self| (path.state_history().needed(), path.state_history().root);
        has_same_journal && self.disk_root == other.disk_root && top(self) == top(other)
    }

    pub fn state_history(&self) -> &History {
        &self.histories[0]
    }

    /// The states that geth will have once the root node and the id are right.
    pub fn mended_states(&self) -> States {
        let roots = match self.usable_journal() {
            Some(journal) => journal.layers.iter().map(|layer| layer.root).collect(),
            None => [self.disk_root].into(),
        };
        States::Path { roots, id: self.state_history().id, is_id_outdated: false }
    }

    /// The states that geth has as the files are.
    pub fn stored_states(&self, files: &dyn Files) -> Result<States, Error> {
        let root = by_path::root_node_hash(files)?;
        if root == self.disk_root
            && self.usable_journal().is_some_and(|own| own.id >= self.stored_id)
        {
            return Ok(self.mended_states());
        }
        let is_id_outdated = self.stored_id < self.disk_id;
        Ok(States::Path { roots: [root].into(), id: self.stored_id, is_id_outdated })
    }
}

/// geth opens the history of trie nodes only with `--history.trienode`. Without that flag the tables
/// stay as it last left them, and it runs. With it, tables that end before the state would stop it.
fn is_disused(files: &dyn Files, tables: &[Table], id: u64) -> Result<bool, Error> {
    // A geth that starts with too low an id cuts each history that it keeps back to that id.
    let state_end = files.ancient().histories[&HistoryKind::State][0].indexed();
    let is_cut_with_state =
        state_end < id && tables[0].exists() && tables[0].indexed() == state_end;
    if is_cut_with_state || files.surroundings().keeps_trie_nodes {
        return Ok(false);
    }
    let mut is_in_step = true;
    for table in tables.iter().filter(|table| table.exists()) {
        is_in_step &= table.is_in_step()? && table.indexed() == tables[0].indexed();
    }
    let is_behind = tables[0].indexed() < id && files.surroundings().has_last_run_written;
    Ok(is_in_step && (tables.iter().all(Table::is_unused) || is_behind))
}
