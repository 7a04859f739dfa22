//! The depth-first walk of one span.

use std::ops::AddAssign;

use reknit_kv::{CancellationToken, ReadError};
use reknit_trie::{Account, B256, EMPTY_ROOT_HASH, Item, Nibbles, Part, for_each_part, packed};

use crate::cancel::CancelPoller;
use crate::code::{CodeChecker, CodeIndex};
use crate::fault::{Defect, Fault};
use crate::flat::{FlatCursors, FlatExtent};
use crate::mender::{FlatBelow, Hole, Mender, Reporter};
use crate::nodes::NodeCursors;
use crate::reader::StateReader;
use crate::span::{Position, Span};

/// A check of one state, which can be run on any span of it.
#[derive(Clone, Copy)]
pub struct Sweep<'a> {
    /// The state.
    pub state: &'a dyn StateReader,
    /// The state's root.
    pub root: B256,
    /// How much of the flat state to compare with the trie. With `None` it is not read.
    pub flat: Option<&'a FlatExtent>,
    /// The codes known to be sound. With `None` code is not checked; an empty index is only slower.
    pub codes: Option<&'a CodeIndex>,
}

/// What a sweep met. The counts of adjoining spans add up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    /// Nodes with the right hash.
    pub nodes: u64,
    /// Leaves of the account trie.
    pub accounts: u64,
    /// Leaves of storage tries.
    pub slots: u64,
    /// Flat entries below holes, which nothing could be compared with.
    pub hidden: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.nodes += other.nodes;
        self.accounts += other.accounts;
        self.slots += other.slots;
        self.hidden += other.hidden;
    }
}

impl Sweep<'_> {
    /// Checks `span`, and gives `on_fault` each fault as it is found. It reads every entry in the
    /// span's ranges of flat keys, and in the path scheme of node keys, whatever the trie holds.
    pub fn run(
        &self,
        span: Span,
        cancel: &CancellationToken,
        on_fault: &mut dyn FnMut(Fault),
    ) -> Result<Counts, ReadError> {
        self.run_with(span, cancel, &mut Reporter(on_fault))
    }

    /// As [`Self::run`], for a caller that may know the right values.
    pub fn run_with(
        &self,
        span: Span,
        cancel: &CancellationToken,
        mender: &mut dyn Mender,
    ) -> Result<Counts, ReadError> {
        let mut walk = Walk {
            state: self.state,
            span,
            nodes: NodeCursors::new(self.state, span, cancel),
            flat: self.flat.map(|extent| FlatCursors::new(self.state, span, extent, cancel)),
            codes: self.codes.map(|index| CodeChecker::new(self.state, index)),
            poller: CancelPoller::new(cancel),
            mender,
            buffers: Vec::new(),
            counts: Counts::default(),
        };
        if self.root != EMPTY_ROOT_HASH {
            walk.visit(&Item::root(self.root), Overlap::Partial)?;
        }
        walk.nodes.finish()?;
        if let Some(flat) = walk.flat {
            flat.finish(walk.mender)?;
        }
        Ok(walk.counts)
    }
}

/// Whether a subtree lies wholly inside the span. Only the few that don't need their positions
/// compared with it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Overlap {
    Full,
    Partial,
}

/// Why the parts of a node were not all visited.
enum Stop {
    Malformed,
    Failed(ReadError),
}

impl From<ReadError> for Stop {
    fn from(error: ReadError) -> Self {
        Self::Failed(error)
    }
}

struct Walk<'a> {
    state: &'a dyn StateReader,
    span: Span,
    nodes: NodeCursors<'a>,
    flat: Option<FlatCursors<'a>>,
    codes: Option<CodeChecker<'a>>,
    poller: CancelPoller<'a>,
    mender: &'a mut dyn Mender,
    /// Spare buffers. A node is copied to one, because it outlives its cursor's batch.
    buffers: Vec<Vec<u8>>,
    counts: Counts,
}

