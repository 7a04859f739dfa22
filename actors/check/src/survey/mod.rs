//! Works out which state a database holds, from the few records in which geth notes that.

pub mod by_hash;
pub mod by_path;
pub mod flat_journal;
pub mod records;
pub mod rlp;
pub mod trie_journal;

use std::sync::Arc;

use reknit_chain::{BlockId, Blocks, ChainConfig, Header, Part, Pointer};
use reknit_sweep::{Changes, FlatExtent, KeyRange, Scheme, Span};
use reknit_trie::{B256, EMPTY_ROOT_HASH};
use serde::Serialize;

use self::records::Records;
use crate::counts::FlatState;
use crate::error::{Error, NoState};
use crate::files::Files;
use crate::locate;
use crate::start::has_root_node;

/// geth's `BlockChainVersion`.
const NEWEST_LAYOUT: u64 = 9;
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
    /// Whether hashing the flat state should give the root that the healer walks.
    pub fn can_rehash(&self) -> bool {
        let is_of_root = |flat: &Flat| flat.root == self.root && flat.extent == FlatExtent::Whole;
        self.flat.as_ref().is_some_and(is_of_root)
    }
}

/// The state, or why there is none to check.
pub type Survey = Result<State, NoState>;

/// Why neither the state nor the chain of a database can be checked, if that is so.
pub fn find_obstacle(files: &dyn Files) -> Result<Option<NoState>, Error> {
    let records = Records(files);
    Ok(if records.layout_version()? > NEWEST_LAYOUT {
        Some(NoState::NewerLayout)
    } else if locate::is_split(files.folder()) {
        Some(NoState::SplitDatabase)
    } else if records.has_other_trie()? {
        Some(NoState::OtherTrie)
    } else if has_other_header_rule(files)? {
        Some(NoState::OtherHeaderRule)
    } else {
        None
    })
}

/// The configuration may name the consensus. If not, it shows in headers that are well-formed and
/// name each other, and of which none has the hash that it is stored under.
fn has_other_header_rule(files: &dyn Files) -> Result<bool, Error> {
    const SAMPLE: usize = 3;
    if ChainConfig::first_in(files)?.is_some_and(|config| config.has_other_header_rule()) {
        return Ok(true);
    }
    let blocks = &mut Blocks::anywhere(files, &files.ancient().chain);
    let Some(hash) = Pointer::LastHeader.read(files)? else { return Ok(false) };
    let mut block = BlockId { number: blocks.number(hash)?.unwrap_or(0), hash };
    for _ in 0..SAMPLE {
        let header = blocks.get(Part::Header, block)?.and_then(Header::decode);
        match header.filter(|own| own.hash != block.hash && own.number == block.number) {
            Some(own)
                if own.number > 0 && blocks.canonical(own.number - 1)? == Some(own.parent) =>
            {
                block = BlockId { number: own.number - 1, hash: own.parent };
            }
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// Whether geth will go on with an interrupted pruning. It does if the file is named for a state
/// among the flat state's newest.
pub fn is_pruning(files: &dyn Files) -> Result<bool, Error> {
    let name =
        files.surroundings().state_bloom.as_ref().and_then(|path| path.file_name()?.to_str());
    let target = name.and_then(|name| name.split('.').nth(1)?.parse::<B256>().ok());
    let records = Records(files);
    let Some((target, flat_root)) = target.zip(records.flat_root()?) else { return Ok(false) };
    let journal = records.flat_journal()?.unwrap_or_default();
    Ok(flat_journal::changes(&journal, flat_root, target).is_some() && target != flat_root)
}

/// The state with this root, and its flat state.
pub fn survey(files: &dyn Files, scheme: Scheme, root: B256) -> Result<Survey, Error> {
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
