//! The model of Besu's start: which block and state it will take, and what would stop it.
//!
//! Besu needs the hash of its genesis, and the header and total difficulty of its head. Bonsai's
//! state may be of another block, which it then rolls to the head.

use alloy_primitives::{B256, keccak256};
use reknit_chain::rlp::Item;
use reknit_chain::{BlockId, Header};
use reknit_driver::Error;
use reknit_sweep::FlatExtent;
use reknit_trie::EMPTY_ROOT_HASH;
use serde::Serialize;

use crate::blocks::Extent;
use crate::bonsai::Bonsai;
use crate::error::NoState;
use crate::files::{Family, Files, as_hash, as_number, note};
use crate::metadata::{self, Format};
use crate::roll::{self, KEPT_LOGS, Roll, Step};

const SYNC_STATE: &str = "syncFolder/chain-sync-state.rlp";
/// How far back a root is looked for among the headers.
const SEARCHED_HEADERS: u64 = 4096;

/// Something that is wrong with Besu's notes, or with how they fit together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Flaw {
    MetadataFile,
    /// The pointer to the head is lost, or blocks and state have gone on beyond it.
    HeadPointer,
    /// A variable with this name cannot be read.
    Variable(&'static str),
    /// The notes of which state this is are lost, or are not those of its root node.
    StateNotes,
    FlatMode,
    /// The state is of another block than the head, and cannot be rolled to it.
    NoRoll,
    /// The trie log of this block is needed for a reorg, and is lost or wrong.
    TrieLog(u64),
}

/// Bonsai's one state.
#[derive(Clone)]
pub struct State {
    pub bonsai: Bonsai,
    pub root: B256,
    /// `None` if no stored header has that root.
    pub block: Option<Header>,
    pub flat: FlatExtent,
    /// It is that of the head's child, which Besu was killed before storing.
    pub is_unfinished: bool,
}

#[derive(Clone)]
pub struct Inspection {
    pub format: Format,
    pub extent: Result<Extent, NoState>,
    /// The header of the extent's tip.
    pub tip: Option<Header>,
    /// `None` in Forest, whose state is the tip's.
    pub state: Option<State>,
    pub flaws: Vec<Flaw>,
}

impl Inspection {
    pub fn read(files: &Files) -> Result<Self, Error> {
        let named = metadata::read(&files.datadir)?;
        let format = format_of(files, named)?;
        let flaws = if named == Some(format) { Vec::new() } else { vec![Flaw::MetadataFile] };
        let mut inspection =
            Self { format, extent: Err(NoState::Syncing), tip: None, state: None, flaws };
        if files.datadir.join(SYNC_STATE).exists() {
            return Ok(inspection);
        }
        let Some(tip) = inspection.find_tip(files)? else {
            return Ok(Self { extent: Err(NoState::NoChain), ..inspection });
        };
        let extent = Extent::find(files, tip)?;
        (inspection.extent, inspection.tip) = (Ok(extent), files.header(tip.hash)?);
        inspection.read_variables(files)?;
        if format != Format::Forest {
            let mut state = inspection.find_state(files, tip)?;
            inspection.judge_logs(&mut state, extent)?;
            inspection.state = Some(state);
        }
        Ok(inspection)
    }

    /// The root of the state on disk.
    pub fn root(&self) -> Option<B256> {
        self.state.as_ref().map(|state| state.root).or(self.tip.map(|tip| tip.root))
    }