impl Walk<'_> {
    /// Each level lengthens a path, so this recurses at most 130 deep.
    fn visit(&mut self, node: &Item, mut overlap: Overlap) -> Result<(), ReadError> {
        self.poller.step()?;
        let mut is_in_span = true;
        if overlap == Overlap::Partial {
            let subtree = Span::below(node.owner, &node.path);
            if !self.span.overlaps(&subtree) {
                return Ok(());
            }
            if self.span.encloses(&subtree) {
                overlap = Overlap::Full;
            }
            is_in_span = self.span.holds(subtree.first);
        }

        let mut value = self.buffers.pop().unwrap_or_default();
        let defect = if is_in_span {
            self.nodes.take(node, &mut value)?
        } else {
            // The node only leads to the span. An earlier span counts it and reports its fault.
            self.nodes.look_up(node, &mut value)?
        };
        let mut is_open = true;
        match defect {
            None => self.counts.nodes += u64::from(is_in_span),
            Some(defect) => is_open = self.offer_hole(node, defect, overlap, &mut value)?,
        }
        if is_open {
            match self.visit_parts(node, &value, overlap) {
                Ok(()) => {}
                Err(Stop::Malformed) => {
                    self.offer_hole(node, Defect::Malformed, overlap, &mut value)?;
                    is_open = false;
                }
                Err(Stop::Failed(error)) => return Err(error),
            }
        }
        self.buffers.push(value);
        if !is_open && let Some(flat) = &mut self.flat {
            let hole = Span::below(node.owner, &node.path);
            self.counts.hidden += flat.skip_hole(hole, node.owner.is_some(), self.mender)?;
        }
        Ok(())
    }

    fn visit_parts(&mut self, node: &Item, value: &[u8], overlap: Overlap) -> Result<(), Stop> {
        let mut result = Ok(());
        let decoded = for_each_part(node.path, value, |path, part| {
            if result.is_ok() {
                result = self.visit_part(node.owner, path, part, overlap);
            }
        });
        result?;
        decoded.map_err(|_| Stop::Malformed)
    }

    #[inline]
    fn visit_part(
        &mut self,
        owner: Option<B256>,
        path: Nibbles,
        part: Part<'_>,
        overlap: Overlap,
    ) -> Result<(), Stop> {
        match (part, owner) {
            (Part::Child(hash), _) => self.visit(&Item::node(hash, owner, path), overlap)?,
            (Part::Leaf(value), None) => {
                let account = Account::decode(value).ok_or(Stop::Malformed)?;
                self.visit_account(packed(&path), &account, value, overlap)?;
            }
            (Part::Leaf(value), Some(account)) => {
                self.visit_slot(Position { account, slot: packed(&path) }, value, overlap)?;
            }
        }
        Ok(())
    }

    fn visit_account(
        &mut self,
        key: B256,
        account: &Account,
        leaf: &[u8],
        overlap: Overlap,
    ) -> Result<(), ReadError> {
        if overlap == Overlap::Full || self.span.holds(Position { account: key, ..Position::MIN }) {
            self.counts.accounts += 1;
            if let Some(flat) = &mut self.flat {
                let agrees =
                    |stored: &[u8]| self.state.decode_account(stored).as_ref() == Some(account);
                flat.accounts.compare(&key.0, leaf, agrees, self.mender)?;
            }
            if let Some(codes) = &mut self.codes
                && account.has_code()
                && let Some(defect) = codes.judge(account.code_hash, key)?
            {
                let fault = Fault::Code { defect, hash: account.code_hash, account: Some(key) };
                self.mender.take_fault(fault, &[])?;
            }
        }
        if account.has_storage() {
            self.visit(&Item::node(account.storage_root, Some(key), Nibbles::new()), overlap)?;
        }
        Ok(())
    }

    fn visit_slot(
        &mut self,
        position: Position,
        value: &[u8],
        overlap: Overlap,
    ) -> Result<(), ReadError> {
        if overlap == Overlap::Full || self.span.holds(position) {
            self.counts.slots += 1;
            if let Some(flat) = &mut self.flat {
                flat.slots.compare(
                    &position.bytes(),
                    value,
                    |stored| stored == value,
                    self.mender,
                )?;
            }
        }
        Ok(())
    }

    /// Gives a faulty node to the mender. Returns whether `value` now holds the right one.
    #[cold]
    fn offer_hole(
        &mut self,
        node: &Item,
        defect: Defect,
        overlap: Overlap,
        value: &mut Vec<u8>,
    ) -> Result<bool, ReadError> {
        let is_enclosed = overlap == Overlap::Full;
        let is_in_span = is_enclosed || self.span.holds(Span::below(node.owner, &node.path).first);
        // The cursors tell only of the span, and have moved on within a malformed node.
        let is_in_sight = is_enclosed && defect != Defect::Malformed;
        let flat = match self.flat.as_mut().filter(|flat| flat.covers(node)) {
            Some(flat) if is_in_sight => flat.first_below(node, self.mender)?,
            Some(_) => FlatBelow::Unknown,
            None => FlatBelow::NotCompared,
        };
        let may_have_nodes = !is_in_sight || self.nodes.may_have_nodes_below(node)?;
        let hole = Hole { node, defect, is_in_span, is_enclosed, may_have_nodes, flat };
        self.mender.take_hole(&hole, value)
    }
}
