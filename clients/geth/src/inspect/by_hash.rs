//! The root of the state to check, in the hash scheme.
//!
//! That is the head's, after a clean stop. After any other, the newest states were only in memory,
//! and it is the one that geth goes back to.

use alloy_primitives::keccak256;
use reknit_chain::{Blocks, Chain, Header};
use reknit_driver::Error;
use reknit_kv::{CancellationToken, KeyRange};
use reknit_trie::B256;

use super::flat_journal;
use super::records::Records;
use crate::error::NoState;
use crate::files::Files;
use crate::start::prediction::{Hazard, Prediction};
use crate::start::rewind::{has_root_node, newest_by_hash};

/// The block with that state. `start` is where geth will start from once the chain's pointers are right.
pub fn find_block(
    files: &dyn Files,
    chain: &Chain,
    start: &Prediction,
) -> Result<Result<Header, NoState>, Error> {
    let blocks = &mut Blocks::anywhere(files, &chain.tables);
    let Some(head) = blocks.header(chain.head)? else { return Ok(Err(NoState::NoHeader)) };
    if has_root_node(files, head.root)? || was_written(files, head)? {
        return Ok(Ok(head));
    }
    if start.has(Hazard::Stranded) || start.has(Hazard::ResetsChain) {
        // A repair can set the head back to this one.
        return Ok(Ok(newest_by_hash(files, head, &CancellationToken::new())?.unwrap_or(head)));
    }
    Ok(blocks.canonical_header(start.block)?.ok_or(NoState::NoHeader))
}

/// Whether a snap sync has begun and not ended.
pub fn is_syncing(files: &dyn Files, chain: &Chain) -> Result<bool, Error> {
    let records = Records(files);
    let is_before_pivot =
        Some(chain.head.number) < records.pivot()? && records.flat_root()?.is_none();
    Ok(is_before_pivot || chain.head.number == 0 && records.is_flat_disabled()?)
}

/// Whether geth had the head's state on disk, so that its root node is lost rather than unwritten.
/// The flat state reaches the head, by itself or by its journal, only if geth stopped cleanly there.
fn was_written(files: &dyn Files, head: Header) -> Result<bool, Error> {
    let records = Records(files);
    let Some(flat_root) = records.flat_root()? else { return Ok(false) };
    let journal = records.flat_journal()?.unwrap_or_default();
    Ok(flat_root == head.root || flat_journal::changes(&journal, flat_root, head.root).is_some())
}

/// Whether any value is stored under its own hash. Those lie all over the keys, so a few tell.
pub fn has_any_node(files: &dyn Files) -> Result<bool, Error> {
    const KEYS_TO_TRY: usize = 10_000;
    // No key but a hash starts beyond ASCII, but a state of a few nodes may have none there.
    for from in [vec![0x80], vec![]] {
        let mut cursor = files.cursor(&KeyRange { from, to: vec![] });
        for _ in 0..KEYS_TO_TRY {
            let Some((key, value)) = cursor.next()? else { break };
            if key.len() == B256::len_bytes() && keccak256(value) == *key {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
