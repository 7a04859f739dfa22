//! Decides how a request begins: from a record, a stored walk, a pivot move or the top.

use std::sync::Arc;

use alloy_primitives::B256;
use alloy_trie::EMPTY_ROOT_HASH;
use tracing::{info, warn};

use super::checkpoint::{Bridge, Checkpoint, Walk};
use super::lists::{List, Lists};
use super::visited::Visited;
use super::{Ledger, Sizes};
use crate::block::{Block, Entry};
use crate::config::Config;
use crate::diff::Base;
use crate::error::Error;
use crate::item::Item;
use crate::progress::Meter;
use crate::report::{Counts, Heal, Mode};
use crate::store::{Batch, Keying, NodeStore};

const COUNTED_HOLES_CAP: usize = 65_536;

/// What is known of the store's checkpoint when a request begins.
#[derive(Default)]
pub(crate) enum Opening {
    /// Nothing: load it and check it.
    #[default]
    Load,
    /// The last request left it so.
    Known(Box<Checkpoint>),
    /// It proved wrong, for this reason.
    Distrust(String),
}

impl Opening {
    /// For a job to begin from. Distrust stays here until a job has acted on it.
    pub fn take(&mut self) -> Self {
        match self {
            Self::Distrust(reason) => Self::Distrust(reason.clone()),
            _ => std::mem::take(self),
        }
    }

