//! The one record that says what is complete and where the walk stands.

use alloy_primitives::B256;
use serde::{Deserialize, Serialize};

use super::lists::{Lists, purge, seal, unseal};
use super::stage;
use crate::error::Error;
use crate::progress::Meter;
use crate::store::{Batch, Keying, NodeStore, Table};

const CHECKPOINT_KEY: &[u8] = b"checkpoint";
const CURRENT_KEY: &[u8] = b"current";
/// The checkpoint is rewritten by every commit. A root that drops out only costs a diff again.
const COMPLETE_ROOTS_KEPT: usize = 64;

/// An unfinished walk.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Walk {
    /// The root whose holes all lie at or below entries of `lists`.
    pub root: B256,
    pub lists: Lists,
    /// A pivot move that has not taken effect yet.
    pub bridge: Option<Bridge>,
    /// The lists of a bridge that has, until its staged nodes are in their places.
    pub placing: Option<Lists>,
    /// Whether it began from a root recorded as complete.
    pub relied: bool,
    /// Whether it is a rescan that was interrupted, which the same request may resume.
    pub open_rescan: bool,
    /// Whether a fault was seen that it may have passed already. It then proves nothing.
    pub doubted: bool,
    pub healed: u64,
    pub meter: Meter,
}

/// The fetching of those nodes of `target` that differ from the walk's root. It proves nothing,
/// so it can be dropped at any time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bridge {
    pub target: B256,
    pub lists: Lists,
    pub meter: Meter,
}

impl Walk {
    pub fn target(&self) -> B256 {
        self.bridge.as_ref().map_or(self.root, |bridge| bridge.target)
    }

    /// The lists being worked on.
    pub fn active(&self) -> &Lists {
        self.bridge.as_ref().map_or(&self.lists, |bridge| &bridge.lists)
    }

    pub fn active_mut(&mut self) -> &mut Lists {
        self.bridge.as_mut().map_or(&mut self.lists, |bridge| &mut bridge.lists)
    }

    /// Items done, and an estimate of those left.
    pub fn work(&self) -> (u64, f64) {
        let meters = self.bridge.iter().map(|bridge| &bridge.meter).chain([&self.meter]);
        meters.fold((0, 0.0), |(done, left), meter| (done + meter.done(), left + meter.left()))
    }

    pub fn all_lists(&self) -> impl Iterator<Item = &Lists> {
        let bridge = self.bridge.as_ref().map(|bridge| &bridge.lists);
        [Some(&self.lists), bridge, self.placing.as_ref()].into_iter().flatten()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Roots known to be whole, the latest last.
    pub complete: Vec<B256>,
    pub walk: Option<Walk>,
}

impl Checkpoint {
    /// The stored checkpoint, or none if there is none.
    pub fn load(store: &dyn NodeStore) -> Result<Option<Self>, Error> {
        let Some(mut value) = store.record(Table::Meta, CHECKPOINT_KEY)? else { return Ok(None) };
        unseal(CHECKPOINT_KEY, &mut value)
            .and_then(|_| serde_json::from_slice(&value).ok())
            .map(Some)
            .ok_or_else(|| Error::Untrusted("the checkpoint is damaged".into()))
    }

    /// As [`Self::load`], but a lost or damaged checkpoint counts as empty.
    fn load_or_empty(store: &dyn NodeStore) -> Result<Self, Error> {
        match Self::load(store) {
            Err(Error::Untrusted(_)) => Ok(Self::default()),
            loaded => Ok(loaded?.unwrap_or_default()),
        }
    }

    pub fn save(&self, batch: &mut Batch) {
        let mut value = serde_json::to_vec(self).expect("a checkpoint is plain data");
        seal(CHECKPOINT_KEY, &mut value);
        batch.records.push((Table::Meta, CHECKPOINT_KEY.into(), Some(value)));
    }

    /// Records `root` as whole and as the store's current root.
    pub fn mark_complete(&mut self, root: B256, keying: Keying, batch: &mut Batch) {
        self.complete.retain(|other| *other != root && keying == Keying::Hash);
        self.complete.push(root);
        self.complete.drain(..self.complete.len().saturating_sub(COMPLETE_ROOTS_KEPT));
        batch.records.push((Table::Meta, CURRENT_KEY.into(), Some(root.to_vec())));
    }

    /// Withdraws every record of completeness, and any walk built on one: roots share nodes.
    pub fn withdraw(&mut self) {
        self.complete.clear();
        self.walk.take_if(|walk| walk.relied);
    }

    /// As [`Self::withdraw`], for a fault that the stored walk knows nothing of.
    pub fn doubt(&mut self) {
        self.withdraw();
        self.walk.iter_mut().for_each(|walk| walk.doubted = true);
    }

    /// A generation number that no list of this checkpoint has.
    pub fn unused_generation(&self) -> u64 {
        self.generations().max().map_or(0, |newest| newest + 1)
    }

    /// Deletes every record that this checkpoint does not account for.
    pub fn purge_others(&self, store: &dyn NodeStore) -> Result<(), Error> {
        let keep = |key: &[u8]| {
            let generation = u64::from_be_bytes(*key.first_chunk()?);
            let live = self.generations().any(|live| live == generation);
            live.then(|| (generation + 1).to_be_bytes().to_vec())
        };
        purge(store, Table::Queue, Vec::new(), keep)?;
        purge(store, Table::Frontier, Vec::new(), keep)?;
        match &self.walk {
            Some(walk) if walk.bridge.is_some() || walk.placing.is_some() => Ok(()),
            _ => stage::clear(store),
        }
    }

    fn generations(&self) -> impl Iterator<Item = u64> {
        self.walk.iter().flat_map(Walk::all_lists).map(|lists| lists.generation)
    }
}

/// The root that was last imported, generated or healed; failing that, the one being healed.
pub fn current_root(store: &dyn NodeStore) -> Result<Option<B256>, Error> {
    match store.record(Table::Meta, CURRENT_KEY)? {
        Some(root) => Ok(B256::try_from(root.as_slice()).ok()),
        None => {
            let saved = Checkpoint::load_or_empty(store)?;
            Ok(saved.walk.map(|walk| walk.target()).or(saved.complete.last().copied()))
        }
    }
}

/// The root of a heal that is stored unfinished, if there is one.
///
/// A root whose top node was never found does not count: it may have been mistyped.
pub fn unfinished_root(store: &dyn NodeStore) -> Result<Option<B256>, Error> {
    Ok(Checkpoint::load_or_empty(store)?.walk.and_then(|walk| match walk.bridge {
        Some(bridge) if bridge.meter.done() > 0 => Some(bridge.target),
        _ => (walk.meter.done() > 0).then_some(walk.root),
    }))
}

/// Applies `change` to the stored checkpoint, outside any run.
pub fn amend(
    store: &dyn NodeStore,
    change: impl FnOnce(&mut Checkpoint, &mut Batch),
) -> Result<(), Error> {
    let mut checkpoint = Checkpoint::load_or_empty(store)?;
    let mut batch = Batch::default();
    change(&mut checkpoint, &mut batch);
    checkpoint.save(&mut batch);
    store.apply(batch)?;
    checkpoint.purge_others(store)
}
