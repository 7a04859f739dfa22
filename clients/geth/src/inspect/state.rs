//! Works out which state a database holds, from the few records in which geth notes that.

use std::sync::Arc;

use reknit_chain::state_keys;
use reknit_driver::Error;
use reknit_ethereum::FlatState;
use reknit_kv::{Changes, KeyRange};
use reknit_sweep::{Column, FlatExtent, Scheme, Span};
use reknit_trie::{B256, EMPTY_ROOT_HASH, Item};
use serde::Serialize;

use super::flat_journal;
use super::records::Records;
use crate::error::NoState;
use crate::files::Files;
use crate::start::rewind::has_root_node;

/// How many nodes and flat accounts are counted to tell a node without a trie.
const SAMPLE: usize = 100_000;

/// The state that geth has on disk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct State {
    pub scheme: Scheme,
    pub root: B256,
    /// The flat state, if there is a trie to compare it with.
    pub flat: Option<Flat>,
    pub flat_state: FlatState,
    /// The root of the flat state on disk, if that is finished and is not what `flat` compares.
    /// geth reads it after a crash or a reorg.
    pub flat_base: Option<B256>,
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
    /// Whether hashing the flat state should give the root that the descent starts from.
    pub fn can_rehash(&self) -> bool {
        let is_of_root = |flat: &Flat| flat.root == self.root && flat.extent == FlatExtent::Whole;
        self.flat.as_ref().is_some_and(is_of_root)
    }
}

/// The state, or why there is none to check.
pub type InspectedState = Result<State, NoState>;

/// The state with this root, and its flat state.
pub fn inspect_state(
    files: &dyn Files,
    scheme: Scheme,
    root: B256,
) -> Result<InspectedState, Error> {
    if root != EMPTY_ROOT_HASH && has_no_trie(files, scheme, root)? {
        return Ok(Err(NoState::NoTrie));
    }
    let (flat, flat_state) = find_flat(files, scheme, root)?;
    let records = Records(files);
    let mut flat_base = records.flat_root()?;
    let is_compared = flat.as_ref().is_some_and(|flat| Some(flat.root) == flat_base);
    if is_compared || records.flat_extent()? != Some(FlatExtent::Whole) {
        flat_base = None;
    }
    Ok(Ok(State { scheme, root, flat, flat_state, flat_base }))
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
    let has_trie = root == trie_root || scheme == Scheme::Hash && has_root_node(files, root)?;
    Ok(match extent {
        _ if !has_trie => (None, FlatState::OtherRoot),
        FlatExtent::Whole => (Some(Flat { root, extent, changes }), FlatState::Checked),
        FlatExtent::UpTo(_) | FlatExtent::Present => {
            (Some(Flat { root, extent, changes }), FlatState::Unfinished)
        }
    })
}

/// Whether the trie is absent as a whole, rather than damaged. It has a node for each account, and
/// a node that runs without one may still have that of its genesis.
fn has_no_trie(files: &dyn Files, scheme: Scheme, root: B256) -> Result<bool, Error> {
    if files.get(&state_keys::item(scheme, &Item::root(root)))?.is_some() {
        return Ok(false);
    }
    let nodes = match scheme {
        Scheme::Path => {
            count(files, &state_keys::range(Column::AccountNodes, Span::ALL), |_| true)?
        }
        // No key but a hash starts beyond ASCII.
        _ => count(files, &KeyRange { from: vec![0x80], to: vec![] }, |key| key.len() == 32)?,
    };
    let accounts =
        count(files, &state_keys::range(Column::Accounts, Span::ALL), |key| key.len() == 33)?;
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
