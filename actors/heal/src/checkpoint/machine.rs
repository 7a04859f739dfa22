//! Every change to the checkpoint: how a request begins, what each event does, and how it ends.

use reknit_trie::{B256, EMPTY_ROOT_HASH, Item, Kind};

use super::stored::{Basis, CURRENT_KEY, Phase, Sharing, Stored, Walk};
use crate::diff::Base;
use crate::error::Error;
use crate::estimate::Estimate;
use crate::lists::{Block, Entry, List, Lists};
use crate::report::{Mode, Outcome};
use crate::store::{Batch, Keying, Table};

/// The checkpoint is rewritten by every commit. A root that drops out only costs a diff again.
const COMPLETE_ROOTS_KEPT: usize = 64;

/// The request that is running.
#[derive(Debug, Clone, PartialEq)]
struct Request {
    root: B256,
    mode: Mode,
    /// Its walk, while that is not the stored one. A crash forgets it.
    side_walk: Option<Walk>,
    /// Whether anything recorded says that the top item is held, so that its absence is a fault.
    expects_top: bool,
    /// The stored walk's basis before this request met a hole that it is going to fill.
    suspended: Option<Basis>,
}

/// How a request began.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// There is nothing to read.
    Recorded,
    Resumed,
    /// The unfinished walk of this root carries over.
    MovedFrom(B256),
    /// Only what differs from this complete root is read.
    DiffedFrom(B256),
    FromTheTop,
}

/// All that can change the checkpoint between a request's beginning and its end, or outside one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    /// The walk found an item of its root absent, or with the wrong hash.
    HoleFound {
        item: Item,
        is_corrupt: bool,
    },
    /// A diff could not read this node of the old root.
    BaseUnreadable(Item),
    /// A hole was dropped, because the root no longer has it at that place.
    StaleHoleDropped(Item),
    /// This many values were fetched and written.
    Healed(u64),
    /// This many skipped references were looked at again.
    Rechecked(u64),
    /// The lists have changed, and the next phase may be due.
    Progressed,
    /// Someone else met a missing or corrupt value.
    FaultReported,
    /// In a store keyed by path, the host has written another root.
    Overwritten,
    /// A whole state was written.
    #[cfg_attr(not(feature = "state"), allow(dead_code))]
    Imported(B256),
    /// Nothing is left of this root but what it shares with others.
    #[cfg_attr(not(feature = "state"), allow(dead_code))]
    Pruned(B256),
    Abandoned,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Checkpoint {
    keying: Keying,
    stored: Stored,
    request: Option<Request>,
}

impl Checkpoint {
    pub fn new(keying: Keying, stored: Stored) -> Self {
        Self { keying, stored, request: None }
    }

    /// Begins a request. The stored walk must not be [`Phase::Switching`].
    ///
    /// Another root's walk is replaced only by one that has found its top node, so neither a
    /// mistyped root nor one that needs no work costs any progress.
    pub fn begin(&mut self, root: B256, mode: Mode, batch: &mut Batch) -> Start {
        let is_recorded = self.stored.complete.contains(&root);
        let stored = self.stored.walk.as_ref();
        let was_entered = stored.is_some_and(|walk| walk.root == root && walk.has_begun());
        let expects_top = is_recorded || was_entered || matches!(mode, Mode::Below(_));
        let mut request = Request { root, mode, side_walk: None, expects_top, suspended: None };
        let mut fresh = Walk::new(root, self.unused_generation());
        let has_no_nodes = root == EMPTY_ROOT_HASH && !matches!(mode, Mode::Below(_));

        let start = if has_no_nodes {
            request.side_walk = Some(fresh);
            Start::Recorded
        } else if mode == Mode::Resume && is_recorded {
            fresh.basis = Basis::Recorded;
            request.side_walk = Some(fresh);
            Start::Recorded
        } else if let Some(start) = self.carry_on(root, mode, batch) {
            start
        } else {
            let top = if let Mode::Below(top) = mode { top } else { Item::root(root) };
            fresh.enter_at(top, batch);
            if mode == Mode::Rescan {
                fresh.basis = Basis::Rescanned;
                self.stored.complete.retain(|complete| *complete != root);
            }
            let would_displace =
                self.stored.walk.as_ref().is_some_and(|walk| walk.target() != root);
            if would_displace || !mode.is_whole_heal() {
                request.side_walk = Some(fresh);
            } else {
                self.stored.walk = Some(fresh);
            }
            Start::FromTheTop
        };
        self.request = Some(request);
        start
    }

