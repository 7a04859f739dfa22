//! Works out which state a database holds, from the few records in which geth notes that.

pub mod by_hash;
mod by_path;
mod flat_journal;
pub mod headers;
pub mod records;
pub mod rlp;
pub mod trie_journal;

use std::sync::Arc;

use reknit_sweep::{Changes, FlatExtent, KeyRange, Scheme, Span};
use reknit_trie::{B256, EMPTY_ROOT_HASH};
use serde::Serialize;

use self::by_hash::Start;
use self::records::Records;
use crate::error::{Error, NoState};
use crate::files::Files;
use crate::locate;
use crate::report::FlatState;

/// geth's `BlockChainVersion`.
const NEWEST_LAYOUT: u64 = 9;
/// How many nodes and flat accounts are counted to tell a node without a trie.
const SAMPLE: usize = 100_000;

/// The state that geth has on disk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct State {
    pub scheme: Scheme,
    pub root: B256,
    /// The blocks from the head back to this state, if geth stopped before it wrote the head's.
    pub rewind: Option<u64>,
    /// Whether geth would pass this state by, and go back to the genesis.
    pub is_stranded: bool,
    /// The flat state, if there is a trie to compare it with.
    pub flat: Option<Flat>,
    pub flat_state: FlatState,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Flat {
    /// In the hash scheme it trails the head, unless the journal leads there.
    pub root: B256,
    pub extent: FlatExtent,
    /// What the journal lays over the flat state on disk.
    #[serde(skip)]
    pub changes: Arc<Changes>,
}

impl State {
    /// Whether hashing the flat state should give the root that the healer walks.
    pub fn can_rehash(&self) -> bool {
        let is_of_root = |flat: &Flat| flat.root == self.root && flat.extent == FlatExtent::Whole;
        self.flat.as_ref().is_some_and(is_of_root)
    }
}

/// The state, or why there is none to check.
pub type Survey = Result<State, NoState>;

pub fn survey(files: &dyn Files) -> Result<Survey, Error> {
    let records = Records(files);
    if records.layout_version()? > NEWEST_LAYOUT {
        return Ok(Err(NoState::NewerLayout));
    }
    if locate::is_split(files.folder()) {
        return Ok(Err(NoState::SplitDatabase));
    }
    if records.has_other_trie()? {
        return Ok(Err(NoState::OtherTrie));
    }
    if records.is_snap_syncing()? {
        return Ok(Err(NoState::FirstSync));
    }

    let (scheme, start) = match by_path::find_root(files)? {
        Some(root) => (Scheme::Path, Start::at_head(root)),
        None => match by_hash::find_root(files)? {
            // With no node written yet, geth takes its default scheme.
            Ok(Start { root: EMPTY_ROOT_HASH, .. }) => {
                (Scheme::Path, Start::at_head(EMPTY_ROOT_HASH))
            }
            Ok(start) => (Scheme::Hash, start),
            Err(reason) => return Ok(Err(reason)),
        },
    };
    let Start { root, rewind, is_stranded } = start;
    if root != EMPTY_ROOT_HASH && has_no_trie(files, scheme, root)? {
        return Ok(Err(NoState::NoTrie));
    }
    let (flat, flat_state) = find_flat(files, scheme, root)?;
    Ok(Ok(State { scheme, root, rewind, is_stranded, flat, flat_state }))
}

fn find_flat(
    files: &dyn Files,
    scheme: Scheme,
    trie_root: B256,
) -> Result<(Option<Flat>, FlatState), Error> {
    let records = Records(files);
    let (Some(root), Some(extent)) = (records.flat_root()?, records.flat_extent()?) else {
        return Ok((None, FlatState::Absent));
    };
    let journal = if scheme == Scheme::Hash { records.flat_journal()? } else { None };
    let changes = journal.and_then(|journal| flat_journal::changes(&journal, root, trie_root));
    let root = if changes.is_some() { trie_root } else { root };
    let changes = Arc::new(changes.unwrap_or_default());
    let has_trie = root == trie_root || scheme == Scheme::Hash && by_hash::has_state(files, root)?;
    Ok(match extent {
        _ if !has_trie => (None, FlatState::OtherRoot),
        FlatExtent::Whole => (Some(Flat { root, extent, changes }), FlatState::Checked),
        FlatExtent::UpTo(_) => (Some(Flat { root, extent, changes }), FlatState::Unfinished),
    })
}

/// Whether the trie is absent as a whole, rather than damaged. It has a node for each account, and
/// a node that runs without one may still have that of its genesis.
fn has_no_trie(files: &dyn Files, scheme: Scheme, root: B256) -> Result<bool, Error> {
    let root_key: &[u8] = if scheme == Scheme::Path { b"A" } else { root.as_slice() };
    if files.get(root_key)?.is_some() {
        return Ok(false);
    }
    let nodes = match scheme {
        Scheme::Path => count(files, &Span::ALL.account_nodes(), |_| true)?,
        // No key but a hash starts beyond ASCII.
        _ => count(files, &KeyRange { from: vec![0x80], to: vec![] }, |key| key.len() == 32)?,
    };
    let accounts = count(files, &Span::ALL.flat_accounts(), |key| key.len() == 33)?;
    Ok(nodes < accounts / 10 && files.damage().is_empty())
}

fn count(files: &dyn Files, range: &KeyRange, counts: fn(&[u8]) -> bool) -> Result<usize, Error> {
    let mut cursor = files.cursor(range);
    let mut count = 0;
    while count < SAMPLE
        && let Some((key, _)) = cursor.next()?
    {
        count += usize::from(counts(key));
    }
    Ok(count)
}
