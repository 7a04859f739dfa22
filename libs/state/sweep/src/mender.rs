//! What a sweep does about each fault. That may let it go on below a damaged node.

use reknit_kv::ReadError;
use reknit_trie::{B256, Item};

use crate::fault::{Defect, Fault};

/// Takes the faults of a sweep, as it meets them.
pub trait Mender {
    /// Takes the fault of a flat entry or a code. `leaf` is the trie's leaf if the flat entry is
    /// missing or wrong, and is empty otherwise.
    fn take_fault(&mut self, fault: Fault, leaf: &[u8]) -> Result<(), ReadError>;

    /// Takes a damaged node. If it puts the right value in `value` and returns true, the sweep
    /// goes on below it.
    fn take_hole(&mut self, hole: &Hole<'_>, value: &mut Vec<u8>) -> Result<bool, ReadError>;
}

/// A damaged node, and what the sweep's cursors show of what lies below it.
pub struct Hole<'a> {
    /// The node.
    pub node: &'a Item,
    /// What is wrong with it.
    pub defect: Defect,
    /// If false, the node only leads to the span, and its fault is an earlier span's.
    pub is_in_span: bool,
    /// Whether all below it lies in the span too.
    pub is_enclosed: bool,
    /// False if no node is stored below it by path.
    pub may_have_nodes: bool,
    /// The flat entries below it.
    pub flat: FlatBelow<'a>,
}

impl Hole<'_> {
    /// The node's fault.
    pub fn fault(&self) -> Fault {
        Fault::of_item(self.node, self.defect)
    }
}

/// The flat copy of the leaves below a hole, in the hole's own trie.
#[derive(Clone, Copy)]
pub enum FlatBelow<'a> {
    /// The sweep compares no flat state there.
    NotCompared,
    /// Some of it lies outside the span.
    Unknown,
    /// There is none.
    Empty,
    /// It begins with this key in the trie, and this stored value.
    First(B256, &'a [u8]),
}

/// Passes on each fault of the span, and mends none.
pub(crate) struct Reporter<'a>(pub &'a mut dyn FnMut(Fault));

impl Mender for Reporter<'_> {
    fn take_fault(&mut self, fault: Fault, _: &[u8]) -> Result<(), ReadError> {
        (self.0)(fault);
        Ok(())
    }

    fn take_hole(&mut self, hole: &Hole<'_>, _: &mut Vec<u8>) -> Result<bool, ReadError> {
        if hole.is_in_span {
            (self.0)(hole.fault());
        }
        Ok(false)
    }
}
