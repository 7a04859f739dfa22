//! Lets a check go on below a node that is lost alone, so that a repair need not sweep there again.

use reknit_kv::ReadError;
use reknit_mend::rebuild_alone;
use reknit_sweep::{Fault, Hole, Mender, StateReader};

use crate::fault_ranges::FaultRanges;
use crate::recorder::Recorder;

/// Records each fault of a sweep, and the value of each node that a few reads rebuild.
pub struct IsolatedNodes<'a> {
    /// The state that is swept.
    pub state: &'a dyn StateReader,
    /// Takes the faults.
    pub recorder: &'a mut Recorder,
    /// Takes their places, and the values.
    pub ranges: &'a mut FaultRanges,
}

impl Mender for IsolatedNodes<'_> {
    fn take_fault(&mut self, fault: Fault, _: &[u8]) -> Result<(), ReadError> {
        self.recorder.record(fault);
        self.ranges.add(&fault);
        Ok(())
    }

    fn take_hole(&mut self, hole: &Hole<'_>, value: &mut Vec<u8>) -> Result<bool, ReadError> {
        let Some(node) = rebuild_alone(self.state, hole)? else {
            if hole.is_in_span {
                self.take_fault(hole.fault(), &[])?;
            }
            return Ok(false);
        };
        value.clone_from(&node);
        if hole.is_in_span {
            self.recorder.record(hole.fault());
            self.ranges.add_rebuilt(*hole.node, node.into());
        }
        Ok(true)
    }
}
