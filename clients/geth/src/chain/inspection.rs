//! What a database should hold, and what geth will make of it. It reads only the notes and the
//! indexes of the freezers, and is the first step of every check and the last of every repair.

use reknit_chain::{Blocks, Chain, ChainConfig, Hints, History, Indexes, Pointer, Profile, keys};
use reknit_driver::{Error, Only};
use reknit_freezer::Table;
use reknit_sweep::Scheme;
use reknit_trie::{B256, EMPTY_ROOT_HASH};

use super::faults::ConfigFlaw;
use super::path_scheme::{JournalState, PathScheme};
use crate::error::{Mismatch, NoState, Unknown};
use crate::files::Files;
use crate::inspect::by_hash;
use crate::inspect::obstacles::{find_obstacle, is_pruning};
use crate::inspect::records::Records;
use crate::inspect::state::{InspectedState, State, inspect_state};
use crate::inspect::trie_journal::TrieJournal;
use crate::start::freezer::OpenedFreezers;
use crate::start::model::{Model, Pointers, States};
use crate::start::prediction::{Hazard, Prediction};
use crate::start::rewind::{has_root_node, needs_genesis_root};
use crate::unknown;

/// What a database holds.
#[derive(Clone)]
pub struct Contents {
    pub state: InspectedState,
    /// None where the chain is unfinished by design, follows unknown rules, or never was.
    pub chain: Option<ChainInspection>,
}

#[derive(Clone)]
pub struct ChainInspection {
    pub profile: &'static Profile,
    /// None if no block is left.
    pub chain: Option<Chain>,
    pub state: Option<State>,
    /// In the hash scheme, the block that has that state.
    pub state_block: u64,
    /// None in the hash scheme.
    pub path: Option<PathScheme>,
    pub journal_state: Option<JournalState>,
    pub indexes: Indexes,
    /// What geth will do with the files as they are.
    pub start: Prediction,
    /// What it will do once its pointers, notes and root node are right.
    pub mended_start: Prediction,
    pub config_flaw: Option<ConfigFlaw>,
    pub has_sync_flag: bool,
    /// In the hash scheme, the genesis state's root if that node is lost.
    pub lost_genesis_root: Option<B256>,
    /// Whether the freezers have tables that the client no longer keeps, or that are unknown.
    pub has_unchecked_tables: bool,
    /// Whether a freezer that the operator has not named is flawless, and ends too early.
    pub freezer_ends_early: bool,
    /// Whether the flat state's base has no trie, so that it is proved by hashing it.
    pub rehashes_flat_base: bool,
    /// Which halves the caller wants.
    pub checks_chain: bool,
    pub checks_state: bool,
}

pub fn inspect(files: &dyn Files, only: Option<Only>) -> Result<Contents, Error> {
    let nothing = |reason: NoState| Ok(Contents { state: Err(reason), chain: None });
    if let Some(reason) = find_obstacle(files)? {
        return nothing(reason);
    }
    unknown::ensure_known_tables(files)?;
    ensure_one_chain(files)?;
    let mut path = PathScheme::inspect(files)?;
    let chain = find_chain(files, may_have_stale_pointers(files)?)?;
    if let Some(chain) = &chain {
        let genesis = Blocks::anywhere(files, &chain.tables).canonical_header(0)?;
        // With no node to tell by, geth takes its default scheme.
        if path.is_none()
            && let Some(genesis) = genesis
            && (genesis.root == EMPTY_ROOT_HASH
                || chain.head.number == 0 && !by_hash::has_any_node(files)?)
            && !has_nodes(files, chain)?
        {
            path = Some(PathScheme::with_root(files, &TrieJournal::read(files)?, genesis.root)?);
        }
        if path.is_none() && is_pruning(files)? {
            return nothing(NoState::Pruning);
        }
        if path.is_none() && by_hash::is_syncing(files, chain)? {
            return nothing(NoState::FirstSync);
        }
        unknown::ensure_right_freezer(
            files,
            chain,
            path.as_ref().map_or(0, |path| path.state_history().id),
        )?;
    } else if path.is_none() {
        return nothing(NoState::NoChain);
    }

    let mut found = ChainInspection::new(files, chain, path, only)?;
    found.predict(files)?;
    if found.has_sync_flag && found.mended_start.block == 0 {
        return nothing(NoState::FirstSync);
    }
    found.ensure_journal_is_not_elsewhere(files)?;
    let state = match (&found.path, &found.chain) {
        (Some(path), _) => inspect_state(files, Scheme::Path, path.disk_root)?,
        (None, Some(chain)) => match by_hash::find_block(files, chain, &found.mended_start)? {
            Ok(block) => {
                found.state_block = block.number;
                inspect_state(files, Scheme::Hash, block.root)?
            }
            Err(reason) => Err(reason),
        },
        (None, None) => Err(NoState::NoChain),
    };
    if state == Err(NoState::NoTrie) {
        return nothing(NoState::NoTrie);
    }
    found.state = state.clone().ok();
    found.inspect_notes(files)?;
    Ok(Contents { state, chain: Some(found) })
}

