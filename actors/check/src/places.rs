//! Where faults lie, so that a repair reads nothing else again.

use reknit_sweep::{Fault, Span, SpanSet};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Places {
    pub state: SpanSet,
    /// Among the stored codes, which sort by their own hashes.
    pub codes: SpanSet,
}

impl Places {
    pub fn all() -> Self {
        let mut places = Self::default();
        places.state.add(Span::ALL);
        places.codes.add(Span::ALL);
        places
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
