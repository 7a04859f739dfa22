//! The states that a repair goes through. The last is the one that geth will start from.

use std::collections::BTreeMap;
use std::sync::Arc;

use alloy_primitives::keccak256;
use reknit_chain::{BlockId, Blocks, GethState, Pointer, state_keys};
use reknit_driver::Error;
use reknit_kv::Changes;
use reknit_sweep::{Fault, FlatExtent, Scheme, StateReader, judge_code};
use reknit_trie::{Account, B256, Item};

use crate::fault_ranges::FaultRanges;
use crate::files::{Files, code_of};
use crate::inspect::state::State;
use crate::inspect::trie_journal::TrieJournal;

/// One state to sweep.
#[derive(Clone)]
pub struct Pass {
    pub scheme: Scheme,
    pub root: B256,
    pub flat: Option<FlatExtent>,
    /// What a journal lays over the database. A repair never writes these keys.
    pub changes: Arc<Changes>,
    /// Where to look.
    pub ranges: FaultRanges,
}

/// The state on disk, after that of the flat state if that is another.
pub fn on_disk(state: &State, ranges: &FaultRanges) -> Vec<Pass> {
    let State { scheme, root, .. } = *state;
    let trie = Pass { scheme, root, flat: None, changes: Arc::default(), ranges: ranges.clone() };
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
    let Some(root) = head_root(files)? else { return Ok(None) };

    let mut code_hashes = BTreeMap::new();
    let note_code = &mut |key: Vec<u8>, value: &[u8]| {
        if let Some((&state_keys::FLAT_ACCOUNT, account)) = key.split_first() {
            let contract = Account::decode_slim(value).filter(Account::has_code);
            code_hashes
                .insert(B256::from_slice(account), contract.map(|contract| contract.code_hash));
        }
    };
    if journal.changes(disk.root, root, note_code).is_none() {
        return Ok(None);
    }
    let mut ranges = left.clone();
    for (account, hash) in code_hashes {
        if let Some(hash) = hash
            && let Some(defect) = judge_code(&code_of(files), hash)?
        {
            ranges.add(&Fault::Code { defect, hash, account: Some(account) });
        }
    }
    if ranges.is_empty() {
        return Ok(None);
    }

    let mut changes = Changes::new();
    journal.changes(disk.root, root, &mut |key, value| _ = changes.insert(key, value.to_vec()));
    Ok(Some(Pass { root, changes: Arc::new(changes), ranges, ..disk.clone() }))
}

fn head_root(files: &dyn Files) -> Result<Option<B256>, Error> {
    let mut blocks = Blocks::anywhere(files, &files.ancient().chain);
    let Some(hash) = Pointer::LastBlock.read(files)? else { return Ok(None) };
    let Some(number) = blocks.number(hash)? else { return Ok(None) };
    Ok(blocks.header(BlockId { number, hash })?.map(|header| header.root))
}
