//! The states that a repair goes through. The last is the one that geth will start from.

use std::collections::HashMap;
use std::sync::Arc;

use alloy_primitives::keccak256;
use reknit_chain::{BlockId, Blocks, GethState, Pointer, state_keys};
use reknit_driver::Error;
use reknit_ethereum::FaultRanges;
use reknit_kv::{Changes, KeyRange, Snapshot};
use reknit_sweep::{Fault, FlatExtent, Scheme, StateReader, judge_code};
use reknit_trie::{Account, B256, Item};

use crate::files::{Files, code_of};
use crate::inspect::state::State;
use crate::inspect::trie_journal::TrieJournal;
use crate::journal::outline::Outline;

/// One state to sweep.
#[derive(Clone)]
pub struct Pass {
    pub scheme: Scheme,
    pub root: B256,
    pub flat: Option<FlatExtent>,
    /// What a journal lays over the database. A repair never writes these keys.
    pub changes: Arc<dyn Snapshot + Send + Sync>,
    /// Where to look.
    pub ranges: FaultRanges,
}

/// The state on disk, after that of the flat state if that is another.
pub fn on_disk(state: &State, ranges: &FaultRanges) -> Vec<Pass> {
    let State { scheme, root, .. } = *state;
    let changes = Arc::new(Changes::new());
    let trie = Pass { scheme, root, flat: None, changes, ranges: ranges.clone() };
    let Some(flat) = state.flat.clone() else { return vec![trie] };
    let with_flat =
        Pass { root: flat.root, flat: Some(flat.extent), changes: flat.changes, ..trie.clone() };
    if flat.root == root { vec![with_flat] } else { vec![with_flat, trie] }
}

/// The head's state, if geth will reach it through the journal and there is anything to look at:
/// what `disk` has left, or a damaged code that only the journal refers to.
pub fn at_head(
    files: &dyn Files,
    journal: &TrieJournal,
    disk: &Pass,
    left: &FaultRanges,
) -> Result<Option<Pass>, Error> {
    // geth discards the journal unless the root node on disk is the one that it builds on.
    let root_node =
        GethState { snapshot: files, scheme: Scheme::Path }.item(&Item::root(disk.root))?;
    if root_node.is_none_or(|node| keccak256(node) != disk.root) {
        return Ok(None);
    }
    let Some(mut root) = head_root(files)? else { return Ok(None) };
    // A journal that is cut, or older than a crash, ends before the head. geth goes back to its last
    // state and needs that one's codes. It may go further back, so that state excuses no fault on disk.
    if left.is_empty()
        && let Some(Outline { layers, .. }) = journal.outline(disk.root, 0)?
        && layers.iter().all(|layer| layer.root != root)
    {
        root = layers.last().map_or(root, |last| last.root);
    }
    let Some(changes) = journal.changes(disk.root, root)? else { return Ok(None) };
    let mut ranges = left.clone();
    add_damaged_codes(files, &changes, &mut ranges)?;
    if ranges.is_empty() {
        return Ok(None);
    }
    Ok(Some(Pass { root, changes: Arc::new(changes), ranges, ..disk.clone() }))
}

/// Adds each account among `changes` whose code the database lacks.
fn add_damaged_codes(
    files: &dyn Files,
    changes: &dyn Snapshot,
    ranges: &mut FaultRanges,
) -> Result<(), Error> {
    let mut defects = HashMap::new();
    let mut accounts = changes.cursor(&KeyRange::under(&[state_keys::FLAT_ACCOUNT]));
    while let Some((key, value)) = accounts.next()? {
        let Some(contract) = Account::decode_slim(value).filter(Account::has_code) else {
            continue;
        };
        let hash = contract.code_hash;
        let defect = match defects.get(&hash) {
            Some(known) => *known,
            None => *defects.entry(hash).or_insert(judge_code(&code_of(files), hash)?),
        };
        if let Some(defect) = defect {
            ranges.add(&Fault::Code { defect, hash, account: Some(B256::from_slice(&key[1..])) });
        }
    }
    Ok(())
}

fn head_root(files: &dyn Files) -> Result<Option<B256>, Error> {
    let mut blocks = Blocks::anywhere(files, &files.ancient().chain);
    let Some(hash) = Pointer::LastBlock.read(files)? else { return Ok(None) };
    let Some(number) = blocks.number(hash)? else { return Ok(None) };
    Ok(blocks.header(BlockId { number, hash })?.map(|header| header.root))
}
