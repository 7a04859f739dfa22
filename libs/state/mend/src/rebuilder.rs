//! Sweeps spans, writes the right value for each fault, and goes on below the nodes that it mends.

use reknit_kv::{CancellationToken, ReadError};
use reknit_sweep::{Defect, Fault, FlatBelow, Hole, Mender, Scheme, Span, StateReader, Sweep};
use reknit_trie::{Account, Item, children};

use crate::direct::is_sound;
use crate::finder::{Effort, Finder, Supply};
use crate::writer::StateWriter;

/// The children that are looked at, to guess whether all below a node is lost.
const PROBED_CHILDREN: usize = 2;

/// What has become of a fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing has its value.
    Left,
    /// Nothing has the node's value, and all below it is lost too.
    Bare,
    /// It is mended, and this round sweeps all that it hid.
    Mended,
    /// The node is mended, but a later round must sweep what lies below it.
    Uncovered,
    /// The node is another span's to mend, and has hidden this one. Should a source answer that span
    /// and fail this one, only this keeps what was hidden from passing as swept.
    Passed,
}

/// Mends the faults that a sweep meets. Its writes need not show in the sweep's state.
pub struct NodeRebuilder<'a> {
    sweep: Sweep<'a>,
    finder: Finder<'a>,
    cancel: &'a CancellationToken,
    writer: &'a mut dyn StateWriter,
    report: &'a mut dyn FnMut(Fault, Outcome),
    /// All that this round sweeps, in order.
    round: &'a [Span],
}

impl<'a> NodeRebuilder<'a> {
    /// `round` has the spans that this rebuilder and others sweep between them, in order.
    pub fn new(
        sweep: Sweep<'a>,
        round: &'a [Span],
        supply: &'a Supply,
        cancel: &'a CancellationToken,
        writer: &'a mut dyn StateWriter,
        report: &'a mut dyn FnMut(Fault, Outcome),
    ) -> Self {
        let finder = Finder::new(sweep.state, supply, cancel);
        Self { sweep, finder, cancel, writer, report, round }
    }

    /// Sweeps and mends `span`. Spans must come in order.
    pub fn run(&mut self, span: Span) -> Result<(), ReadError> {
        let sweep = self.sweep;
        sweep.run_with(span, self.cancel, self).map(drop)
    }

    /// Whether all below a node is swept in this round, given that this span goes on below it.
    fn is_covered(&self, hole: &Hole<'_>, effort: Effort) -> bool {
        if hole.is_enclosed || effort != Effort::Lookup {
            return hole.is_enclosed;
        }
        let subtree = Span::below(hole.node.owner, &hole.node.path);
        let around = self.round.get(self.round.partition_point(|span| span.last < subtree.last));
        around.is_some_and(|span| span.encloses(&subtree))
    }
}

impl Mender for NodeRebuilder<'_> {
    fn take_fault(&mut self, fault: Fault, leaf: &[u8]) -> Result<(), ReadError> {
        let is_mended = match (fault, fault.item()) {
            (Fault::FlatAccount { account, .. }, _) => {
                self.writer.put_account(account, Account::decode(leaf).as_ref())?
            }
            (Fault::FlatSlot { account, slot, .. }, _) => {
                self.writer.put_slot(account, slot, leaf)?
            }
            (_, Some(code)) => match self.finder.find_code(&code)? {
                Some(value) => self.writer.put_item(&code, &value)?,
                None => false,
            },
            (_, None) => false,
        };
        (self.report)(fault, if is_mended { Outcome::Mended } else { Outcome::Left });
        Ok(())
    }

    fn take_hole(&mut self, hole: &Hole<'_>, value: &mut Vec<u8>) -> Result<bool, ReadError> {
        let lost = hole.node;
        // The state itself names a malformed value, so no other can replace it.
        let mut effort = None;
        if hole.defect != Defect::Malformed {
            effort = self.finder.find_node(hole, value)?;
        }
        if effort.is_some() && hole.is_in_span && !self.writer.put_item(lost, value)? {
            effort = None;
        }
        let goes_on = match effort {
            Some(Effort::SmallSubtree) => true,
            Some(_) => is_worth_entering(self.sweep.state, lost, value)?,
            None => false,
        };
        if hole.is_in_span {
            let outcome = match effort {
                Some(effort) if goes_on && self.is_covered(hole, effort) => Outcome::Mended,
                Some(_) => Outcome::Uncovered,
                None if is_bare(self.sweep.state, hole) => Outcome::Bare,
                None => Outcome::Left,
            };
            (self.report)(hole.fault(), outcome);
        } else if !goes_on {
            (self.report)(hole.fault(), Outcome::Passed);
        }
        Ok(goes_on)
    }
}

/// In the hash scheme, only the flat state shows what lies below a hole.
fn is_bare(state: &dyn StateReader, hole: &Hole<'_>) -> bool {
    match hole.flat {
        FlatBelow::Empty => !hole.may_have_nodes,
        FlatBelow::NotCompared => !hole.may_have_nodes && state.scheme() == Scheme::Path,
        FlatBelow::Unknown | FlatBelow::First(..) => false,
    }
}

/// In the hash scheme a sweep looks up each node. That is too slow for a subtree of unknown size,
/// unless its nodes are lost and must be found one by one anyway.
fn is_worth_entering(
    state: &dyn StateReader,
    node: &Item,
    value: &[u8],
) -> Result<bool, ReadError> {
    if state.scheme() == Scheme::Hash {
        for child in children(node, value).unwrap_or_default().iter().rev().take(PROBED_CHILDREN) {
            if is_sound(state, child)? {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
