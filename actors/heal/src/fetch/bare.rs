//! Picks the holes that are *bare*, with nothing held below them, and cuts them into ranges.
//!
//! Nothing shows that from above: after a snap sync the upper levels are all missing, and nearly
//! all else is held. So where most children of one node are holes, a small range is fetched as a
//! *probe*. If the store lacked most of a range, the holes that it leaves count as bare. Nothing
//! here is stored, and a wrong guess costs only bytes.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroUsize;

use lru::LruCache;
use reknit_trie::{B256, Item, Kind, PLACE_KEY_LEN, packed};

use crate::range::{Haul, last_key, share};

/// Siblings that must be holes together to be worth a probe.
const MIN_BROOD: usize = 12;
/// Broods that fill one request for nodes.
const BROODS_PER_REQUEST: usize = 64;
const PROBE_BYTES: u64 = 16 << 10;
/// A probe is paid for in fetched nodes, so that those in vain add a tenth to the bytes at most.
const PROBE_COST: usize = 1024;
const FIRST_CREDIT: usize = 2 * PROBE_COST;
const MAX_CREDIT: usize = 64 * PROBE_COST;
/// Leaves between two holes that cost no more than the proof of a second request.
const MAX_GAP_BYTES: f64 = 2048.0;
/// The guess at the size of a storage trie that has not been seen.
const TRIE_BYTES: u64 = 1024;
/// Bare holes that are remembered on their way through the frontier, at about 100 bytes each.
const EXPECTED_CAP: NonZeroUsize = NonZeroUsize::new(1 << 17).unwrap();

/// Holes in path order, each with the size of its whole trie's leaves.
type Holes = BTreeMap<[u8; PLACE_KEY_LEN], (Item, f64)>;

/// How a range was asked for.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Plan {
    pub max_bytes: u64,
    pub is_probe: bool,
    trie_bytes: f64,
}

/// A range on its way to the store.
pub(crate) struct Ranged {
    pub haul: Haul,
    pub is_probe: bool,
}

/// What the store made of a range.
pub(crate) struct Verdict {
    pub nodes: usize,
    /// How many of those it had already.
    pub held: usize,
    /// What they refer to. Any holes among it will be wanted.
    pub fringe: Vec<Item>,
    unreached: Vec<Item>,
    trie_bytes: f64,
    is_probe: bool,
}

impl Verdict {
    pub fn new(unreached: Vec<Item>, trie_bytes: f64, is_probe: bool) -> Self {
        Self { nodes: 0, held: 0, fringe: Vec::new(), unreached, trie_bytes, is_probe }
    }
}

pub(super) struct BareHoles {
    /// Roots of storage tries. Many go in one request.
    tries: Holes,
    /// All others. Taking the lowest first keeps the frontier short.
    parts: Holes,
    /// Siblings that wait for a probe.
    broods: VecDeque<Vec<Item>>,
    /// By hash, the fringe of ranges that the store lacked.
    expected: LruCache<B256, f64>,
    credit: usize,
    probes_out: usize,
}

impl Default for BareHoles {
    fn default() -> Self {
        Self {
            tries: Holes::new(),
            parts: Holes::new(),
            broods: VecDeque::new(),
            expected: LruCache::sparse(EXPECTED_CAP),
            credit: FIRST_CREDIT,
            probes_out: 0,
        }
    }
}

impl BareHoles {
    pub fn is_empty(&self) -> bool {
        self.tries.is_empty() && self.parts.is_empty() && self.broods.is_empty()
    }

    /// Keeps those of `holes` that are bare or may be, and returns the others.
    pub fn sift(&mut self, mut holes: Vec<Item>) -> Vec<Item> {
        holes.retain(|hole| {
            let expected = (hole.kind == Kind::Node).then(|| self.expected.pop(&hole.hash));
            let Some(trie_bytes) = expected.flatten() else { return true };
            self.insert(*hole, trie_bytes);
            false
        });
        let mut singles = Vec::new();
        for siblings in holes.chunk_by(is_elder_sibling) {
            if siblings.len() >= MIN_BROOD {
                self.broods.push_back(siblings.to_vec());
            } else {
                singles.extend(siblings);
            }
        }
        singles
    }

    pub fn earn(&mut self, nodes: usize) {
        self.credit = (self.credit + nodes).min(MAX_CREDIT);
    }