    /// Points the stored walk, or a complete root, at `root`, if the request may build on one.
    fn carry_on(&mut self, root: B256, mode: Mode, batch: &mut Batch) -> Option<Start> {
        let generation = self.unused_generation();
        let trusted = self.stored.walk.as_mut().filter(|walk| walk.basis != Basis::Doubted);
        match (mode, trusted) {
            (Mode::Verify | Mode::Below(_), _) => None,
            (Mode::Rescan, walk) => {
                let is_same = |walk: &Walk| walk.basis == Basis::Rescanned && walk.root == root;
                walk.is_some_and(|walk| is_same(walk)).then_some(Start::Resumed)
            }
            (Mode::Resume, Some(walk)) if walk.root == root => {
                walk.phase = Phase::Walking;
                Some(Start::Resumed)
            }
            (Mode::Resume, Some(walk)) if walk.target() == root => {
                // The first layout's diffs are read as ones that have yet to begin.
                if walk.active().is_unused() {
                    walk.diff_to(root, generation, batch);
                }
                Some(Start::Resumed)
            }
            (Mode::Resume, Some(walk)) if walk.has_begun() && walk.basis != Basis::Patched => {
                walk.diff_to(root, generation, batch);
                Some(Start::MovedFrom(walk.root))
            }
            (Mode::Resume, _) => {
                let old = *self.stored.complete.iter().rfind(|old| **old != EMPTY_ROOT_HASH)?;
                let mut walk = Walk { basis: Basis::Recorded, ..Walk::new(old, generation) };
                walk.diff_to(root, generation + 1, batch);
                self.stored.walk = Some(walk);
                Some(Start::DiffedFrom(old))
            }
        }
    }

    /// Fails if the event shows that what is stored can't be trusted at all.
    pub fn apply(&mut self, event: Event, batch: &mut Batch) -> Result<(), Error> {
        match event {
            Event::HoleFound { item, is_corrupt } => return self.hole_found(item, is_corrupt),
            Event::BaseUnreadable(item) => {
                // With work left, it is most likely one of the holes.
                if self.walk().lists.is_drained() && self.walk().sharing == Sharing::Covered {
                    let reason = format!("{item} was found sound, but is now missing or corrupt");
                    return Err(Error::Untrusted(reason));
                }
            }
            Event::StaleHoleDropped(item) => {
                if item.owner.is_some() && self.is_found_by_hash(&item) {
                    self.walk_mut().sharing = Sharing::Orphaned;
                }
            }
            Event::Healed(count) => self.healed(count),
            Event::Rechecked(count) => {
                if let Sharing::Rechecking(left) = &mut self.walk_mut().sharing {
                    *left = left.saturating_sub(count);
                }
            }
            Event::Progressed => self.progressed(),
            Event::FaultReported => {
                self.doubt_stored();
                if let Some(request) = &mut self.request {
                    request.suspended = None;
                    self.walk_mut().basis = Basis::Doubted;
                }
            }
            Event::Overwritten => self.stored = Stored::default(),
            Event::Imported(root) => {
                self.record_complete(root);
                set_current(root, batch);
            }
            Event::Pruned(root) => self.stored.complete.retain(|complete| *complete != root),
            Event::Abandoned => self.stored.walk = None,
        }
        Ok(())
    }

    fn hole_found(&mut self, item: Item, is_corrupt: bool) -> Result<(), Error> {
        let walk = self.walk();
        let is_unknown_top = self
            .request
            .as_ref()
            .is_some_and(|request| item == Item::root(request.root) && !request.expects_top);
        // What a new root adds is expected to be absent, or to find its place taken.
        let may_be_new = walk.basis == Basis::Recorded || walk.phase != Phase::Walking;
        let is_rot = is_corrupt && self.is_found_by_hash(&item);
        if is_unknown_top || (may_be_new && !is_rot) {
            return Ok(());
        }
        if walk.basis == Basis::Recorded {
            let reason = format!("{item} is corrupt, so no root is taken as complete");
            return Err(Error::Untrusted(reason));
        }
        // Roots share nodes, so this is a fault of any of them.
        self.stored.complete.clear();
        let Some(request) = self.request.as_mut().filter(|request| request.side_walk.is_some())
        else {
            return Ok(());
        };
        let basis = self.stored.walk.as_ref().map(|walk| walk.basis);
        let is_own_knowledge = !matches!(basis, Some(Basis::Recorded | Basis::Doubted));
        if matches!(request.mode, Mode::Below(_)) && is_own_knowledge {
            request.suspended = basis;
        }
        self.doubt_stored();
        Ok(())
    }

