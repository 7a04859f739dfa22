//! Collects the nodes and leaves that any copy of a state holds below one path of a trie.

use std::sync::Arc;

use reknit_kv::{CancellationToken, Entry, KeyRange, ReadError};
use reknit_sweep::{Column, Scheme, StateReader, node_key};
use reknit_trie::{B256, KEY_NIBBLES, Nibbles};

use crate::flat::{Leaf, flat_leaf, flat_range};
use crate::node::Node;
use crate::source::RecoverySource;

/// Candidates collected at once: about 5 MB. A larger subtree is taken one child at a time.
const MAX_CANDIDATES: usize = 16_384;
/// Bytes in one candidate: twice a full branch. Nothing vouches for a candidate's size, and a
/// search keeps many.
const MAX_CANDIDATE_BYTES: usize = 1064;

/// Which copy a candidate comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The target's trie.
    Trie,
    /// The target's flat state.
    Flat,
    /// A recovery source.
    Recovery,
}

/// The node that one copy has at one path. It may be stale, wrong or left over.
pub struct Candidate {
    pub path: Nibbles,
    pub origin: Origin,
    pub node: Node,
}

/// The state that is being mended, and the other copies of it.
pub struct Copies<'a> {
    pub target: &'a dyn StateReader,
    pub sources: &'a [Arc<dyn RecoverySource>],
    pub cancel: &'a CancellationToken,
}

impl Copies<'_> {
    /// The candidates at and below `path`, in path order. `None` if there are too many.
    pub fn below(
        &self,
        owner: Option<B256>,
        path: Nibbles,
    ) -> Result<Option<Vec<Candidate>>, ReadError> {
        if self.cancel.is_cancelled() {
            return Err(ReadError::Cancelled);
        }
        let mut found = Vec::new();
        let nodes = KeyRange::under(&node_key(owner, &path));
        self.collect(owner, Column::of_nodes(owner), &nodes, &mut found)?;
        self.collect(owner, Column::of_leaves(owner), &flat_range(owner, &path), &mut found)?;
        found.retain(|candidate| candidate.path.starts_with(&path));
        if found.len() >= MAX_CANDIDATES && path.len() < KEY_NIBBLES {
            return Ok(None);
        }
        found.sort_by_key(|candidate| candidate.path);
        Ok(Some(found))
    }

    /// The candidates at `path` itself.
    pub fn at(&self, owner: Option<B256>, path: Nibbles) -> Result<Vec<Candidate>, ReadError> {
        let mut found = Vec::new();
        let range = KeyRange::only(&node_key(owner, &path));
        self.collect(owner, Column::of_nodes(owner), &range, &mut found)?;
        Ok(found)
    }

    /// Adds the candidates in `range` to `found`: first the target's, then each source's.
    fn collect(
        &self,
        owner: Option<B256>,
        column: Column,
        range: &KeyRange,
        found: &mut Vec<Candidate>,
    ) -> Result<(), ReadError> {
        let is_flat = column == Column::of_leaves(owner);
        // Takes an entry of a source, or of the target for `None`. Returns whether there is room.
        let mut add = |source: Option<&dyn RecoverySource>, key: &[u8], value: &[u8]| {
            if (1..=MAX_CANDIDATE_BYTES).contains(&value.len()) {
                found.extend(match source {
                    None if is_flat => {
                        flat_leaf(owner, (key, value), |stored| self.target.decode_account(stored))
                            .and_then(|leaf| leaf_candidate(Origin::Flat, &leaf))
                    }
                    Some(source) if is_flat => {
                        flat_leaf(owner, (key, value), |stored| source.decode_account(stored))
                            .and_then(|leaf| leaf_candidate(Origin::Recovery, &leaf))
                    }
                    None => node_candidate(Origin::Trie, owner, (key, value)),
                    Some(_) => node_candidate(Origin::Recovery, owner, (key, value)),
                });
            }
            found.len() < MAX_CANDIDATES
        };
        if is_flat || self.target.scheme() == Scheme::Path {
            let mut cursor = self.target.cursor(column, range);
            while let Some((key, value)) = cursor.next()? {
                if !add(None, key, value) {
                    break;
                }
            }
        }
        for source in self.sources {
            source
                .entries(column, range, &mut |key, value| add(Some(source.as_ref()), key, value))?;
        }
        Ok(())
    }
}

fn leaf_candidate(origin: Origin, leaf: &Leaf<'_>) -> Option<Candidate> {
    let path = Nibbles::unpack(leaf.key);
    Some(Candidate { path, origin, node: Node::leaf_at(path, path, &leaf.value)? })
}

fn node_candidate(
    origin: Origin,
    owner: Option<B256>,
    (key, value): Entry<'_>,
) -> Option<Candidate> {
    let path = if owner.is_some() { key.get(B256::len_bytes()..)? } else { key };
    if path.len() > KEY_NIBBLES || path.iter().any(|nibble| *nibble >= 16) {
        return None;
    }
    Some(Candidate { path: Nibbles::from_nibbles(path), origin, node: Node::new(value) })
}
