//! The builder: makes a trie from leaves in key order, holding only one path of it.
//!
//! alloy's `HashBuilder` gives the root, but keeps the nodes only for proofs, in memory.

use std::convert::Infallible;

use alloy_primitives::{B256, keccak256};
use alloy_rlp::Encodable;
use alloy_trie::nodes::{BranchNodeRef, ExtensionNodeRef, LeafNodeRef, RlpNode};
use alloy_trie::{EMPTY_ROOT_HASH, Nibbles, TrieMask};

use crate::item::Item;
use crate::node::Part;

/// Takes each hashed node, children before parents.
pub type Sink<'a, E> = dyn FnMut(Item, &[u8]) -> Result<(), E> + 'a;

/// Where an encoded node refers to others by hash.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Links {
    None,
    /// In its last 32 bytes, as an extension does.
    Last,
    /// In any of its fields, as a branch does.
    Fields,
}

/// Takes each node that is stored by its hash.
pub(crate) trait Hasher {
    type Error;

    /// Gives what the node's parent holds for it.
    fn take(
        &mut self,
        owner: Option<B256>,
        path: Nibbles,
        encoded: &[u8],
        links: Links,
    ) -> Result<B256, Self::Error>;
}

impl<E> Hasher for Sink<'_, E> {
    type Error = E;

    fn take(
        &mut self,
        owner: Option<B256>,
        path: Nibbles,
        encoded: &[u8],
        _: Links,
    ) -> Result<B256, E> {
        let hash = keccak256(encoded);
        self(Item::node(hash, owner, path), encoded).map(|()| hash)
    }
}

struct OpenBranch {
    depth: usize,
    mask: TrieMask,
    /// Where its children begin in `TrieBuilder::children`.
    first_child: usize,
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
    /// Those of all open branches, from the top down.
    children: Vec<RlpNode>,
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
            children: Vec::new(),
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
        self.add_with(path, part, sink)
    }

    pub(crate) fn add_with<H: Hasher + ?Sized>(
        &mut self,
        path: Nibbles,
        part: Part<'_>,
        hasher: &mut H,
    ) -> Result<(), H::Error> {
        assert!(self.accepts(&path), "parts are added in path order");
        if let Some(last) = self.last_path {
            let fork = last.common_prefix_length(&path);
            self.close(&last, Some(fork), hasher)?;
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
        let Some(top) = self.finish_with(sink)? else { return Ok(EMPTY_ROOT_HASH) };
        Ok(top.as_hash().unwrap_or_else(|| keccak256(&top)))
    }

    /// Gives the top node as its parent would hold it, unless there are no parts.
    pub(crate) fn finish_with<H: Hasher + ?Sized>(
        &mut self,
        hasher: &mut H,
    ) -> Result<Option<RlpNode>, H::Error> {
        self.last_path.map(|last| self.close(&last, None, hasher)).transpose()
    }

    /// Returns the top node itself, however small, unless there are no parts. Emits nothing.
    pub fn into_top(mut self) -> Option<Vec<u8>> {
        let ignore: &mut Sink<'_, Infallible> = &mut |_, _| Ok(());
        let Ok(top) = self.finish_with(ignore);
        top.map(|_| self.encoded)
    }

    /// Emits the waiting part, and each branch above it that the next one, which forks off at
    /// depth `fork`, cannot join. Returns the highest of them.
    fn close<H: Hasher + ?Sized>(
        &mut self,
        path: &Nibbles,
        fork: Option<usize>,
        hasher: &mut H,
    ) -> Result<RlpNode, H::Error> {
        let mut finished: Option<OpenBranch> = None;
        loop {
            let open_depth = self.branches.last().map(|branch| branch.depth);
            let parent_depth = open_depth.max(fork);
            let start = parent_depth.map_or(self.top.len(), |depth| depth + 1);
            let node = match (&finished, self.last_hash) {
                (Some(branch), _) => {
                    let node = self.emit_branch(branch, path, hasher)?;
                    self.emit_extension(node, path.slice(..branch.depth), start, hasher)?
                }
                (None, Some(hash)) => {
                    self.emit_extension(RlpNode::word_rlp(&hash), *path, start, hasher)?
                }
                (None, None) => self.emit_leaf(path, start, hasher)?,
            };

            let Some(depth) = parent_depth else { return Ok(node) };
            let open = self.branches.pop_if(|branch| branch.depth == depth);
            let first_child = self.children.len();
            let mut parent =
                open.unwrap_or(OpenBranch { depth, mask: TrieMask::default(), first_child });
            parent.mask.set_bit(path.get_unchecked(depth));
            self.children.push(node.clone());
            if parent_depth == fork {
                self.branches.push(parent);
                return Ok(node);
            }
            finished = Some(parent);
        }
    }

    fn emit_leaf<H: Hasher + ?Sized>(
        &mut self,
        key: &Nibbles,
        start: usize,
        hasher: &mut H,
    ) -> Result<RlpNode, H::Error> {
        self.encoded.clear();
        LeafNodeRef::new(&key.slice(start..), &self.last_value).encode(&mut self.encoded);
        self.emit(key.slice(..start), Links::None, hasher)
    }

    fn emit_branch<H: Hasher + ?Sized>(
        &mut self,
        branch: &OpenBranch,
        below: &Nibbles,
        hasher: &mut H,
    ) -> Result<RlpNode, H::Error> {
        self.encoded.clear();
        BranchNodeRef::new(&self.children[branch.first_child..], branch.mask)
            .encode(&mut self.encoded);
        self.children.truncate(branch.first_child);
        self.emit(below.slice(..branch.depth), Links::Fields, hasher)
    }

    /// The node at depth `start` that leads to `branch`: an extension, or the branch itself.
    fn emit_extension<H: Hasher + ?Sized>(
        &mut self,
        branch: RlpNode,
        branch_path: Nibbles,
        start: usize,
        hasher: &mut H,
    ) -> Result<RlpNode, H::Error> {
        if branch_path.len() == start {
            return Ok(branch);
        }
        self.encoded.clear();
        ExtensionNodeRef::new(&branch_path.slice(start..), &branch).encode(&mut self.encoded);
        let links = if branch.is_hash() { Links::Last } else { Links::None };
        self.emit(branch_path.slice(..start), links, hasher)
    }

    /// A root is stored however small it is. Any other small node is inline in its parent.
    fn emit<H: Hasher + ?Sized>(
        &self,
        path: Nibbles,
        links: Links,
        hasher: &mut H,
    ) -> Result<RlpNode, H::Error> {
        if self.encoded.len() < B256::len_bytes() && !path.is_empty() {
            return Ok(RlpNode::from_rlp(&self.encoded));
        }
        Ok(RlpNode::word_rlp(&hasher.take(self.owner, path, &self.encoded, links)?))
    }
}
