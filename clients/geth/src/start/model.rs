//! geth's start, step by step. Each step names the function of geth's that it follows.
//!
//! A step that would stop geth notes its hazard, and the model goes on as far as it can. That tells
//! a repair where geth will start from once the hazard is gone.

use std::collections::HashSet;

use reknit_chain::{
    BlockId, Blocks, Chain, ChainConfig, Header, History, HistoryKind, Part, Pointer, keys,
};
use reknit_driver::Error;
use reknit_lsm::DamageKind;
use reknit_trie::B256;

use super::freezer::OpenedFreezers;
use super::prediction::{Hazard, Prediction};
use super::rewind;
use super::rewind::{Rewound, has_root_node, needs_genesis_root};
use crate::files::Files;
use crate::inspect::records::Records;

/// The hashes that the three head pointers hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pointers {
    pub header: Option<B256>,
    pub fast: Option<B256>,
    pub block: Option<B256>,
}

impl Pointers {
    pub fn stored(files: &dyn Files) -> Result<Self, Error> {
        Ok(Self {
            header: Pointer::LastHeader.read(files)?,
            fast: Pointer::LastFast.read(files)?,
            block: Pointer::LastBlock.read(files)?,
        })
    }

    /// As a repair of the chain's bad pointers leaves them.
    pub fn mended(mut self, chain: &Chain) -> Self {
        for pointer in &chain.bad_pointers {
            let hash = Some(chain.target_of(*pointer).hash);
            match pointer {
                Pointer::LastHeader => self.header = hash,
                Pointer::LastFast => self.fast = hash,
                _ => self.block = hash,
            }
        }
        self
    }
}

/// The states that geth can open.
pub enum States {
    /// The path scheme: those of its journal, or else the one on disk.
    Path {
        roots: HashSet<B256>,
        /// The id that geth takes the oldest of them to have.
        id: u64,
        /// Whether that is lower than the id by which the state history knows it.
        is_id_outdated: bool,
    },
    /// The hash scheme: those whose root node is stored.
    Hash,
}

pub struct Model<'a> {
    pub files: &'a dyn Files,
    pub chain: &'a Chain,
    pub histories: &'a [History],
    pub freezers: &'a OpenedFreezers,
    pub states: &'a States,
}

