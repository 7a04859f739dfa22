//! Looks back from a head for the newest block that has a state.

use std::collections::HashSet;
use std::ops::Range;

use reknit_chain::{BlockId, Header};
use reknit_trie::B256;

use crate::error::Error;
use crate::files::Files;
use crate::survey::records::Records;
use crate::survey::{by_hash, headers};

/// How many roots are sorted at once, so that looking them up is one pass over the keys.
const SORTED_ROOTS: usize = 65_536;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Head {
    /// geth starts from so many blocks before it.
    Behind(u64),
    /// geth finds no state, and goes back to the genesis.
    Stranded,
    /// A header on the way is lost.
    Unknown,
}

/// As geth does in the path scheme. It has the states of `roots`, and can roll back to those whose
/// ids are `recoverable`.
pub fn find_by_path(
    files: &dyn Files,
    head: BlockId,
    roots: &HashSet<B256>,
    recoverable: Range<u64>,
) -> Result<Head, Error> {
    let records = Records(files);
    let pivot = records.pivot()?.unwrap_or(0);
    let mut next = headers::read(files, head.number, head.hash)?;
    while let Some(block) = next {
        // geth does not roll back to a head that is the genesis, but waits for a sync.
        let can_roll_back = head.number > 0
            && records.state_id(block.root)?.is_some_and(|id| recoverable.contains(&id));
        if roots.contains(&block.root) || can_roll_back {
            return Ok(Head::Behind(head.number - block.number));
        }
        if block.number <= pivot {
            return Ok(Head::Stranded);
        }
        next = headers::parent(files, &block)?;
    }
    Ok(Head::Unknown)
}

/// In the hash scheme, the newest block before `head` whose root node is stored, however far back.
/// The genesis does not count, since going back to it is a resync.
pub fn newest_by_hash(
    files: &dyn Files,
    head: Header,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<Option<Header>, Error> {
    let oldest = Records(files).pivot()?.unwrap_or(0).max(1);
    let mut next = headers::parent(files, &head)?;
    loop {
        let mut blocks = Vec::new();
        while let Some(block) =
            next.filter(|block| block.number >= oldest && blocks.len() < SORTED_ROOTS)
        {
            blocks.extend(Some(block).filter(|block| block.root != head.root));
            next = headers::parent(files, &block)?;
        }
        if is_cancelled() {
            return Err(Error::INTERRUPTED);
        }
        if blocks.is_empty() {
            return Ok(None);
        }
        blocks.sort_unstable_by_key(|block| block.root);
        let mut newest: Option<Header> = None;
        for block in blocks {
            let is_newer = newest.is_none_or(|newest| block.number > newest.number);
            if is_newer && by_hash::has_state(files, block.root)? {
                newest = Some(block);
            }
        }
        if newest.is_some() {
            return Ok(newest);
        }
    }
}
