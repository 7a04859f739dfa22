//! Rebuilds reknit's own store from what is left of a damaged one.
//!
//! A value's hash is its key, so every intact node and code is recovered, even below a hole. The
//! checkpoint is dropped, because nodes that it records as present may be lost.

use alloy_primitives::keccak256;
use reknit_store::{Change, Database, Error, RecoverableTables};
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

pub fn salvage(old: &RecoverableTables, new: &Database, columns: Columns) -> Result<u64, Error> {
    new.make_room(columns.nodes, old.capacity(columns.nodes)?)?;
    let kept = copy_values(old, new, columns.nodes)? + copy_values(old, new, columns.code)?;
    if let Some(root) = find_root(old, new, &columns)? {
        new.commit([(columns.meta, CURRENT_KEY.into(), Some(root.to_vec()))])?;
    }
    Ok(kept)
}

fn copy_values(old: &RecoverableTables, new: &Database, column: u8) -> Result<u64, Error> {
    let mut batch: Vec<Change> = Vec::new();
    let mut batch_bytes = 0;
    let mut kept = 0;
    old.for_each_value(column, |key_end, value| {
        let hash = keccak256(value);
        // A slot holds the key's last 16 bytes. If either half matches, the value is intact.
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
fn find_root(
    old: &RecoverableTables,
    new: &Database,
    columns: &Columns,
) -> Result<Option<B256>, Error> {
    let mut current: Option<B256> = None;
    let mut stored: Option<Stored> = None;
    old.for_each_record(columns.meta, |key, value| {
        match key {
            CURRENT_KEY => current = B256::try_from(&value[..]).ok(),
            CHECKPOINT_KEY => stored = Stored::decode(value),
            _ => {}
        }
        Ok(())
    })?;
    let stored = stored.unwrap_or_default();
    // The current root's record has no checksum, so it is trusted only if that node was recovered.
    if let Some(root) = current
        && root != EMPTY_ROOT_HASH
        && new.get(columns.nodes, root.as_slice())?.is_none()
    {
        current = None;
    }
    Ok(stored.unfinished_root().or(current).or(stored.latest_root()))
}
