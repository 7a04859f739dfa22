//! Where faults lie, so that a repair reads nothing else again.

use reknit_sweep::{Fault, Span, SpanSet};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FaultRanges {
    pub state: SpanSet,
    /// Among the stored codes, which sort by their own hashes.
    pub codes: SpanSet,
}

impl FaultRanges {
    pub fn all() -> Self {
        let mut ranges = Self::default();
        ranges.state.add(Span::ALL);
        ranges.codes.add(Span::ALL);
        ranges
    }

    pub fn add(&mut self, fault: &Fault) {
        match fault {
            Fault::Code { account: None, .. } => self.codes.add(fault.span()),
            _ => self.state.add(fault.span()),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.state.merge(&other.state);
        self.codes.merge(&other.codes);
    }

    pub fn is_empty(&self) -> bool {
        self.state.is_empty() && self.codes.is_empty()
    }
}
