//! The depth-first walk of one span.

use std::ops::AddAssign;

use reknit_trie::{Account, B256, EMPTY_ROOT_HASH, Item, Nibbles, Part, for_each_part, packed};

use crate::code::{CodeIndex, Codes};
use crate::fault::{Defect, Fault, Report};
use crate::flat::{Flat, FlatExtent};
use crate::nodes::{Nodes, Scheme};
use crate::span::{Position, Span};
use crate::store::{Cancellation, Error, Store};

/// What to check.
#[derive(Clone, Copy)]
pub struct Sweep<'a> {
    /// The database.
    pub store: &'a dyn Store,
    /// In the hash scheme each node costs a lookup.
    pub scheme: Scheme,
    /// The state's root.
    pub root: B256,
    /// With none, the flat state is not read.
    pub flat: Option<&'a FlatExtent>,
    /// With none, code is not checked. An empty index is only slower.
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
    /// Checks `span`, and gives `report` each fault as it is found. It reads every entry in the
    /// span's ranges of flat keys, and in the path scheme of node keys, whatever the trie holds.
    pub fn run(
        &self,
        span: Span,
        is_cancelled: &dyn Fn() -> bool,
        report: &mut dyn FnMut(Fault),
    ) -> Result<Counts, Error> {
        self.run_with_leaves(span, is_cancelled, &mut |fault, _| report(fault))
    }

    /// As [`Self::run`], for a caller that mends the flat state.
    pub fn run_with_leaves(
        &self,
        span: Span,
        is_cancelled: &dyn Fn() -> bool,
        report: &mut Report<'_>,
    ) -> Result<Counts, Error> {
        let mut walk = Walk {
            span,
            nodes: Nodes::new(self.store, self.scheme, span, is_cancelled),
            flat: self.flat.map(|extent| Flat::new(self.store, span, extent, is_cancelled)),
            codes: self.codes.map(|index| Codes::new(self.store, index)),
            cancellation: Cancellation::new(is_cancelled),
            report,
            buffers: Vec::new(),
            counts: Counts::default(),
        };
        if self.root != EMPTY_ROOT_HASH {
            walk.visit(&Item::root(self.root), Reach::Edge)?;
        }
        walk.nodes.finish()?;
        if let Some(flat) = walk.flat {
            flat.finish(walk.report)?;
        }
        Ok(walk.counts)
    }
}

/// How a subtree lies to the span. Only the few at its edges need their positions compared.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    Inside,
    Edge,
}

/// Why the parts of a node were not all visited.
enum Stop {
    Malformed,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

struct Walk<'a> {
    span: Span,
    nodes: Nodes<'a>,
    flat: Option<Flat<'a>>,
    codes: Option<Codes<'a>>,
    cancellation: Cancellation<'a>,
    report: &'a mut (dyn FnMut(Fault, &[u8]) + 'a),
    /// For the nodes on the way down, which outlive the cursors' batches.
    buffers: Vec<Vec<u8>>,
    counts: Counts,
}

impl Walk<'_> {
    /// Each level lengthens a path, so this recurses at most 130 deep.
    fn visit(&mut self, node: &Item, mut reach: Reach) -> Result<(), Error> {
        self.cancellation.step()?;
        let mut is_ours = true;
        if reach == Reach::Edge {
            let subtree = Span::below(node.owner, &node.path);
            if !self.span.overlaps(&subtree) {
                return Ok(());
            }
            if self.span.encloses(&subtree) {
                reach = Reach::Inside;
            }
            is_ours = self.span.holds(subtree.first);
        }

        let mut value = self.buffers.pop().unwrap_or_default();
        let mut defect = match is_ours {
            true => self.nodes.take(node, &mut value)?,
            // It only leads to the span. An earlier span counts it and reports its fault.
            false => self.nodes.look_up(node, &mut value)?,
        };
        if defect.is_none() {
            self.counts.nodes += u64::from(is_ours);
            match self.visit_parts(node, &value, reach) {
                Ok(()) => {}
                Err(Stop::Malformed) => defect = Some(Defect::Malformed),
                Err(Stop::Failed(error)) => return Err(error),
            }
        }
        self.buffers.push(value);
        defect.map_or(Ok(()), |defect| self.pass_hole(node, defect, is_ours))
    }

    fn visit_parts(&mut self, node: &Item, value: &[u8], reach: Reach) -> Result<(), Stop> {
        let mut result = Ok(());
        let decoded = for_each_part(node.path, value, |path, part| {
            if result.is_ok() {
                result = self.visit_part(node.owner, path, part, reach);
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
        reach: Reach,
    ) -> Result<(), Stop> {
        match (part, owner) {
            (Part::Child(hash), _) => self.visit(&Item::node(hash, owner, path), reach)?,
            (Part::Leaf(value), None) => {
                let account = Account::decode(value).ok_or(Stop::Malformed)?;
                self.visit_account(packed(&path), &account, value, reach)?;
            }
            (Part::Leaf(value), Some(account)) => {
                self.visit_slot(Position { account, slot: packed(&path) }, value, reach)?;
            }
        }
        Ok(())
    }

    fn visit_account(
        &mut self,
        key: B256,
        account: &Account,
        leaf: &[u8],
        reach: Reach,
    ) -> Result<(), Error> {
        if reach == Reach::Inside || self.span.holds(Position { account: key, ..Position::MIN }) {
            self.counts.accounts += 1;
            if let Some(flat) = &mut self.flat {
                let agrees = |slim: &[u8]| Account::decode_slim(slim).as_ref() == Some(account);
                flat.accounts.compare(&key.0, leaf, agrees, self.report)?;
            }
            if let Some(codes) = &mut self.codes
                && account.has_code()
                && let Some(defect) = codes.judge(account.code_hash)?
            {
                (self.report)(
                    Fault::Code { defect, hash: account.code_hash, account: Some(key) },
                    &[],
                );
            }
        }
        if account.has_storage() {
            self.visit(&Item::node(account.storage_root, Some(key), Nibbles::new()), reach)?;
        }
        Ok(())
    }

    fn visit_slot(&mut self, position: Position, value: &[u8], reach: Reach) -> Result<(), Error> {
        if reach == Reach::Inside || self.span.holds(position) {
            self.counts.slots += 1;
            if let Some(flat) = &mut self.flat {
                flat.slots.compare(
                    &position.bytes(),
                    value,
                    |stored| stored == value,
                    self.report,
                )?;
            }
        }
        Ok(())
    }

    #[cold]
    fn pass_hole(&mut self, node: &Item, defect: Defect, is_ours: bool) -> Result<(), Error> {
        let Item { hash, owner, path, .. } = *node;
        if let Some(flat) = &mut self.flat {
            let hole = Span::below(owner, &path);
            self.counts.hidden += flat.pass_hole(hole, owner.is_some(), self.report)?;
        }
        if is_ours {
            (self.report)(Fault::Node { defect, hash, account: owner, path }, &[]);
        }
        Ok(())
    }
}
