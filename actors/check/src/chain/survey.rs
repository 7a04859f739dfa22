//! What a database should hold besides its state, and where geth will start from.

use reknit_chain::{BlockId, Blocks, Chain, History, Pointer, keys};
use reknit_lsm::Damage;
use reknit_sweep::Scheme;
use reknit_trie::B256;

use super::head::{self, Head};
use super::proof::first_wrong_layer;
use super::report::{ChainFound, JournalState};
use crate::error::{Error, NoState};
use crate::files::Files;
use crate::plan::Task;
use crate::survey::records::Records;
use crate::survey::trie_journal::{Outline, TrieJournal};
use crate::survey::{State, Survey};

#[derive(Clone)]
pub struct ChainSurvey {
    /// None if no block is left.
    pub chain: Option<Chain>,
    /// In the path scheme, unless it is in a folder that was not named.
    pub history: Option<History>,
    /// The journal, if geth will use it.
    pub journal: Option<Outline>,
    /// In the path scheme.
    pub journal_state: Option<JournalState>,
    /// In the path scheme, the root on disk.
    pub disk_root: Option<B256>,
    /// How many blocks geth will go back, to one with a state.
    pub rewind: Option<u64>,
    /// Whether it will find none, and go back to the genesis.
    pub is_stranded: bool,
    /// Whether the freezers are in a folder that was not named.
    pub is_elsewhere: bool,
    pub has_other_tables: bool,
}

impl ChainSurvey {
    /// None where the chain is unfinished by design, or there never was one.
    pub fn new(files: &dyn Files, survey: &Survey) -> Result<Option<Self>, Error> {
        if matches!(survey, Err(NoState::FirstSync | NoState::NewerLayout)) {
            return Ok(None);
        }
        ensure_one_chain(files)?;
        let chain = find_chain(files, may_have_old_pointers(files)?)?;
        if chain.is_none() && survey.is_err() {
            return Ok(None);
        }
        let state = survey.as_ref().ok();
        let is_untouched = files.ancient().is_untouched() && !files.is_ancient_named();
        let mut found = Self {
            is_elsewhere: chain.as_ref().is_some_and(|chain| chain.first > 0),
            chain,
            history: None,
            journal: None,
            journal_state: None,
            disk_root: None,
            rewind: state.and_then(|state| state.rewind),
            is_stranded: state.is_some_and(|state| state.is_stranded),
            has_other_tables: files.ancient().has_other_tables,
        };
        if let Some(state) = state.filter(|state| state.scheme == Scheme::Path) {
            found.add_journal(files, state)?;
            let disk_id = Records(files).disk_state_id()?;
            let id = found.journal.as_ref().map_or(disk_id, |journal| journal.id);
            found.is_elsewhere |= is_untouched && id > 0;
            if !found.is_elsewhere {
                found.history = Some(History::survey(&files.ancient().history, id)?);
            }
            found.find_head_state(files)?;
        }
        Ok(Some(found))
    }

    fn add_journal(&mut self, files: &dyn Files, state: &State) -> Result<(), Error> {
        let journal = TrieJournal::read(files)?;
        self.disk_root = match state.root.is_zero() {
            true => journal.current_disk_root(files)?,
            false => Some(state.root),
        };
        let disk_id = Records(files).disk_state_id()?;
        self.journal = self.disk_root.and_then(|root| journal.outline(root, disk_id));
        self.journal_state = Some(match &self.journal {
            Some(outline) if outline.layers.is_empty() => JournalState::OtherFormat,
            Some(_) => JournalState::Usable,
            None if journal.0.is_empty() => JournalState::Absent,
            None => JournalState::Unusable,
        });
        Ok(())
    }

    fn find_head_state(&mut self, files: &dyn Files) -> Result<(), Error> {
        let Some(chain) = &self.chain else { return Ok(()) };
        let mut head = self.head_state(files, chain.head)?;
        if head == Head::Stranded {
            // The state may be that of a block after the head, whose pointer is then out of date.
            let later = find_chain(files, true)?.filter(|later| later.head != chain.head);
            if let Some(later) = later
                && let found @ Head::Behind(_) = self.head_state(files, later.head)?
            {
                head = found;
                self.chain = Some(later);
            }
        }
        self.set_head(head);
        Ok(())
    }

    /// Works out again where geth will start from, once a repair has changed what it finds.
    pub fn follow_head(&mut self, files: &dyn Files) -> Result<(), Error> {
        if let Some(chain) = self.chain.as_ref().filter(|_| self.journal_state.is_some()) {
            self.set_head(self.head_state(files, chain.head)?);
        }
        Ok(())
    }

    fn set_head(&mut self, head: Head) {
        self.is_stranded = head == Head::Stranded;
        self.rewind = if let Head::Behind(blocks @ 1..) = head { Some(blocks) } else { None };
    }

    /// In the path scheme, how geth fares with this head.
    fn head_state(&self, files: &dyn Files, head: BlockId) -> Result<Head, Error> {
        let (Some(disk), false) =
            (self.disk_root, self.journal_state == Some(JournalState::OtherFormat))
        else {
            return Ok(Head::Unknown);
        };
        let layers = self.journal.iter().flat_map(|journal| &journal.layers);
        let roots = layers.map(|layer| layer.root).chain([disk]).collect();
        let recoverable = match &self.history {
            Some(history) if !history.has_gap() => history.numbers(),
            Some(_) => 0..0,
            None => 0..Records(files).disk_state_id()?,
        };
        head::find_by_path(files, head, &roots, recoverable)
    }

    /// Carries out one of the chain's tasks.
    pub fn check(
        &self,
        files: &dyn Files,
        task: Task,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<ChainFound, Error> {
        let mut found = ChainFound::default();
        match (task, &self.chain, &self.history, &self.journal) {
            (Task::Blocks(start, end), Some(chain), ..) => {
                found.blocks = chain.check(files, start..end, is_cancelled)?;
            }
            (Task::History(start, end), _, Some(history), _) => {
                found.history = history.check(start..end, is_cancelled)?;
            }
            (Task::Journal, .., Some(journal)) => {
                let disk = self.disk_root.unwrap_or_default();
                found.wrong_layer = first_wrong_layer(files, journal, disk, is_cancelled)?;
            }
            _ => {}
        }
        Ok(found)
    }
}

fn find_chain(files: &dyn Files, may_be_stale: bool) -> Result<Option<Chain>, Error> {
    Ok(Chain::survey(files, files.ancient(), !files.is_ancient_named(), may_be_stale)?)
}

/// An older value shows through a lost block or table.
fn may_have_old_pointers(files: &dyn Files) -> Result<bool, Error> {
    let keys = Pointer::ALL.map(|pointer| pointer.key().as_bytes());
    // Reading them brings the damage to light.
    keys.iter().try_for_each(|key| files.get(key).map(drop))?;
    let hides_one = |damage: &Damage| {
        damage.loses_values()
            && damage.lost.iter().any(|lost| keys.iter().any(|key| lost.contains(key)))
    };
    Ok(files.damage().iter().any(hides_one))
}

/// Both places have the genesis. If each has a sound one of its own, neither is damaged.
fn ensure_one_chain(files: &dyn Files) -> Result<(), Error> {
    let ancient = files.ancient();
    let stored = files.get(&keys::canonical(0))?;
    let frozen = Blocks::frozen(&ancient.chain).genesis()?;
    match stored.zip(frozen) {
        Some((stored, frozen)) if stored != frozen.as_slice() => {
            Err(Error::OtherFreezer(ancient.chain_folder.clone()))
        }
        _ => Ok(()),
    }
}
