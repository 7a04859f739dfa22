//! Rebuilds reknit's own store from what is left of a damaged one.
//!
//! A value's hash is its key, so every sound node and code is found again, also below a hole. No
//! root stays recorded as complete, and no walk is resumed: what they vouched for may be gone.

use alloy_primitives::keccak256;
use reknit_store::{Change, Database, Error, Remains};
use reknit_trie::{B256, EMPTY_ROOT_HASH};

use crate::checkpoint::{CHECKPOINT_KEY, CURRENT_KEY, Stored};

/// Bytes of values in one commit.
const BATCH_BYTES: usize = 4 << 20;

/// The columns of nodes, of code and of the checkpoint.
pub struct Columns {
    pub nodes: u8,
    pub code: u8,
    pub meta: u8,
}

pub fn salvage(remains: &Remains, new: &Database, columns: Columns) -> Result<u64, Error> {
    new.make_room(columns.nodes, remains.capacity(columns.nodes)?)?;
    let kept = copy_values(remains, new, columns.nodes)? + copy_values(remains, new, columns.code)?;
    if let Some(root) = find_root(remains, new, &columns)? {
        new.commit([(columns.meta, CURRENT_KEY.into(), Some(root.to_vec()))])?;
    }
    Ok(kept)
}

fn copy_values(remains: &Remains, new: &Database, column: u8) -> Result<u64, Error> {
    let mut batch: Vec<Change> = Vec::new();
    let mut batch_bytes = 0;
    let mut kept = 0;
    remains.for_each_value(column, |key_end, value| {
        let hash = keccak256(value);
        // Either half of what is stored of the key shows that the value is sound.
        if hash[16..24] != key_end[..8] && hash[24..] != key_end[8..] {
            return Ok(());
        }
        batch.push((column, hash.to_vec(), Some(value.into())));
        batch_bytes += value.len();
        kept += 1;
        if batch_bytes < BATCH_BYTES {
            return Ok(());
        }
        batch_bytes = 0;
        new.commit(batch.drain(..))
    })?;
    new.commit(batch)?;
    Ok(kept)
}

/// The root to heal next: that of an unfinished heal, or else the current one.
fn find_root(remains: &Remains, new: &Database, columns: &Columns) -> Result<Option<B256>, Error> {
    let mut current: Option<B256> = None;
    let mut stored: Option<Stored> = None;
    remains.for_each_record(columns.meta, |key, value| {
        match key {
            CURRENT_KEY => current = B256::try_from(&value[..]).ok(),
            CHECKPOINT_KEY => stored = Stored::decode(value),
            _ => {}
        }
        Ok(())
    })?;
    let stored = stored.unwrap_or_default();
    // That record has no checksum, so it counts only if its node is there.
    let is_held = match current {
        Some(root) => root == EMPTY_ROOT_HASH || new.get(columns.nodes, root.as_slice())?.is_some(),
        None => false,
    };
    Ok(stored.unfinished_root().or(current.filter(|_| is_held)).or(stored.latest_root()))
}
