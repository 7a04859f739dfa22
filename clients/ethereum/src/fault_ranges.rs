//! Where faults lie, so that a repair reads nothing else again.

use alloy_primitives::Bytes;
use reknit_sweep::{Fault, Span, SpanSet};
use reknit_trie::Item;
use serde::{Deserialize, Serialize};

/// About 8 MB of values. The place of any further one is swept again.
const MAX_REBUILT: usize = 32_768;

/// The places of a state that have faults.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FaultRanges {
    /// In the tries and the flat state.
    pub state: SpanSet,
    /// Among the stored codes, which sort by their own hashes.
    pub codes: SpanSet,
    /// Whether `state` also covers stored nodes that nothing has checked yet.
    pub is_unchecked: bool,
    /// Nodes that were lost alone, each with its value. What lay below them has been checked.
    pub rebuilt: Vec<(Item, Bytes)>,
}

impl FaultRanges {
    /// Every place.
    pub fn all() -> Self {
        let mut ranges = Self { is_unchecked: true, ..Self::default() };
        ranges.state.add(Span::ALL);
        ranges.codes.add(Span::ALL);
        ranges
    }

    /// Adds the place of a fault.
    pub fn add(&mut self, fault: &Fault) {
        match fault {
            Fault::Code { account: None, .. } => self.codes.add(fault.span()),
            _ => self.state.add(fault.span()),
        }
    }

    /// Adds a node that was lost alone, with its value.
    pub fn add_rebuilt(&mut self, node: Item, value: Bytes) {
        if self.rebuilt.len() < MAX_REBUILT {
            self.rebuilt.push((node, value));
        } else {
            self.state.add(Span::below(node.owner, &node.path));
        }
    }

    /// Adds all of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.state.merge(&other.state);
        self.is_unchecked |= other.is_unchecked;
        self.codes.merge(&other.codes);
        other.rebuilt.iter().for_each(|(node, value)| self.add_rebuilt(*node, value.clone()));
    }

    /// Whether it has no place.
    pub fn is_empty(&self) -> bool {
        self.state.is_empty() && self.codes.is_empty() && self.rebuilt.is_empty()
    }
}