impl ChainInspection {
    fn new(
        files: &dyn Files,
        chain: Option<Chain>,
        path: Option<PathScheme>,
        only: Option<Only>,
    ) -> Result<Self, Error> {
        let ancient = files.ancient();
        Ok(Self {
            profile: ancient.profile,
            chain,
            state: None,
            state_block: 0,
            journal_state: path.as_ref().map(|path| path.journal_state),
            indexes: Indexes::default(),
            start: Prediction::default(),
            mended_start: Prediction::default(),
            config_flaw: None,
            has_sync_flag: path.is_some() && Records(files).is_snap_syncing()?,
            lost_genesis_root: None,
            has_unchecked_tables: !ancient.unknown_tables.is_empty()
                || path.as_ref().is_some_and(|path| path.has_disused_history),
            freezer_ends_early: false,
            rehashes_flat_base: false,
            path,
            checks_chain: only != Some(Only::State),
            checks_state: only != Some(Only::Chain),
        })
    }

    /// Whether the oldest bodies and receipts are pruned or erased.
    pub fn is_pruned(&self) -> bool {
        self.chain.as_ref().is_some_and(|chain| chain.tail > chain.first)
    }

    pub fn histories(&self) -> &[History] {
        self.path.as_ref().map_or(&[], |path| &path.histories)
    }

    /// Runs the model of the start, which also tells whether the head pointers are out of date.
    fn predict(&mut self, files: &dyn Files) -> Result<(), Error> {
        let Some(mut chain) = self.chain.clone() else {
            self.start.add(Hazard::Genesis);
            return Ok(());
        };
        let histories = self.histories();
        let freezers = &OpenedFreezers::new(files.ancient(), &chain, histories)?;
        let stored = Pointers::stored(files)?;
        let states = &self.path.as_ref().map_or(States::Hash, PathScheme::mended_states);
        let predict = |chain: &Chain, states: &States, pointers: Pointers| {
            Model { files, chain, histories, freezers, states }.predict(pointers)
        };
        let mut mended = predict(&chain, states, stored.mended(&chain))?;
        if (mended.erased > 0 || mended.rolls_back || mended.block == 0)
            && let Some(later) = find_chain(files, true)?
            && stored.mended(&later) != stored.mended(&chain)
        {
            let at_tip = predict(&later, states, stored.mended(&later))?;
            if at_tip.block > mended.block && at_tip.erased <= mended.erased {
                (chain, mended) = (later, at_tip);
            }
        }

        let is_as_stored = chain.bad_pointers.is_empty() && self.path.is_none();
        let mut start = match &self.path {
            _ if is_as_stored => mended.clone(),
            Some(path) => predict(&chain, &path.stored_states(files)?, stored)?,
            None => predict(&chain, states, stored)?,
        };
        if self.has_sync_flag {
            start.add(Hazard::WaitsForSync);
            (start.rewind, start.block) = (start.rewind + start.block, 0);
        }
        (self.chain, self.start, self.mended_start) = (Some(chain), start, mended);
        Ok(())
    }

