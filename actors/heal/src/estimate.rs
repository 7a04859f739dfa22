//! Estimates how much of a walk is left.
//!
//! Keys are uniform, so nodes at one depth have subtrees of about one size. That size follows
//! from the fan-out seen at each depth, by the walk itself or by a few random descents.

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use reknit_trie::{Item, Kind};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::store::{Held, NodeStore};

/// Account-trie depths, then storage-trie depths, then code.
const CLASSES: usize = 32;
const STORAGE_ROOT: usize = 15;
const CODE: usize = 31;
/// Nodes of a class that the walk must see before its own count outranks the descents'.
const ENOUGH_SEEN: u64 = 256;
/// A queue this long is worth a few thousand reads to estimate the time left.
const SCOUT_ABOVE: u64 = 20_000;
const DESCENTS: usize = 1024;

#[inline]
fn class(item: &Item) -> usize {
    match (item.kind, item.owner) {
        (Kind::Code, _) => CODE,
        (Kind::Node, None) => item.path.len().min(STORAGE_ROOT - 1),
        (Kind::Node, Some(_)) => (STORAGE_ROOT + item.path.len()).min(CODE - 1),
    }
}

/// Counts by class of items.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shape {
    found: [u64; CLASSES],
    done: [u64; CLASSES],
    accounts: [u64; CLASSES],
}

impl Shape {
    #[inline]
    pub fn found(&mut self, item: &Item) {
        self.found[class(item)] += 1;
    }

    #[inline]
    pub fn done(&mut self, item: &Item, is_account: bool) {
        self.done[class(item)] += 1;
        self.accounts[class(item)] += u64::from(is_account);
    }

    pub fn merge(&mut self, other: &Self) {
        for class in 0..CLASSES {
            self.found[class] += other.found[class];
            self.done[class] += other.done[class];
            self.accounts[class] += other.accounts[class];
        }
    }

    /// The shape that random descents, one from each of `items`, suggest, each step weighted by the choices
    /// above it.
    fn scout(store: &dyn NodeStore, mut items: Vec<Item>) -> Result<Self, Error> {
        let mut rng = rand_chacha::ChaCha8Rng::from_seed(items[0].hash.0);
        let mut shape = Self::default();
        let mut weights = vec![1u64; items.len()];
        while !items.is_empty() {
            let mut next_items = Vec::new();
            let mut next_weights = Vec::new();
            store.check_each(&items, |index, held| {
                let (item, weight) = (&items[index], weights[index]);
                let Held::Sound(value) = held else { return Ok(()) };
                let mut children = Vec::new();
                let account =
                    reknit_trie::for_each_child(item, value, |child| children.push(child))
                        .map_err(Error::malformed(item))?;
                shape.done[class(item)] += weight;
                shape.accounts[class(item)] += account.map_or(0, |_| weight);
                // Most code is shared, and the walk reads each only once.
                children.retain(|child| child.kind == Kind::Node);
                children.iter().for_each(|child| shape.found[class(child)] += weight);
                if let Some(child) = children.choose(&mut rng) {
                    next_items.push(*child);
                    next_weights.push((weight * children.len() as u64).min(1 << 40));
                }
                Ok(())
            })?;
            items = next_items;
            weights = next_weights;
        }
        Ok(shape)
    }

    fn per_account(&self, class: usize, at_least: u64) -> Option<f64> {
        let accounts: u64 = self.accounts.iter().sum();
        (accounts >= at_least).then(|| self.found[class] as f64 / accounts as f64)
    }
}

/// The progress of one walk. It is stored with the checkpoint.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Estimate {
    walked: Shape,
    /// From the state's root.
    scouted: Option<Shape>,
    /// From storage roots. Few descents from the top meet one, and their sizes vary most.
    scouted_storage: Option<Shape>,
    pending: [u64; CLASSES],
    percent: f64,
}

