//! The root of the state that geth will start from, in the hash scheme.
//!
//! That is the head's, after a clean stop. After any other, the newest states were only in memory,
//! and geth goes back to a block whose root node it has.

use reknit_trie::{B256, EMPTY_ROOT_HASH};

use super::flat_journal;
use super::headers::{self, Header};
use super::records::Records;
use crate::error::{Error, NoState};
use crate::files::Files;

/// How far geth goes back, if it has never snap-synced.
const MAX_REWIND: u64 = 90_000;

/// The state to check.
#[derive(Clone, Copy)]
pub struct Start {
    pub root: B256,
    /// How many blocks before the head it is, unless it is the head's.
    pub rewind: Option<u64>,
    /// Whether geth would pass it by, and go back to the genesis.
    pub is_stranded: bool,
}

impl Start {
    pub fn at_head(root: B256) -> Self {
        Self { root, rewind: None, is_stranded: false }
    }
}

pub fn find_root(files: &dyn Files) -> Result<Result<Start, NoState>, Error> {
    let records = Records(files);
    let Some(hash) = records.head_hash()? else { return Ok(Err(NoState::NoChain)) };
    let Some(number) = records.block_number(hash)? else { return Ok(Err(NoState::NoHeader)) };
    let pivot = records.pivot()?;
    if Some(number) < pivot || number == 0 && records.is_flat_disabled()? {
        return Ok(Err(NoState::FirstSync));
    }
    let Some(head) = headers::read(files, number, hash)? else { return Ok(Err(NoState::NoHeader)) };
    if has_state(files, head.root)? {
        return Ok(Ok(Start::at_head(head.root)));
    }
    rewind(files, head, pivot.unwrap_or(number.saturating_sub(MAX_REWIND)))
}

pub fn has_state(files: &dyn Files, root: B256) -> Result<bool, Error> {
    Ok(root == EMPTY_ROOT_HASH || files.get(root.as_slice())?.is_some_and(|node| !node.is_empty()))
}

/// Gives the head's own root if that is lost rather than unwritten, or if no other state is left.
fn rewind(files: &dyn Files, head: Header, oldest: u64) -> Result<Result<Start, NoState>, Error> {
    let records = Records(files);
    let flat_root = records.flat_root()?;
    // A clean stop also writes the journal, up to the head. A log that lost its end has not.
    let trails = |(journal, from): (Vec<u8>, B256)| {
        flat_journal::changes(&journal, from, head.root).is_none()
    };
    let has_crashed =
        records.has_crashed()? || records.flat_journal()?.zip(flat_root).is_some_and(trails);
    let lost = Start::at_head(head.root);
    if flat_root == Some(head.root) && !has_crashed {
        return Ok(Ok(lost));
    }

    let mut newest = None;
    // The flat state cannot go back, so geth starts from no block after the flat state's own.
    let mut is_past_flat = flat_root.is_none_or(|root| root == head.root);
    let mut block = head;
    while block.number > oldest {
        let Some(parent) = headers::parent(files, &block)? else {
            return Ok(newest.ok_or(NoState::NoHeader));
        };
        is_past_flat |= flat_root == Some(parent.root);
        if has_state(files, parent.root)? {
            // A clean stop writes the head's state, and then its parent's.
            if block.root == head.root && parent.root != EMPTY_ROOT_HASH && !has_crashed {
                return Ok(Ok(lost));
            }
            let rewind = Some(head.number - parent.number);
            let start = Start { root: parent.root, rewind, is_stranded: false };
            if is_past_flat {
                return Ok(Ok(start));
            }
            newest.get_or_insert(start);
        }
        block = parent;
    }
    let is_stranded = |start: &Start| start.rewind != Some(head.number);
    Ok(Ok(newest.map_or(lost, |start| Start { is_stranded: is_stranded(&start), ..start })))
}
