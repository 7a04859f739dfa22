//! Collects all that any copy holds below one place of a trie.

use std::borrow::Cow;

use reknit_sweep::{Error, KeyRange, Scheme, Span, keys};
use reknit_trie::{Account, B256, KEY_NIBBLES, Nibbles};

use crate::mender::Mender;
use crate::node::Node;

/// About 5 MB. A larger subtree is taken one child at a time.
const MAX_CLUES: usize = 16_384;
/// Twice a full branch. Nothing vouches for a clue, and a search keeps many.
const MAX_CLUE_BYTES: usize = 1064;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Trie,
    Flat,
    /// Another database, or an older version in this one.
    Spare,
}

/// What one copy has at one path. It may be stale, wrong or left over.
pub struct Clue {
    pub path: Nibbles,
    pub origin: Origin,
    pub node: Node,
}

/// The flat state's keys for the leaves below a place.
pub fn flat_range(owner: Option<B256>, path: &Nibbles) -> KeyRange {
    let span = Span::below(owner, path);
    if owner.is_some() { span.flat_slots() } else { span.flat_accounts() }
}

/// The key and value that an entry of [`flat_range`] has in the trie, if it is a flat entry at all.
pub fn flat_leaf<'a>(
    owner: Option<B256>,
    key: &[u8],
    value: &'a [u8],
) -> Option<(B256, Cow<'a, [u8]>)> {
    if owner.is_some() {
        let slot = B256::try_from(key.get(33..)?).ok()?;
        return (!value.is_empty()).then_some((slot, value.into()));
    }
    let account = B256::try_from(key.get(1..)?).ok()?;
    Some((account, Account::decode_slim(value)?.encode().into()))
}

/// The clues at and below `path` in path order, unless there are too many.
pub fn below(
    mender: &Mender<'_>,
    owner: Option<B256>,
    path: Nibbles,
) -> Result<Option<Vec<Clue>>, Error> {
    let mut clues = nodes(mender, owner, &KeyRange::under(&keys::node(owner, &path)))?;
    let leaf = |key: &[u8], value: &[u8]| {
        let (key, value) = flat_leaf(owner, key, value)?;
        let path = Nibbles::unpack(key);
        Some((path, Node::leaf(path, &value)?))
    };
    collect(mender, &flat_range(owner, &path), Some(Origin::Flat), &leaf, &mut clues)?;
    clues.retain(|clue| clue.path.starts_with(&path));
    clues.sort_by_key(|clue| clue.path);
    Ok((clues.len() < MAX_CLUES || path.len() == KEY_NIBBLES).then_some(clues))
}

/// The clues right at `path`.
pub fn at(mender: &Mender<'_>, owner: Option<B256>, path: Nibbles) -> Result<Vec<Clue>, Error> {
    nodes(mender, owner, &KeyRange::only(&keys::node(owner, &path)))
}

fn nodes(mender: &Mender<'_>, owner: Option<B256>, range: &KeyRange) -> Result<Vec<Clue>, Error> {
    let prefix_length = keys::node(owner, &Nibbles::new()).len();
    let node = |key: &[u8], value: &[u8]| {
        let path = key.get(prefix_length..)?;
        let is_path = path.len() <= KEY_NIBBLES && path.iter().all(|nibble| *nibble < 16);
        is_path.then(|| (Nibbles::from_nibbles(path), Node::new(value)))
    };
    let own = (mender.sweep.scheme == Scheme::Path).then_some(Origin::Trie);
    let mut clues = Vec::new();
    collect(mender, range, own, &node, &mut clues)?;
    Ok(clues)
}

type Decode<'a> = dyn Fn(&[u8], &[u8]) -> Option<(Nibbles, Node)> + 'a;

/// From the database itself if it has such keys, and then from each spare.
fn collect(
    mender: &Mender<'_>,
    range: &KeyRange,
    own: Option<Origin>,
    decode: &Decode<'_>,
    clues: &mut Vec<Clue>,
) -> Result<(), Error> {
    let mut add = |origin: Origin, key: &[u8], value: &[u8]| {
        if (1..=MAX_CLUE_BYTES).contains(&value.len()) {
            clues.extend(decode(key, value).map(|(path, node)| Clue { path, origin, node }));
        }
        clues.len() < MAX_CLUES
    };
    if let Some(origin) = own {
        let mut cursor = mender.sweep.store.cursor(range);
        while cursor.next()?.is_some_and(|(key, value)| add(origin, key, value)) {}
    }
    for spare in mender.spares {
        spare.entries(range, &mut |key, value| add(Origin::Spare, key, value))?;
    }
    Ok(())
}