    /// A block's state, its records and the head pointer are three commits, in that order. So a
    /// crash can leave the first two one block ahead, and no further.
    fn find_tip(&mut self, files: &Files) -> Result<Option<BlockId>, Error> {
        let pointer = files.variable(note::HEAD)?.and_then(as_hash);
        let head =
            pointer.map(|hash| files.header(hash)).transpose()?.flatten().map(|own| own.id());
        let mut newest: [Option<BlockId>; 2] = [None, None];
        let mut failure = Ok(());
        files.for_each_canonical(
            head.map_or(0, |head| head.number)..=u64::MAX >> 1,
            &mut |block| {
                // An entry that follows no other counts only if its header bears it out.
                let follows = newest[1].is_some_and(|before| before.number + 1 == block.number);
                match if follows {
                    Ok(true)
                } else {
                    files.canonical_header(block.number).map(|own| own.is_some())
                } {
                    Ok(true) => newest = [newest[1], Some(block)],
                    Ok(false) => {}
                    Err(error) => failure = Err(error),
                }
                failure.is_ok()
            },
        )?;
        failure?;
        let pointed = newest.into_iter().flatten().find(|block| Some(block.hash) == pointer);
        let mut tip = head.or(pointed);
        // After `debug_setHead`, the state stays ahead of a chain that ends at its head.
        let mut state = None;
        if head.is_none() || head != newest[1] {
            let hash = files.get_hash(Family::Trie, note::BLOCK_HASH)?;
            state = hash.map(|hash| files.header(hash)).transpose()?.flatten().map(|own| own.id());
        }
        let slack = u64::from(tip.is_some());
        for later in [newest[1], state].into_iter().flatten() {
            if tip.is_none_or(|tip| later.number > tip.number + slack) {
                tip = Some(later);
            }
        }
        if tip.map(|tip| tip.hash) != pointer {
            self.flaws.push(Flaw::HeadPointer);
        }
        Ok(tip)
    }

    fn read_variables(&mut self, files: &Files) -> Result<(), Error> {
        let is_list_of_hashes = |stored: &[u8]| {
            let hashes = Item::whole(stored).and_then(Item::items);
            hashes.is_some_and(|hashes| hashes.iter().all(|hash| as_hash(hash.payload).is_some()))
        };
        for name in [note::FORK_HEADS, note::FINALIZED, note::SAFE] {
            let Some(stored) = files.variable(name)? else { continue };
            let is_readable = if name == note::FORK_HEADS {
                is_list_of_hashes(&stored)
            } else {
                as_hash(&stored).is_some()
            };
            if !is_readable {
                self.flaws.push(Flaw::Variable(str::from_utf8(name).unwrap_or_default()));
            }
        }
        Ok(())
    }

    fn find_state(&mut self, files: &Files, tip: BlockId) -> Result<State, Error> {
        let noted_root = files.get_hash(Family::Trie, note::ROOT)?;
        let noted_hash = files.get_hash(Family::Trie, note::BLOCK_HASH)?;
        let noted = noted_hash.map(|hash| files.header(hash)).transpose()?.flatten();
        let root_node = files.get(Family::Trie, &[])?.map(keccak256);
        let roots: Vec<B256> = noted_root.into_iter().chain(root_node).collect();

        let mut block = noted.filter(|header| roots.contains(&header.root));
        let noted_number = files.get(Family::Trie, note::BLOCK_NUMBER)?.map(as_number);
        // A crash after the state's commit leaves it without its header.
        let is_unstored = noted.is_none()
            && noted_root.is_some_and(|root| root_node.is_none_or(|node| node == root))
            && noted_hash
                .map_or(Ok(None), |hash| files.get(Family::TrieLogs, hash.as_slice()))?
                .is_some();
        if block.is_none() && !is_unstored {
            block = find_by_root(files, tip, &roots)?.or(noted);
        }
        let root = match block {
            Some(header) => header.root,
            None => {
                roots.first().copied().or(self.tip.map(|tip| tip.root)).unwrap_or(EMPTY_ROOT_HASH)
            }
        };
        let has_notes_of = |header: Header| {
            noted_root == Some(root)
                && noted_hash == Some(header.hash)
                && noted_number.is_none_or(|own| own.is_some())
        };
        if !block.map_or(is_unstored, has_notes_of) {
            self.flaws.push(Flaw::StateNotes);
        }
        let flat = match files.get(Family::Trie, note::FLAT_MODE)?.as_deref() {
            None | Some([0]) => FlatExtent::Present,
            Some([1 | 2]) => FlatExtent::Whole,
            Some(_) => {
                self.flaws.push(Flaw::FlatMode);
                FlatExtent::Whole
            }
        };
        Ok(State { bonsai: Bonsai::open(files)?, root, block, flat, is_unfinished: false })
    }

