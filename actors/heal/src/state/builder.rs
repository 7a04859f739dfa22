//! Builds a trie from leaves in key order, holding only one path of it.
//!
//! alloy's `HashBuilder` gives the root, but keeps the nodes only for proofs, in memory.

use alloy_primitives::{B256, keccak256};
use alloy_trie::nodes::{BranchNodeRef, ExtensionNodeRef, LeafNodeRef, RlpNode};
use alloy_trie::{EMPTY_ROOT_HASH, Nibbles, TrieMask};

use crate::error::Error;
use crate::item::Item;

/// Takes each hashed node, children before parents.
pub(crate) type Sink<'a> = dyn FnMut(Item, &[u8]) -> Result<(), Error> + 'a;

struct OpenBranch {
    depth: usize,
    mask: TrieMask,
    children: Vec<RlpNode>,
}

pub(crate) struct TrieBuilder {
    owner: Option<B256>,
    /// A leaf's depth depends on the next key, so the last one waits here.
    last_key: Option<Nibbles>,
    last_value: Vec<u8>,
    branches: Vec<OpenBranch>,
    encoded: Vec<u8>,
}

impl TrieBuilder {
    pub fn new(owner: Option<B256>) -> Self {
        Self {
            owner,
            last_key: None,
            last_value: Vec::new(),
            branches: Vec::new(),
            encoded: Vec::new(),
        }
    }

    /// `key` must be greater than every earlier one.
    pub fn add(&mut self, key: B256, value: &[u8], sink: &mut Sink<'_>) -> Result<(), Error> {
        let key = Nibbles::unpack(key);
        if let Some(last) = self.last_key.replace(key) {
            assert!(last < key, "leaves are added in key order");
            self.close(&last, Some(last.common_prefix_length(&key)), sink)?;
        }
        value.clone_into(&mut self.last_value);
        Ok(())
    }

    pub fn finish(mut self, sink: &mut Sink<'_>) -> Result<B256, Error> {
        let Some(last) = self.last_key else { return Ok(EMPTY_ROOT_HASH) };
        self.close(&last, None, sink)?;
        Ok(keccak256(&self.encoded))
    }

    /// Emits the waiting leaf, and each branch above it that the next key, which forks off at
    /// depth `fork`, cannot join.
    fn close(
        &mut self,
        key: &Nibbles,
        fork: Option<usize>,
        sink: &mut Sink<'_>,
    ) -> Result<(), Error> {
        let mut finished: Option<OpenBranch> = None;
        loop {
            let open_depth = self.branches.last().map(|branch| branch.depth);
            let parent_depth = open_depth.max(fork);
            let start = parent_depth.map_or(0, |depth| depth + 1);
            self.encoded.clear();
            let mut node = match &finished {
                None => {
                    LeafNodeRef::new(&key.slice(start..), &self.last_value).rlp(&mut self.encoded)
                }
                Some(branch) => {
                    BranchNodeRef::new(&branch.children, branch.mask).rlp(&mut self.encoded)
                }
            };
            if let Some(branch) = finished.filter(|branch| branch.depth > start) {
                self.emit(&node, key.slice(..branch.depth), sink)?;
                self.encoded.clear();
                node = ExtensionNodeRef::new(&key.slice(start..branch.depth), &node)
                    .rlp(&mut self.encoded);
            }
            self.emit(&node, key.slice(..start), sink)?;

            let Some(depth) = parent_depth else { return Ok(()) };
            let mut parent = self
                .branches
                .pop_if(|branch| branch.depth == depth)
                .unwrap_or(OpenBranch { depth, mask: TrieMask::default(), children: Vec::new() });
            parent.mask.set_bit(key.get_unchecked(depth));
            parent.children.push(node);
            if parent_depth == fork {
                self.branches.push(parent);
                return Ok(());
            }
            finished = Some(parent);
        }
    }

    /// A root is stored however small it is. Any other small node is inline in its parent.
    fn emit(&self, node: &RlpNode, path: Nibbles, sink: &mut Sink<'_>) -> Result<(), Error> {
        let hash = node.as_hash().or_else(|| path.is_empty().then(|| keccak256(&self.encoded)));
        hash.map_or(Ok(()), |hash| sink(Item::node(hash, self.owner, path), &self.encoded))
    }
}
