//! How geth looks back from a head without state for a block that has one.

use std::collections::HashSet;

use reknit_chain::{Blocks, Header, History, keys, state_id};
use reknit_driver::Error;
use reknit_kv::CancellationToken;
use reknit_trie::{B256, EMPTY_ROOT_HASH};

use crate::files::Files;
use crate::inspect::records::Records;
use crate::surroundings::JOURNAL_FOLDER;

/// How many roots are sorted at once, so that looking them up is one pass over the keys.
const SORTED_ROOTS: usize = 65_536;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rewound {
    /// To a block whose state it has.
    To(u64),
    /// To a block whose state it gets by undoing later ones.
    RolledBack(u64),
    /// It gives up, and goes to the genesis.
    Stranded,
}

/// In the path scheme. geth has the states of `roots`, and can roll back through `history`.
pub fn by_path(
    files: &dyn Files,
    head: Header,
    roots: &HashSet<B256>,
    history: Option<&History>,
) -> Result<Rewound, Error> {
    let pivot = Records(files).pivot()?.unwrap_or(0);
    let blocks = &mut Blocks::anywhere(files, &files.ancient().chain);
    let mut flat_root =
        if roots.contains(&head.root) { None } else { separate_flat_root(files, roots, history)? };
    let mut block = head;
    loop {
        flat_root = flat_root.filter(|root| *root != block.root);
        if flat_root.is_none() && roots.contains(&block.root) {
            return Ok(Rewound::To(block.number));
        }
        // geth does not roll back to a head that is the genesis, but waits for a sync.
        if head.number > 0
            && flat_root.is_none()
            && let Some(history) = history
            && let Some(id) =
                state_id(files, block.root)?.filter(|id| history.needed().contains(id))
            && history.reader(0).transition(id)?.is_some_and(|step| step.parent == block.root)
        {
            return Ok(Rewound::RolledBack(block.number));
        }
        match blocks.parent(&block)? {
            Some(parent) if block.number > pivot => block = parent,
            _ => return Ok(Rewound::Stranded),
        }
    }
}

/// Before v1.16 the flat state had a root and a journal of its own. geth then goes back to that root,
/// if its history reaches there.
fn separate_flat_root(
    files: &dyn Files,
    roots: &HashSet<B256>,
    history: Option<&History>,
) -> Result<Option<B256>, Error> {
    let records = Records(files);
    let Some(root) = records.flat_root()?.filter(|root| !roots.contains(root)) else {
        return Ok(None);
    };
    let recoverable = history.map_or(0..0, History::needed);
    let is_older = state_id(files, root)?.is_some_and(|id| recoverable.contains(&id));
    let has_journal_folder = files.folder().with_file_name(JOURNAL_FOLDER).exists();
    let is_separate = records.flat_journal()?.is_some() && !has_journal_folder;
    Ok(if is_older && is_separate { Some(root) } else { None })
}

/// In the hash scheme. The flat state cannot go back, so geth passes by every state that is newer.
pub fn by_hash(files: &dyn Files, head: Header) -> Result<Rewound, Error> {
    if has_root_node(files, head.root)? {
        return Ok(Rewound::To(head.number));
    }
    let profile = files.ancient().profile;
    let limit = Records(files).pivot()?.unwrap_or(head.number.saturating_sub(profile.rewind_limit));
    let flat_root = Records(files).flat_root()?;
    let mut is_past_flat_root = flat_root.is_none();
    let mut newest_passed = None;
    let blocks = &mut Blocks::anywhere(files, &files.ancient().chain);
    let mut next = Some(head);
    while let Some(block) = next.filter(|block| block.number >= limit) {
        is_past_flat_root |= flat_root == Some(block.root);
        if has_root_node(files, block.root)? {
            // The genesis is the end of the search, whatever the flat state is. A geth that has
            // stored a later state has also stored the flat state's journal, unless that is lost.
            let is_end = match (block.number, newest_passed) {
                (0, None) => true,
                (0, Some(_)) => is_past_flat_root && Records(files).flat_journal()?.is_some(),
                _ => is_past_flat_root,
            };
            if is_end {
                return Ok(Rewound::To(block.number));
            }
            newest_passed = newest_passed.or(Some(block.number));
        }
        next = blocks.parent(&block)?;
    }
    Ok(match newest_passed {
        Some(block) if profile.may_stop_rewind_early => Rewound::To(block),
        _ => Rewound::Stranded,
    })
}

/// Whether the root node of the genesis state should be stored, in the hash scheme. OP Mainnet's
/// genesis names a root and no accounts.
pub fn needs_genesis_root(files: &dyn Files, genesis: B256) -> Result<bool, Error> {
    let accounts = files.get(&[keys::GENESIS_STATE_PREFIX, genesis.as_slice()].concat())?;
    let has_accounts = accounts.is_some_and(|json| !matches!(&json[..], b"null" | b"{}"));
    Ok(has_accounts || !files.ancient().profile.may_lack_genesis_state)
}

/// In the hash scheme, geth takes a state for whole if its root node is stored.
pub fn has_root_node(files: &dyn Files, root: B256) -> Result<bool, Error> {
    Ok(root == EMPTY_ROOT_HASH || files.get(root.as_slice())?.is_some_and(|node| !node.is_empty()))
}

/// In the hash scheme, the newest block before `head` whose root node is stored, however far back.
/// The genesis does not count, since going back to it is a resync.
pub fn newest_by_hash(
    files: &dyn Files,
    head: Header,
    cancel: &CancellationToken,
) -> Result<Option<Header>, Error> {
    let oldest = Records(files).pivot()?.unwrap_or(0).max(1);
    let blocks = &mut Blocks::anywhere(files, &files.ancient().chain);
    let mut next = blocks.parent(&head)?;
    loop {
        let mut batch = Vec::new();
        while let Some(block) =
            next.filter(|block| block.number >= oldest && batch.len() < SORTED_ROOTS)
        {
            if block.root != head.root {
                batch.push(block);
            }
            next = blocks.parent(&block)?;
        }
        if cancel.is_cancelled() {
            return Err(Error::INTERRUPTED);
        }
        if batch.is_empty() {
            return Ok(None);
        }
        batch.sort_unstable_by_key(|block| block.root);
        let mut newest: Option<Header> = None;
        for block in batch {
            let is_newer = newest.is_none_or(|newest| block.number > newest.number);
            if is_newer && has_root_node(files, block.root)? {
                newest = Some(block);
            }
        }
        if newest.is_some() {
            return Ok(newest);
        }
    }
}