    /// Proves the roll to the head or, where there is none to make, the step back from the head.
    fn judge_logs(&mut self, state: &mut State, extent: Extent) -> Result<(), Error> {
        let (files, Some(tip)) = (&state.bonsai.files.clone(), self.tip) else { return Ok(()) };
        let steps = match state.block {
            Some(block) => roll::path(files, block, tip)?,
            None => {
                files.get_hash(Family::Trie, note::BLOCK_HASH)?.map(|hash| vec![Step::back(hash)])
            }
        };
        let roll =
            steps.as_ref().map(|steps| roll::judge(&state.bonsai, state.root, steps, tip.root));
        let works = roll.transpose()? == Some(Roll::Works);
        state.is_unfinished = works && state.block.is_none();
        // Except in an archive, Besu starts by deleting each log whose block has no header.
        if !works || state.is_unfinished && self.format == Format::Bonsai {
            self.flaws.push(Flaw::NoRoll);
        }
        if state.root == tip.root
            && let Some(parent) = files.header(tip.parent)?
            && roll::judge(&state.bonsai, state.root, &[Step::back(tip.hash)], parent.root)?
                == Roll::Wrong
        {
            self.flaws.push(Flaw::TrieLog(tip.number));
        }
        self.find_gaps_in_logs(files, extent)
    }

    /// Logs begin where a sync ended, and are pruned from the oldest on. So none is absent between.
    /// An archive also needs those that it will take in next.
    fn find_gaps_in_logs(&mut self, files: &Files, extent: Extent) -> Result<(), Error> {
        let (tip, archived) = (extent.tip.number, files.archived_up_to()?.unwrap_or(u64::MAX));
        let recent = tip.saturating_sub(KEPT_LOGS - 1).max(extent.first);
        let mut blocks = Vec::new();
        for heights in [
            archived.saturating_add(1)..=archived.saturating_add(KEPT_LOGS).min(recent - 1),
            recent..=tip,
        ] {
            files.for_each_canonical(heights, &mut |block| {
                blocks.push(block);
                true
            })?;
        }
        let mut has_begun = false;
        for block in blocks {
            let has_log = files.get(Family::TrieLogs, block.hash.as_slice())?.is_some();
            if !has_log && (has_begun || block.number > archived) {
                self.flaws.push(Flaw::TrieLog(block.number));
            }
            has_begun |= has_log;
        }
        Ok(())
    }
}

/// By the keys, since the file may be lost or another node's.
fn format_of(files: &Files, named: Option<Format>) -> Result<Format, Error> {
    let is_bonsai = !files.is_empty(Family::Trie)? || !files.is_empty(Family::Accounts)?;
    let bonsai = if files.archive_ranges().next().is_some() {
        Format::BonsaiArchive
    } else {
        Format::Bonsai
    };
    let format = match named {
        Some(Format::Forest) | None if is_bonsai => bonsai,
        _ if !is_bonsai && !files.is_empty(Family::Forest)? => Format::Forest,
        Some(format) => format,
        None if files.has(Family::Trie) => bonsai,
        None => Format::Forest,
    };
    let families: &[Family] = match format {
        Format::Forest => &[Family::Chain, Family::Forest],
        _ => &[
            Family::Chain,
            Family::Accounts,
            Family::Code,
            Family::Slots,
            Family::Trie,
            Family::TrieLogs,
        ],
    };
    match families.iter().find(|family| !files.has(**family)) {
        Some(family) => {
            let (name, format) = (*family as u8, format.name());
            Err(Error::Unknown(
                format!("this database lacks the column family {name:#04x}, which {format} has")
                    .into(),
            ))
        }
        None => Ok(format),
    }
}

/// The newest canonical block that has one of `roots`.
fn find_by_root(files: &Files, tip: BlockId, roots: &[B256]) -> Result<Option<Header>, Error> {
    for number in (tip.number.saturating_sub(SEARCHED_HEADERS)..=tip.number + 1).rev() {
        if let Some(header) =
            files.canonical_header(number)?.filter(|own| roots.contains(&own.root))
        {
            return Ok(Some(header));
        }
    }
    Ok(None)
}