    fn healed(&mut self, count: u64) {
        let walk = self.walk_mut();
        walk.healed += count;
        let root = walk.root;
        let is_staged = matches!(walk.phase, Phase::Diffing { .. });
        if self.keying == Keying::Path && count > 0 && !is_staged {
            // These writes may land on nodes of any other root.
            self.stored.complete.clear();
            self.stored.walk.take_if(|stored| stored.root != root);
        }
    }

    fn progressed(&mut self) {
        if let Some(request) = &mut self.request
            && request.mode.is_whole_heal()
            && request.side_walk.as_ref().is_some_and(|walk| walk.estimate.done() > 0)
        {
            self.stored.walk = request.side_walk.take();
        }
        let walk = self.walk_mut();
        match &walk.phase {
            Phase::Diffing { target, lists, .. } if lists.is_drained() => {
                walk.root = *target;
                walk.moved_after = Some(walk.lists.last_sequence());
                walk.phase = Phase::Switching { lists: lists.clone() };
                if self.keying == Keying::Path {
                    self.stored.complete.clear();
                }
            }
            Phase::Switching { lists } if lists.is_empty() => walk.phase = Phase::Walking,
            Phase::Diffing { .. } | Phase::Switching { .. } => {}
            Phase::Walking => match walk.sharing {
                Sharing::Orphaned if walk.lists.is_drained() => {
                    walk.sharing = Sharing::Rechecking(walk.lists.len(List::Skipped));
                }
                Sharing::Rechecking(0) => walk.sharing = Sharing::Covered,
                _ => {}
            },
        }
    }

    /// Ends the request as `unfinished`, unless nothing is left to do. None means that its walk
    /// is over but proves nothing, so that it has to begin again.
    pub fn end(&mut self, unfinished: Outcome, batch: &mut Batch) -> Option<Outcome> {
        let is_finished = self.walk().is_finished();
        let is_doubted = self.walk().basis == Basis::Doubted;
        let request = self.request.take().expect("a request has begun");
        if !is_finished {
            self.end_unfinished(request, unfinished);
            return Some(unfinished);
        }
        if let Mode::Below(_) = request.mode {
            self.lift_suspension(request.suspended);
            return Some(Outcome::PartComplete);
        }
        if is_doubted {
            return None;
        }
        self.record_complete(request.root);
        // Checking a root does not make it the current one.
        if request.mode.is_whole_heal() {
            set_current(request.root, batch);
        }
        Some(Outcome::Complete)
    }

    fn end_unfinished(&mut self, request: Request, outcome: Outcome) {
        match (outcome, request.side_walk, &mut self.stored.walk) {
            // A finished check with its frontier is the best checkpoint there is. The walk that
            // it replaces is doubted by now.
            (Outcome::Incomplete, Some(check), stored)
                if request.expects_top || check.has_begun() =>
            {
                *stored = Some(check);
            }
            // The rescan has seen all of the state, so the next one is a new question.
            (Outcome::RootUnavailable, None, Some(walk)) if walk.basis == Basis::Rescanned => {
                walk.basis = Basis::Walked;
            }
            _ => {}
        }
    }

    fn lift_suspension(&mut self, basis: Option<Basis>) {
        let (Some(basis), Some(walk)) = (basis, &mut self.stored.walk) else { return };
        walk.basis = basis;
        if self.keying == Keying::Path {
            walk.basis = Basis::Patched;
            walk.phase = Phase::Walking;
        }
    }