    /// The checkpoint, with the store purged of all that it does not account for.
    pub(super) fn resolve(
        self,
        store: &dyn NodeStore,
        config: &Config,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Checkpoint, Error> {
        let loaded = match self {
            Self::Known(checkpoint) => return Ok(*checkpoint),
            Self::Distrust(reason) => Err(Error::Untrusted(reason)),
            Self::Load if config.persist => load_and_audit(store, cancelled),
            Self::Load => {
                info!("[HEAL-RESTART] persistence is off, so no stored progress is used");
                Ok(None)
            }
        };
        let checkpoint = match loaded {
            Ok(Some(checkpoint)) => checkpoint,
            Err(Error::Untrusted(reason)) => {
                warn!("[HEAL-RESTART] {reason}; falling back to a full walk");
                reset(store)?
            }
            other => other.and_then(|_| reset(store))?,
        };
        checkpoint.purge_others(store)?;
        Ok(checkpoint)
    }
}

fn load_and_audit(
    store: &dyn NodeStore,
    cancelled: &dyn Fn() -> bool,
) -> Result<Option<Checkpoint>, Error> {
    let checkpoint = Checkpoint::load(store)?;
    let walks = checkpoint.iter().flat_map(|checkpoint| &checkpoint.walk);
    walks.flat_map(Walk::all_lists).try_for_each(|lists| lists.audit(store, cancelled))?;
    Ok(checkpoint)
}

/// Stores an empty checkpoint, so that nothing stale is trusted later either.
fn reset(store: &dyn NodeStore) -> Result<Checkpoint, Error> {
    let (empty, mut batch) = (Checkpoint::default(), Batch::default());
    empty.save(&mut batch);
    store.apply(batch).map(|()| empty)
}

impl Ledger {
    pub fn open(
        store: Arc<dyn NodeStore>,
        config: Config,
        request: Heal,
        opening: Opening,
        counts: Counts,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Self, Error> {
        let saved = opening.resolve(&*store, &config, cancelled)?;
        let root = request.root;
        let mut ledger = Self {
            sizes: Sizes::new(&config),
            visited: Visited::new(config.visited_cap),
            counted_holes: Visited::new(COUNTED_HOLES_CAP),
            top_is_vouched_for: saved.complete.contains(&root)
                || saved.walk.as_ref().is_some_and(|walk| walk.root == root)
                || matches!(request.mode, Mode::Below(_)),
            walk: saved.walk.clone().unwrap_or_default(),
            store,
            config,
            request,
            saved,
            resumed: false,
            counts,
            committed_counts: counts,
            queue: Default::default(),
            window: Default::default(),
            new_tries: Vec::new(),
            level: None,
        };
        ledger.place_staged(cancelled)?;
        let mut batch = Batch::default();
        ledger.walk = ledger.choose_walk(&mut batch);
        ledger.commit(batch)?;
        if !ledger.is_aside() {
            ledger.saved.purge_others(&*ledger.store)?;
        }
        Ok(ledger)
    }

    fn choose_walk(&mut self, batch: &mut Batch) -> Walk {
        let (root, mode) = (self.request.root, self.request.mode);
        let lists = Lists::new(self.saved.unused_generation());
        let stored = self.saved.walk.clone();
        match (mode, stored) {
            (Mode::Verify, _) => from_the_top(root, Item::root(root), lists, batch),
            (Mode::Below(top), _) => from_the_top(root, top, lists, batch),
            (Mode::Rescan, Some(walk)) if walk.open_rescan && walk.target() == root => {
                self.resume(walk)
            }
            (Mode::Rescan, _) => {
                info!("[HEAL-RESTART] rescanning {root}: no stored progress is used");
                self.saved.complete.retain(|complete| *complete != root);
                Walk { open_rescan: true, ..from_the_top(root, Item::root(root), lists, batch) }
            }
            (Mode::Resume, _) if root == EMPTY_ROOT_HASH => Walk { root, lists, ..Walk::default() },
            (Mode::Resume, _) if self.saved.complete.contains(&root) => {
                info!(
                    "[HEAL-RESTART] {root} is recorded as complete, so nothing is read; \
                     use --rescan to look for damage done since"
                );
                Walk { root, lists, relied: true, ..Walk::default() }
            }
            (Mode::Resume, Some(walk)) if walk.target() == root => self.resume(walk),
            (Mode::Resume, Some(walk)) if walk.root == root => {
                self.resume(Walk { bridge: None, ..walk })
            }
            (Mode::Resume, Some(walk)) => {
                info!(
                    "[HEAL-RESTART] moving the pivot from {} to {root}; unfinished work carries over",
                    walk.root
                );
                self.resumed = true;
                with_bridge(walk, root, lists, batch)
            }
            (Mode::Resume, None) => {
                match self.saved.complete.iter().rfind(|old| **old != EMPTY_ROOT_HASH) {
                    Some(&old) => {
                        info!(
                            "[HEAL-RESTART] {old} is recorded as complete, so only what differs in \
                         {root} is read; use --rescan to look for damage done since"
                        );
                        let bridge = Lists::new(lists.generation + 1);
                        with_bridge(
                            Walk { root: old, lists, relied: true, ..Walk::default() },
                            root,
                            bridge,
                            batch,
                        )
                    }
                    None => {
                        info!("[HEAL-RESTART] no stored progress; walking all of {root}");
                        from_the_top(root, Item::root(root), lists, batch)
                    }
                }
            }
        }
    }

    fn resume(&mut self, walk: Walk) -> Walk {
        let (queued, holes) = (walk.active().len(List::Queue), walk.active().len(List::Frontier));
        let caveat = if walk.relied {
            "; it builds on a root recorded as complete, which --rescan does not"
        } else {
            ""
        };
        info!(
            "[HEAL-RESTART] resuming {} at {:.1}%, with {queued} entries to walk and {holes} to fetch{caveat}",
            walk.target(),
            walk.meter.percent(),
        );
        self.resumed = true;
        walk
    }

    /// Finishes a pivot move in a store keyed by path. Until then the store holds neither root.
    pub(super) fn place_staged(&mut self, cancelled: &dyn Fn() -> bool) -> Result<(), Error> {
        while let Some(lists) = &mut self.walk.placing {
            super::stop_if(cancelled)?;
            let mut batch = Batch::default();
            match super::stage::next_to_place(&*self.store, lists)? {
                Some(record) => super::stage::place(&self.store, lists, &record, &mut batch)?,
                None => self.walk.placing = None,
            }
            self.saved.walk = Some(self.walk.clone());
            self.commit_saved(batch)?;
        }
        Ok(())
    }

    pub(super) fn is_hash_keyed(&self) -> bool {
        self.store.keying() == Keying::Hash
    }
}

fn from_the_top(root: B256, top: Item, lists: Lists, batch: &mut Batch) -> Walk {
    let mut walk = Walk { root, lists, ..Walk::default() };
    if top.hash != EMPTY_ROOT_HASH {
        walk.lists.append(batch, List::Queue, 0, Block::of([&top.into()]));
        walk.meter = Meter::starting_at(&top);
    }
    walk
}

fn with_bridge(walk: Walk, target: B256, mut lists: Lists, batch: &mut Batch) -> Walk {
    let top = Entry { item: Item::root(target), base: Some(Base::of(&Item::root(walk.root))) };
    lists.append(batch, List::Queue, 0, Block::of([&top]));
    Walk {
        bridge: Some(Bridge { target, lists, meter: Meter::starting_at(&top.item) }),
        open_rescan: false,
        ..walk
    }
}