    /// Learns from `verdict`, and returns the holes that should be fetched singly after all.
    pub fn judge(&mut self, verdict: Verdict) -> Vec<Item> {
        let Verdict { nodes, held, fringe, unreached, trie_bytes, is_probe } = verdict;
        self.probes_out -= usize::from(is_probe);
        if held * 2 > nodes {
            return unreached;
        }
        self.earn(nodes - held);
        // A probe that found more than it could carry pays for itself, and for one more.
        if is_probe && (!unreached.is_empty() || fringe.iter().any(|item| !item.path.is_empty())) {
            self.earn(2 * PROBE_COST);
        }
        for item in fringe.into_iter().filter(|item| item.kind == Kind::Node) {
            self.expected.put(item.hash, trie_bytes);
        }
        for hole in unreached {
            self.insert(hole, trie_bytes);
        }
        Vec::new()
    }

    /// The holes for one request of up to `max_bytes`.
    pub fn next_range(&mut self, max_bytes: u64) -> Option<(Vec<Item>, Plan)> {
        let plan = Plan { max_bytes, is_probe: false, trie_bytes: 0.0 };
        if self.credit >= PROBE_COST
            && let Some(brood) = self.broods.pop_front()
        {
            self.credit -= PROBE_COST;
            self.probes_out += 1;
            return Some((brood, Plan { max_bytes: PROBE_BYTES, is_probe: true, ..plan }));
        }
        if !self.tries.is_empty() {
            let count = (max_bytes / TRIE_BYTES) as usize;
            return Some((take_first(&mut self.tries, count), plan));
        }
        let (_, (first, trie_bytes)) = self.parts.pop_first()?;
        let holes = self.take_run(first, trie_bytes, max_bytes);
        Some((holes, Plan { trie_bytes, ..plan }))
    }

    /// Takes back a range that brought nothing.
    pub fn put_back(&mut self, holes: Vec<Item>, plan: Plan) {
        if plan.is_probe {
            self.probes_out -= 1;
            self.earn(PROBE_COST);
            return self.broods.push_front(holes);
        }
        for hole in holes {
            self.insert(hole, plan.trie_bytes);
        }
    }

    /// Gives up some of the broods that no probe is left for.
    pub fn take_unprobed(&mut self) -> Vec<Item> {
        if self.credit >= PROBE_COST || self.probes_out > 0 {
            return Vec::new();
        }
        let count = self.broods.len().min(BROODS_PER_REQUEST);
        self.broods.drain(..count).flatten().collect()
    }

    /// Gives up all holes, since no peer serves ranges.
    pub fn take_all(&mut self) -> Vec<Item> {
        let mut holes: Vec<Item> = self.broods.drain(..).flatten().collect();
        holes.extend(take_first(&mut self.tries, usize::MAX));
        holes.extend(take_first(&mut self.parts, usize::MAX));
        holes
    }

    fn insert(&mut self, hole: Item, trie_bytes: f64) {
        let holes = if hole.hangs_from_account() { &mut self.tries } else { &mut self.parts };
        holes.insert(hole.place_key(), (hole, trie_bytes));
    }

    /// `first` and the holes that adjoin it, until they should fill half of a reply.
    fn take_run(&mut self, first: Item, trie_bytes: f64, max_bytes: u64) -> Vec<Item> {
        let bytes = |from, to| share(from, to) * trie_bytes;
        let start = packed(&first.path);
        let mut end = last_key(&first.path);
        let mut run = vec![first];
        while bytes(start, end) < max_bytes as f64 / 2.0
            && let Some(entry) = self.parts.first_entry()
        {
            let (next, _) = *entry.get();
            let next_start = packed(&next.path);
            let follows = next.owner == first.owner && next_start > end;
            if !follows || bytes(end, next_start) > MAX_GAP_BYTES {
                break;
            }
            entry.remove();
            end = last_key(&next.path);
            run.push(next);
        }
        run
    }
}

fn take_first(holes: &mut Holes, count: usize) -> Vec<Item> {
    let all = std::iter::from_fn(|| holes.pop_first());
    all.take(count).map(|(_, (hole, _))| hole).collect()
}

fn is_elder_sibling(elder: &Item, younger: &Item) -> bool {
    let depth = elder.path.len();
    elder.owner == younger.owner
        && elder.path < younger.path
        && younger.path.len() == depth
        && elder.path.common_prefix_length(&younger.path) + 1 == depth
}