impl Estimate {
    pub fn starting_at(top: &Item) -> Self {
        let mut shape = Shape::default();
        shape.found(top);
        let mut estimate = Self::default();
        estimate.add(&shape);
        estimate
    }

    pub fn add(&mut self, step: &Shape) {
        self.walked.merge(step);
        for class in 0..CLASSES {
            self.pending[class] =
                (self.pending[class] + step.found[class]).saturating_sub(step.done[class]);
        }
    }

    pub fn update_percent(&mut self, done: u64, left: f64) {
        let done = done as f64;
        self.percent = self.percent.max(100.0 * done / (done + left).max(1.0)).min(99.9);
    }

    /// Samples the state once the walk is long, and its storage once `new_tries` are many.
    pub fn scout(
        &mut self,
        store: &dyn NodeStore,
        root: Item,
        new_tries: &mut Vec<Item>,
    ) -> Result<(), Error> {
        if self.pending.iter().sum::<u64>() < SCOUT_ABOVE {
            return Ok(());
        }
        if self.scouted.is_none() {
            self.scouted = Some(Shape::scout(store, vec![root; DESCENTS])?);
        }
        if self.scouted_storage.is_none() && new_tries.len() >= DESCENTS {
            self.scouted_storage = Some(Shape::scout(store, std::mem::take(new_tries))?);
        }
        Ok(())
    }

    /// Whether [`Self::scout`] could use more storage roots than `count`.
    pub fn wants_tries(&self, count: usize) -> bool {
        self.scouted_storage.is_none() && count < 4 * DESCENTS
    }

    /// Forgets a pending item that a pivot move has made needless.
    pub fn discard(&mut self, item: &Item) {
        let pending = &mut self.pending[class(item)];
        *pending = pending.saturating_sub(1);
    }

    pub fn percent(&self) -> f64 {
        self.percent
    }

    pub fn done(&self) -> u64 {
        self.walked.done.iter().sum()
    }

    /// The expected number of items in the subtrees of all that is pending.
    pub fn left(&self) -> f64 {
        let mut size = [1.0; CLASSES];
        self.size_subtrees(&mut size, STORAGE_ROOT..CODE, 0.0);
        let per_account = |class| {
            let scouted = || self.scouted.as_ref()?.per_account(class, 1);
            // The guess errs high: the percentage can't fall later.
            self.walked.per_account(class, ENOUGH_SEEN).or_else(scouted).unwrap_or(0.1)
        };
        let below_account = per_account(STORAGE_ROOT) * size[STORAGE_ROOT] + per_account(CODE);
        self.size_subtrees(&mut size, 0..STORAGE_ROOT, below_account);
        self.pending.iter().zip(size).map(|(pending, size)| *pending as f64 * size).sum()
    }

    fn size_subtrees(
        &self,
        size: &mut [f64; CLASSES],
        trie: std::ops::Range<usize>,
        below_account: f64,
    ) {
        let mut rates = [(0.0, 0.0); CLASSES];
        // With nothing seen, guess that a level thins out, unless the one above was full.
        let mut guess = 8.0;
        for (class, rate) in rates.iter_mut().enumerate().take(trie.end - 1).skip(trie.start) {
            let scouted = self
                .scouted_storage
                .iter()
                .chain(&self.scouted)
                .find(|shape| shape.done[class] > 0);
            let shape =
                scouted.filter(|_| self.walked.done[class] < ENOUGH_SEEN).unwrap_or(&self.walked);
            *rate = match shape.done[class] as f64 {
                0.0 => (guess, f64::max(0.0, 1.0 - guess / 2.0)),
                done => (shape.found[class + 1] as f64 / done, shape.accounts[class] as f64 / done),
            };
            guess = if rate.0 > 15.5 { 8.0 } else { rate.0 / 8.0 };
        }
        for class in (trie.start..trie.end - 1).rev() {
            let (fan_out, accounts) = rates[class];
            size[class] = 1.0 + fan_out * size[class + 1] + accounts * below_account;
        }
    }
}
