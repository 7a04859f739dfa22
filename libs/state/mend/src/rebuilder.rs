//! Mends one fault, from the cheapest source that has its value.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use reknit_kv::{CancellationToken, ReadError};
use reknit_sweep::{Defect, Fault, Sweep};
use reknit_trie::{Account, B256, Item, Kind, for_each_child};

use crate::candidates::Copies;
use crate::direct;
use crate::search::search;
use crate::source::{RecoverySource, find_value};
use crate::writer::StateWriter;

/// Mends the faults that a sweep reports.
///
/// Its writes need not show in the sweep's state. A later sweep of the result finds the faults that
/// were hidden below the mended nodes.
pub struct NodeRebuilder<'a> {
    /// The sweep whose faults it mends.
    pub sweep: Sweep<'a>,
    /// Other copies of the state, the most trusted first.
    pub sources: &'a [Arc<dyn RecoverySource>],
    /// Values from peers, by their hashes.
    pub fetched: &'a HashMap<B256, Vec<u8>>,
    /// Items that an earlier round found in no local copy. They are not searched for again.
    pub hopeless: &'a HashSet<Item>,
    /// Stops the work.
    pub cancel: &'a CancellationToken,
    /// Takes the mended values.
    pub writer: &'a mut dyn StateWriter,
}

impl NodeRebuilder<'_> {
    /// Mends a fault that [`Sweep::run_with_leaves`] reported. Returns whether that was possible.
    pub fn mend(&mut self, fault: Fault, leaf: &[u8]) -> Result<bool, ReadError> {
        match fault {
            // The state itself names this value, so no other value can replace it.
            Fault::Node { defect: Defect::Malformed, .. } => return Ok(false),
            Fault::FlatAccount { account, .. } => {
                self.writer.put_account(account, Account::decode(leaf).as_ref())?;
            }
            Fault::FlatSlot { account, slot, .. } => self.writer.put_slot(account, slot, leaf)?,
            _ => return fault.item().map_or(Ok(false), |item| self.recover(&item)),
        }
        Ok(true)
    }

    /// Finds and writes `lost`. Returns whether it was found.
    fn recover(&mut self, lost: &Item) -> Result<bool, ReadError> {
        let Self { sweep: Sweep { state, .. }, sources, fetched, cancel, .. } = *self;
        if cancel.is_cancelled() {
            return Err(ReadError::Cancelled);
        }
        if let Some(value) = fetched.get(&lost.hash) {
            self.write_with_children(lost, value)?;
            return Ok(true);
        }
        if self.hopeless.contains(lost) {
            return Ok(false);
        }
        if lost.kind == Kind::Node {
            if let Some(node) = direct::from_children(state, lost)? {
                self.writer.put_item(lost, &node.value)?;
                return Ok(true);
            }
            if direct::from_flat(state, lost, cancel, self.writer)? {
                return Ok(true);
            }
        }
        if let Some(value) = find_value(sources, lost)? {
            self.write_with_children(lost, &value)?;
            return Ok(true);
        }
        if lost.kind == Kind::Node
            && let Some(node) = search(&Copies { target: state, sources, cancel }, lost)?
        {
            self.write_with_children(lost, &node.value)?;
            return Ok(true);
        }
        Ok(false)
    }

    /// Writes `lost`, then recovers those of its children that are lost too.
    fn write_with_children(&mut self, lost: &Item, value: &[u8]) -> Result<(), ReadError> {
        self.writer.put_item(lost, value)?;
        let mut children = Vec::new();
        // If the value is not a valid node, the next sweep reports it.
        for_each_child(lost, value, |child| children.push(child)).ok();
        for child in &children {
            if !direct::is_sound(self.sweep.state, child)? {
                self.recover(child)?;
            }
        }
        Ok(())
    }
}