    /// Without a journal the head has no state, as after a crash. That is a guess if the folder in
    /// which the journal belongs was not found.
    fn ensure_journal_is_not_elsewhere(&self, files: &dyn Files) -> Result<(), Unknown> {
        let Some(path) = self.path.as_ref().filter(|path| path.usable_journal().is_none()) else {
            return Ok(());
        };
        let is_history_ahead = path.state_history().end > path.disk_id;
        let is_behind = self.mended_start.rewind > 0 || is_history_ahead;
        let of_old_bsc = files.folder().join("trie.journal");
        if is_behind && of_old_bsc.exists() {
            return Err(Unknown::OtherJournal(of_old_bsc));
        }
        if is_behind && !files.surroundings().has_instance_folder {
            return Err(Unknown::InstanceNotFound(files.folder().to_owned()));
        }
        Ok(())
    }

    fn inspect_notes(&mut self, files: &dyn Files) -> Result<(), Error> {
        let is_quick = files.surroundings().is_quick;
        if let Some(base) = self.state.as_ref().and_then(|state| state.flat_base)
            && !is_quick
        {
            self.rehashes_flat_base = self.path.is_some() || !has_root_node(files, base)?;
        }
        let Some(chain) = &self.chain else { return Ok(()) };
        self.freezer_ends_early =
            !files.surroundings().is_ancient_named && chain.freezer_ends_early(files)?;
        if self.checks_chain && !is_quick {
            self.indexes = Indexes::inspect(files, chain, self.histories())?;
        }
        let blocks = &mut Blocks::anywhere(files, &chain.tables);
        let mut genesis_number = 0;
        if let Some(genesis) = chain.genesis {
            let config = ChainConfig::read(files, genesis)?;
            genesis_number = config.as_ref().map_or(0, ChainConfig::genesis_number);
            let is_doubted = files.surroundings().is_config_doubted
                || files.may_be_stale(&keys::config(genesis))?;
            self.config_flaw =
                match (config, blocks.canonical_header(0)?.zip(blocks.header(chain.head)?)) {
                    (None, _) => Some(ConfigFlaw::Missing),
                    (Some(config), Some((first, head))) if config.is_outdated_by(&first, &head) => {
                        Some(ConfigFlaw::Outdated)
                    }
                    _ if is_doubted => Some(ConfigFlaw::Doubted),
                    _ => None,
                };
        }
        if self.path.is_none()
            && let Some(first) = blocks.canonical_header(genesis_number)?
            && !has_root_node(files, first.root)?
            && needs_genesis_root(files, first.hash)?
            && self.state.as_ref().is_some_and(|state| state.root != first.root)
        {
            self.lost_genesis_root = Some(first.root);
        }
        Ok(())
    }
}

fn find_chain(files: &dyn Files, may_be_stale: bool) -> Result<Option<Chain>, Error> {
    let (ancient, surroundings) = (files.ancient(), files.surroundings());
    // A folder with state history, or one that geth has opened while the engine lost keys, is its own.
    let has_history = !ancient.histories.values().flatten().all(Table::is_unused);
    let has_lost_keys = files.damage().iter().any(|damage| damage.lost.is_some());
    let is_own =
        surroundings.is_ancient_named || has_history || has_lost_keys && !ancient.is_untouched();
    let hints = Hints {
        may_be_elsewhere: !is_own,
        may_be_stale,
        pruned_before: surroundings.pruned_before,
    };
    Ok(Chain::inspect(files, ancient, hints)?)
}

/// Whether the head has a state in the hash scheme, on a chain whose genesis has none to tell by.
fn has_nodes(files: &dyn Files, chain: &Chain) -> Result<bool, Error> {
    let head = Blocks::anywhere(files, &chain.tables).header(chain.head)?;
    Ok(head.map(|head| files.get(head.root.as_slice())).transpose()?.flatten().is_some())
}

/// An older value shows through a lost block or table.
fn may_have_stale_pointers(files: &dyn Files) -> Result<bool, Error> {
    for pointer in Pointer::ALL {
        if files.may_be_stale(pointer.key().as_bytes())? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Both places have the genesis. If each has a sound one of its own, neither is damaged.
fn ensure_one_chain(files: &dyn Files) -> Result<(), Error> {
    let ancient = files.ancient();
    let stored = files.get(&keys::canonical(0))?;
    let frozen = Blocks::frozen(&ancient.chain).genesis()?;
    match stored.zip(frozen) {
        Some((stored, frozen)) if stored != frozen.as_slice() => {
            Err(Mismatch::Freezer(ancient.chain_folder.clone()).into())
        }
        _ => Ok(()),
    }
}