impl Model<'_> {
    pub fn predict(&self, pointers: Pointers) -> Result<Prediction, Error> {
        let mut start = Prediction::default();
        self.open_engine(&mut start);
        self.open_database(pointers, &mut start)?;
        self.open_histories(&mut start);
        self.set_up_genesis(pointers, &mut start)?;
        self.load_head(pointers, &mut start)?;
        if !self.files.surroundings().side_files.is_empty() {
            start.add(Hazard::SideFile);
        }
        Ok(start)
    }

    fn blocks(&self) -> Blocks<'_> {
        Blocks::anywhere(self.files, &self.chain.tables)
    }

    /// `GetHeaderByHash`
    fn header(&self, hash: Option<B256>) -> Result<Option<Header>, Error> {
        let Some(hash) = hash else { return Ok(None) };
        let mut blocks = self.blocks();
        let Some(number) = blocks.number(hash)? else { return Ok(None) };
        Ok(blocks.header(BlockId { number, hash })?)
    }

    /// `GetBlockByHash`. The genesis needs no body.
    fn block(&self, hash: Option<B256>) -> Result<Option<Header>, Error> {
        let Some(header) = self.header(hash)? else { return Ok(None) };
        let is_pruned = header.number < self.freezers.chain.items.start;
        let has_body =
            self.blocks().get(Part::Body, header.id())?.is_some_and(|body| !body.is_empty());
        Ok(if header.number == 0 || has_body && !is_pruned { Some(header) } else { None })
    }

    /// `pebble.Open` or `leveldb.OpenFile`. A bad block stops geth only when it is read.
    fn open_engine(&self, start: &mut Prediction) {
        let is_met_later = |kind: DamageKind| {
            matches!(
                kind,
                DamageKind::BadBlock | DamageKind::BadTableIndex | DamageKind::FlippedBit
            )
        };
        if self.files.damage().iter().any(|damage| !is_met_later(damage.kind)) {
            start.add(Hazard::Engine);
        }
    }

    /// `rawdb.Open`
    fn open_database(&self, pointers: Pointers, start: &mut Prediction) -> Result<(), Error> {
        let freezer = &self.freezers.chain;
        if freezer.is_refused {
            start.add(Hazard::Freezer);
            return Ok(());
        }
        if freezer.hides_all {
            start.add(Hazard::ErasesBodies);
        }
        // The key-value store must go on where the freezer ends, unless the chain ends there too.
        let next = freezer.items.end.max(1);
        if self.files.get(&keys::canonical(next))?.is_none() {
            let newest =
                pointers.header.map(|hash| self.blocks().number(hash)).transpose()?.flatten();
            if newest.is_some_and(|number| number >= next) {
                start.add(Hazard::Gap);
            }
        }
        Ok(())
    }

    /// `pathdb.repairHistory`. It cuts each history back to the state's id.
    fn open_histories(&self, start: &mut Prediction) {
        let States::Path { id, is_id_outdated, .. } = *self.states else { return };
        for history in self.freezers.histories.values() {
            let has_gap = id > 0 && (history.items.end < id || history.items.start > id);
            if history.is_refused || has_gap {
                start.add(Hazard::History);
            } else if is_id_outdated || history.hides_all && id > 0 {
                start.add(Hazard::ErasesHistory);
            }
        }
    }

    /// `ReadStateScheme` and `SetupGenesisBlock`
    fn set_up_genesis(&self, pointers: Pointers, start: &mut Prediction) -> Result<(), Error> {
        if self.header(pointers.header)?.is_none() {
            start.add(Hazard::HeadHeader);
        }
        let Some(genesis) = self.blocks().canonical_header(0)? else {
            start.add(Hazard::Genesis);
            return Ok(());
        };
        let Some(config) = ChainConfig::read(self.files, genesis.hash)? else {
            start.add(Hazard::Config);
            return Ok(());
        };
        if matches!(self.states, States::Hash)
            && let Some(first) = self.blocks().canonical_header(config.genesis_number())?
            && !has_root_node(self.files, first.root)?
            && needs_genesis_root(self.files, genesis.hash)?
        {
            start.add(Hazard::WrongScheme);
        }
        Ok(())
    }

    /// `loadLastState`, and what `NewBlockChain` does about a head without state or behind the
    /// freezer.
    fn load_head(&self, pointers: Pointers, start: &mut Prediction) -> Result<(), Error> {
        let frozen = self.frozen_by_then(pointers)?;
        let newest = self.chain.tip.number.max(frozen.saturating_sub(1));
        let is_pruned = |number: u64| (1..self.freezers.chain.items.start).contains(&number);
        let Some(head) = self.block(pointers.block)? else {
            start.is_pruned = is_pruned(self.chain.head.number);
            start.add(Hazard::ResetsChain);
            start.erased = newest;
            return Ok(());
        };
        let pivot = Records(self.files).pivot()?;
        self.rewind(head, start)?;
        let mut is_cut =
            start.block + 1 < frozen && (start.block > 0 || pivot.is_none() && head.number > 0);

        if let Some(fast) = self.block(pointers.fast)?.filter(|fast| fast.number + 1 < frozen) {
            if fast.number < start.block {
                start.add(Hazard::ErasesBlocks);
                self.rewind(fast, start)?;
            }
            is_cut = true;
        }
        start.rewind = head.number - start.block;
        if is_cut {
            start.erased = newest - start.block;
        }
        // geth reads its new head again, and takes a pruned one for lost.
        start.is_pruned = is_pruned(start.block);
        if start.is_pruned {
            start.add(Hazard::ResetsChain);
        }
        Ok(())
    }

    /// `rewindHead`
    fn rewind(&self, head: Header, start: &mut Prediction) -> Result<(), Error> {
        let rewound = match self.states {
            States::Path { roots, .. } => {
                let history = self.histories.iter().find(|own| own.kind == HistoryKind::State);
                rewind::by_path(self.files, head, roots, history)?
            }
            States::Hash => rewind::by_hash(self.files, head)?,
        };
        start.rolls_back = matches!(rewound, Rewound::RolledBack(_));
        match rewound {
            Rewound::To(block) | Rewound::RolledBack(block) => start.block = block,
            Rewound::Stranded => {
                start.block = 0;
                start.add(Hazard::Stranded);
            }
        }
        Ok(())
    }

    /// How far the freezer may reach when geth looks at its head. It starts to freeze as soon as the
    /// database is open, and usually gets there first.
    fn frozen_by_then(&self, pointers: Pointers) -> Result<u64, Error> {
        let profile = self.chain.profile;
        let head = self.header(pointers.block)?.map_or(0, |head| head.number);
        let mut threshold = head.saturating_sub(profile.immutable_age);
        if profile.freezes_finalized {
            let finalized = self.files.get(keys::FINALIZED)?;
            let finalized =
                self.header(finalized.and_then(|hash| B256::try_from(&hash[..]).ok()))?;
            threshold = threshold.max(finalized.map_or(0, |block| block.number));
        }
        let frozen = if self.freezers.chain.is_refused {
            self.chain.frozen
        } else {
            self.freezers.chain.items.end
        };
        Ok(if threshold == 0 {
            frozen
        } else {
            frozen.max(threshold.min(self.chain.tip.number) + 1)
        })
    }
}
