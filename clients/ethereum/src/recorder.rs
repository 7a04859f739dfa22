//! Takes the faults that one task finds in a state.

use reknit_driver::FaultList;
use reknit_sweep::Fault;

use crate::tally::Tally;

/// Counts every fault, and lists as many as there is room for. Its methods block.
pub struct Recorder {
    list: FaultList,
    tally: Tally,
}

impl Recorder {
    /// A recorder that writes to `list`.
    pub fn new(list: FaultList) -> Self {
        Self { list, tally: Tally::default() }
    }

    /// Takes one fault.
    pub fn record(&mut self, fault: Fault) {
        self.tally.add(fault);
        self.list.add(&fault);
    }

    /// Closes the list, and gives the counts.
    pub fn close(mut self) -> Tally {
        self.tally.unlisted += self.list.close();
        self.tally
    }
}