    fn record_complete(&mut self, root: B256) {
        // It is whole in any store, and overwrites nothing.
        if root == EMPTY_ROOT_HASH {
            return;
        }
        let holds_others = self.keying == Keying::Hash;
        let is_obsolete = |walk: &mut Walk| {
            let is_overwritten = !holds_others && walk.root != root;
            walk.target() == root || is_overwritten
        };
        self.stored.walk.take_if(is_obsolete);
        let complete = &mut self.stored.complete;
        complete.retain(|other| *other != root && holds_others);
        complete.push(root);
        complete.drain(..complete.len().saturating_sub(COMPLETE_ROOTS_KEPT));
    }

    fn doubt_stored(&mut self) {
        self.stored.complete.clear();
        if let Some(walk) = &mut self.stored.walk {
            walk.basis = Basis::Doubted;
        }
    }

    /// The running request's walk; between requests, the stored one.
    pub fn walk(&self) -> &Walk {
        let side_walk = self.request.as_ref().and_then(|request| request.side_walk.as_ref());
        side_walk.or(self.stored.walk.as_ref()).expect("there is a walk to work on")
    }

    pub fn walk_mut(&mut self) -> &mut Walk {
        let side_walk = self.request.as_mut().and_then(|request| request.side_walk.as_mut());
        side_walk.or(self.stored.walk.as_mut()).expect("there is a walk to work on")
    }

    pub fn stored(&self) -> &Stored {
        &self.stored
    }

    /// Whether the store has one copy of `item` for all of its places.
    pub fn is_found_by_hash(&self, item: &Item) -> bool {
        self.keying == Keying::Hash || item.kind == Kind::Code
    }

    /// The generations whose records are in use.
    pub fn generations(&self) -> impl Iterator<Item = u64> {
        let side_walk = self.request.iter().flat_map(|request| &request.side_walk);
        let walks = self.stored.walk.iter().chain(side_walk);
        walks.flat_map(Walk::all_lists).map(Lists::generation)
    }

    fn unused_generation(&self) -> u64 {
        self.generations().max().map_or(0, |newest| newest + 1)
    }
}

fn set_current(root: B256, batch: &mut Batch) {
    batch.records.push((Table::Meta, CURRENT_KEY.into(), Some(root.to_vec())));
}

impl Walk {
    fn new(root: B256, generation: u64) -> Self {
        Self {
            root,
            basis: Basis::Walked,
            phase: Phase::Walking,
            lists: Lists::new(generation),
            sharing: Sharing::Covered,
            moved_after: None,
            healed: 0,
            estimate: Estimate::default(),
        }
    }

    fn enter_at(&mut self, top: Item, batch: &mut Batch) {
        if top.hash != EMPTY_ROOT_HASH {
            self.lists.append(batch, List::Queue, 0, Block::of([&top.into()]));
            self.estimate = Estimate::starting_at(&top);
        }
    }

    fn diff_to(&mut self, target: B256, generation: u64, batch: &mut Batch) {
        let top = Entry { item: Item::root(target), base: Some(Base::of(&Item::root(self.root))) };
        let mut lists = Lists::new(generation);
        lists.append(batch, List::Queue, 0, Block::of([&top]));
        let estimate = Box::new(Estimate::starting_at(&top.item));
        self.phase = Phase::Diffing { target, lists, estimate };
        if self.basis == Basis::Rescanned {
            self.basis = Basis::Walked;
        }
    }

    pub fn is_finished(&self) -> bool {
        self.phase == Phase::Walking && self.sharing == Sharing::Covered && self.lists.is_drained()
    }

    /// The tallies and the estimate of the phase, for whoever writes its records.
    pub fn active_mut(&mut self) -> (&mut Lists, &mut Estimate) {
        match &mut self.phase {
            Phase::Diffing { lists, estimate, .. } => (lists, estimate),
            Phase::Walking | Phase::Switching { .. } => (&mut self.lists, &mut self.estimate),
        }
    }

    /// The tallies of what a switch has still to hand over.
    pub fn handover_mut(&mut self) -> Option<&mut Lists> {
        match &mut self.phase {
            Phase::Switching { lists } => Some(lists),
            Phase::Walking | Phase::Diffing { .. } => None,
        }
    }

    pub fn update_percent(&mut self) {
        let (done, left) = self.work();
        self.estimate.update_percent(done, left);
    }
}
