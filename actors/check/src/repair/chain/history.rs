//! Works out a state history and a journal that geth will start with.
//!
//! No peer has either, and nothing can rebuild them. But geth needs only that the history ends at
//! its state, so what is damaged can be given up, along with all that comes before it.

use reknit_chain::{History, HistoryFaults};
use reknit_freezer::{Numbers, Rewrite};

use super::ChainRepair;
use crate::chain::JournalState;
use crate::error::Error;
use crate::files::GethFiles;
use crate::repair::losses;
use crate::repair::patch::Patch;
use crate::repair::step::Step;
use crate::survey::records::Records;
use crate::survey::trie_journal::{self, TrieJournal};

impl ChainRepair {
    /// `files` must show the mended headers.
    pub(super) fn mend_history(&mut self, files: &GethFiles, patch: &Patch) -> Result<(), Error> {
        let records = Records(files);
        let (disk_id, is_archive) = (records.disk_state_id()?, records.is_archive()?);
        // An archive keeps its history if the damage is only in what the journal's buffer added.
        let is_in_buffer = self.left.history.items().first().is_some_and(|first| first >= disk_id);
        let spares_archive = is_archive && is_in_buffer && self.survey.journal.is_some();
        let cut = spares_archive.then_some(0).or(self.left.wrong_layer.take());
        if let Some(layers) = cut {
            self.cut_journal(files, patch, layers)?;
        }
        if let Some(mut history) = self.survey.history.take() {
            let is_shortened = cut == Some(0) && history.id != disk_id;
            history.id = if is_shortened { disk_id } else { history.id };
            self.trim(&mut history, is_archive, patch)?;
            self.survey.history = Some(history);
        }
        self.survey.follow_head(files)?;
        self.steps.extend(cut.map(|_| Step::CutJournal { rewind: self.survey.rewind }));
        Ok(())
    }

    /// With a state that is newer than all of them, the journal and the history are void.
    pub fn start_history_afresh(&mut self, files: &GethFiles, patch: &Patch) -> Result<(), Error> {
        self.cut_journal(files, patch, 0)?;
        patch.put(b"LastStateID", &0_u64.to_be_bytes())?;
        let is_outdone = |step: &Step| match step {
            Step::TrimHistory { .. } | Step::CutJournal { .. } => true,
            Step::RewriteTable { table, .. } => {
                self.annexes.history.iter().any(|own| own.table().layout().name == *table)
            }
            _ => false,
        };
        self.steps.retain(|step| !is_outdone(step));
        self.left.history = HistoryFaults::default();
        let Some(history) = &mut self.survey.history else { return Ok(()) };
        let dropped = history.numbers().count() as u64;
        self.steps.extend((dropped > 0).then_some(Step::TrimHistory {
            kept: 0,
            dropped,
            is_archive: false,
        }));
        (history.tail, history.id) = (0, 0);
        self.annexes.history = plan_tables(history, |_| true)?;
        Ok(())
    }

    /// Keeps so many layers.
    fn cut_journal(
        &mut self,
        files: &GethFiles,
        patch: &Patch,
        layers: usize,
    ) -> Result<(), Error> {
        let mut outline = self.survey.journal.take().filter(|_| layers > 0);
        let mut kept = Vec::new();
        if let Some(outline) = &mut outline {
            kept = TrieJournal::read(files)?.0;
            kept.truncate(outline.layers[layers].start);
            outline.layers.truncate(layers);
        }
        let has_file = TrieJournal::path(files).exists();
        // Without the file, geth would read the key.
        if !has_file || kept.is_empty() {
            patch.put(trie_journal::KEY, &kept)?;
        }
        self.annexes.journal = has_file.then_some(kept);
        self.survey.journal_state =
            Some(if outline.is_some() { JournalState::Usable } else { JournalState::Absent });
        self.survey.journal = outline;
        self.left.wrong_layer = None;
        Ok(())
    }

    fn trim(
        &mut self,
        history: &mut History,
        is_archive: bool,
        patch: &Patch,
    ) -> Result<(), Error> {
        let id = history.id;
        let faults = &mut self.left.history;
        faults.0.iter_mut().for_each(|numbers| *numbers = numbers.within(0..id));
        if id == 0 {
            return Ok(());
        }
        let after_damage = faults.items().last_before(id).map(|last| last + 1);
        // geth starts with a bad item that is not the last, and an archive serves all the others.
        let after_damage = after_damage.filter(|start| !is_archive || *start == id);
        let old_tail = history.tail;
        history.tail = after_damage.unwrap_or(old_tail).min(id);
        faults.0.iter_mut().for_each(|numbers| *numbers = numbers.within(history.tail..id));

        let is_trimmed = history.tail != old_tail;
        let salvaged = history.tables.each_ref().map(|table| table.salvaged(history.tail));
        let is_changed = |index: usize| salvaged[index] > 0 || history.flaws[index].is_some();
        self.annexes.history = plan_tables(history, |index| is_trimmed || is_changed(index))?;
        for rewrite in &self.annexes.history {
            self.recheck.history.merge(&rewrite.to_read_back());
            let table = rewrite.table();
            let (salvaged, blanks) = (table.salvaged(history.tail), rewrite.blanks());
            let step = Step::RewriteTable { table: table.layout().name, salvaged, blanks };
            self.steps.extend((!is_trimmed || salvaged > 0).then_some(step));
        }
        history.flaws = [None; 5];
        if is_trimmed {
            let (kept, dropped) = (id - history.tail, history.tail.saturating_sub(old_tail));
            self.steps.push(Step::TrimHistory { kept, dropped, is_archive });
        }
        if is_trimmed && is_archive {
            let (_, marker, value) = losses::STATE_HISTORY_RESET;
            patch.put(marker, value)?;
        }
        Ok(())
    }
}

fn plan_tables(
    history: &History,
    is_wanted: impl Fn(usize) -> bool,
) -> Result<Vec<Rewrite>, Error> {
    let tables = history.tables.iter().enumerate().filter(|(index, _)| is_wanted(*index));
    let plan =
        |(_, table)| Ok(Rewrite::plan(table, history.tail..history.id, &Numbers::default())?);
    tables.map(plan).collect()
}
