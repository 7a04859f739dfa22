//! The builder: makes a trie from leaves in key order, holding only one path of it.
//!
//! alloy's `HashBuilder` gives the root, but keeps the nodes only for proofs, in memory.

use std::convert::Infallible;

use alloy_primitives::{B256, keccak256};
use alloy_trie::nodes::{BranchNodeRef, ExtensionNodeRef, LeafNodeRef, RlpNode};
use alloy_trie::{EMPTY_ROOT_HASH, Nibbles, TrieMask};

use crate::item::Item;
use crate::node::Part;

/// Takes each hashed node, children before parents.
pub type Sink<'a, E> = dyn FnMut(Item, &[u8]) -> Result<(), E> + 'a;

struct OpenBranch {
    depth: usize,
    mask: TrieMask,
    children: Vec<RlpNode>,
}

/// Builds one trie, or the part of it below one place.
pub struct TrieBuilder {
    owner: Option<B256>,
    top: Nibbles,
    /// Where a part hangs depends on the next one, so the last one waits here.
    last_path: Option<Nibbles>,
    /// Its hash, if it is a branch and not a leaf.
    last_hash: Option<B256>,
    last_value: Vec<u8>,
    branches: Vec<OpenBranch>,
    encoded: Vec<u8>,
}

impl TrieBuilder {
    /// For the storage trie of `owner`, or with none the account trie.
    pub fn new(owner: Option<B256>) -> Self {
        Self::below(owner, Nibbles::new())
    }

    /// For the node at `top` and all below it.
    pub fn below(owner: Option<B256>, top: Nibbles) -> Self {
        Self {
            owner,
            top,
            last_path: None,
            last_hash: None,
            last_value: Vec::new(),
            branches: Vec::new(),
            encoded: Vec::new(),
        }
    }

    /// Adds a leaf. It panics unless `key` is greater than every earlier one.
    pub fn add<E>(&mut self, key: B256, value: &[u8], sink: &mut Sink<'_, E>) -> Result<(), E> {
        self.add_part(Nibbles::unpack(key), Part::Leaf(value), sink)
    }

    /// Whether a part at `path` lies below the top, after all earlier parts and within none.
    pub fn accepts(&self, path: &Nibbles) -> bool {
        let follows = |last: Nibbles| last < *path && !path.starts_with(&last);
        path.starts_with(&self.top) && self.last_path.is_none_or(follows)
    }

    /// Adds a leaf, or a whole subtree by the hash of the branch at its top.
    ///
    /// It panics unless it [`Self::accepts`] the path.
    pub fn add_part<E>(
        &mut self,
        path: Nibbles,
        part: Part<'_>,
        sink: &mut Sink<'_, E>,
    ) -> Result<(), E> {
        assert!(self.accepts(&path), "parts are added in path order");
        if let Some(last) = self.last_path {
            let fork = last.common_prefix_length(&path);
            self.close(&last, Some(fork), sink)?;
        }
        self.last_path = Some(path);
        match part {
            Part::Child(hash) => self.last_hash = Some(hash),
            Part::Leaf(value) => {
                self.last_hash = None;
                value.clone_into(&mut self.last_value);
            }
        }
        Ok(())
    }

    /// Emits the remaining nodes, and returns the hash of the top one.
    pub fn finish<E>(mut self, sink: &mut Sink<'_, E>) -> Result<B256, E> {
        let Some(last) = self.last_path else { return Ok(EMPTY_ROOT_HASH) };
        let top = self.close(&last, None, sink)?;
        Ok(top.as_hash().unwrap_or_else(|| keccak256(&self.encoded)))
    }

    /// Returns the top node itself, however small, unless there are no parts. Emits nothing.
    pub fn into_top(mut self) -> Option<Vec<u8>> {
        let last = self.last_path?;
        let Ok(_) = self.close::<Infallible>(&last, None, &mut |_, _| Ok(()));
        Some(self.encoded)
    }

    /// Emits the waiting part, and each branch above it that the next one, which forks off at
    /// depth `fork`, cannot join. Returns the highest of them.
    fn close<E>(
        &mut self,
        path: &Nibbles,
        fork: Option<usize>,
        sink: &mut Sink<'_, E>,
    ) -> Result<RlpNode, E> {
        let mut finished: Option<OpenBranch> = None;
        loop {
            let open_depth = self.branches.last().map(|branch| branch.depth);
            let parent_depth = open_depth.max(fork);
            let start = parent_depth.map_or(self.top.len(), |depth| depth + 1);
            let node = match (&finished, self.last_hash) {
                (Some(branch), _) => {
                    let node = self.emit_branch(branch, path, sink)?;
                    self.emit_extension(node, path.slice(..branch.depth), start, sink)?
                }
                (None, Some(hash)) => {
                    self.emit_extension(RlpNode::word_rlp(&hash), *path, start, sink)?
                }
                (None, None) => self.emit_leaf(path, start, sink)?,
            };

            let Some(depth) = parent_depth else { return Ok(node) };
            let open = self.branches.pop_if(|branch| branch.depth == depth);
            let mut parent =
                open.unwrap_or(OpenBranch { depth, mask: TrieMask::default(), children: vec![] });
            parent.mask.set_bit(path.get_unchecked(depth));
            parent.children.push(node.clone());
            if parent_depth == fork {
                self.branches.push(parent);
                return Ok(node);
            }
            finished = Some(parent);
        }
    }

    fn emit_leaf<E>(
        &mut self,
        key: &Nibbles,
        start: usize,
        sink: &mut Sink<'_, E>,
    ) -> Result<RlpNode, E> {
        self.encoded.clear();
        let node = LeafNodeRef::new(&key.slice(start..), &self.last_value).rlp(&mut self.encoded);
        self.emit(node, key.slice(..start), sink)
    }

    fn emit_branch<E>(
        &mut self,
        branch: &OpenBranch,
        below: &Nibbles,
        sink: &mut Sink<'_, E>,
    ) -> Result<RlpNode, E> {
        self.encoded.clear();
        let node = BranchNodeRef::new(&branch.children, branch.mask).rlp(&mut self.encoded);
        self.emit(node, below.slice(..branch.depth), sink)
    }

    /// The node at depth `start` that leads to `branch`: an extension, or the branch itself.
    fn emit_extension<E>(
        &mut self,
        branch: RlpNode,
        branch_path: Nibbles,
        start: usize,
        sink: &mut Sink<'_, E>,
    ) -> Result<RlpNode, E> {
        if branch_path.len() == start {
            return Ok(branch);
        }
        self.encoded.clear();
        let node =
            ExtensionNodeRef::new(&branch_path.slice(start..), &branch).rlp(&mut self.encoded);
        self.emit(node, branch_path.slice(..start), sink)
    }

    /// A root is stored however small it is. Any other small node is inline in its parent.
    fn emit<E>(&self, node: RlpNode, path: Nibbles, sink: &mut Sink<'_, E>) -> Result<RlpNode, E> {
        let small_root = || if path.is_empty() { Some(keccak256(&self.encoded)) } else { None };
        if let Some(hash) = node.as_hash().or_else(small_root) {
            sink(Item::node(hash, self.owner, path), &self.encoded)?;
        }
        Ok(node)
    }
}
