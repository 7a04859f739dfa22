//! Finds the holes that are *bare*, with nothing stored below them, and groups them into ranges.
//!
//! A hole's parent does not show whether it is bare. After a snap sync, for example, the upper
//! levels are missing but nearly all below them is stored. So where most children of one node are
//! holes, a small range is fetched as a *probe*. If the store lacked most of a range's nodes, the
//! holes that the range leaves count as bare. These guesses are not stored, and a wrong one costs
//! only traffic. A walk that has fetched most of what it has seen resumes with the guess that all its
//! holes are bare.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroUsize;

use lru::LruCache;
use reknit_trie::{B256, Item, Kind, PLACE_KEY_LEN, packed};

use crate::range::{RangeResult, last_key, share};

/// Children of one node that must be holes before a probe is worth its cost.
const MIN_SIBLINGS: usize = 12;
/// Sibling groups that are handed back at once. They fill one request for single nodes.
const GROUPS_PER_REQUEST: usize = 64;
const PROBE_BYTES: u64 = 16 << 10;
/// Nodes to fetch singly before another probe is allowed.
/// Limits the traffic wasted on failed probes to about 10%.
const PROBE_COST: usize = 1024;
const FIRST_CREDIT: usize = 2 * PROBE_COST;
const MAX_CREDIT: usize = 64 * PROBE_COST;
/// Bytes of unwanted leaves that one request may span between two holes.
/// A second request would spend as much on its proof.
const MAX_GAP_BYTES: f64 = 2048.0;
/// Bytes of leaves assumed for a storage trie that has not been seen yet.
const TRIE_BYTES: u64 = 1024;
/// Bare holes to remember while they pass through the frontier. Each takes about 100 bytes.
const EXPECTED_CAP: NonZeroUsize = NonZeroUsize::new(1 << 17).unwrap();

/// Bare holes in path order.
type Holes = BTreeMap<[u8; PLACE_KEY_LEN], BareHole>;

struct BareHole {
    item: Item,
    /// The estimated size of all leaves of its trie.
    trie_bytes: f64,
}

/// The size and the purpose of a range request.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RangeParams {
    pub max_bytes: u64,
    pub is_probe: bool,
    trie_bytes: f64,
}

/// A range that was fetched and verified, and is not stored yet.
pub(crate) struct FetchedRange {
    pub result: RangeResult,
    pub is_probe: bool,
}

/// How much of a range the store lacked. This decides whether the holes next to it are bare.
pub(crate) struct Verdict {
    /// The nodes in the range.
    pub nodes: usize,
    /// How many of them the store held already.
    pub held: usize,
    /// The items outside the range that its nodes refer to. The missing ones become holes.
    pub unresolved_refs: Vec<Item>,
    unreached: Vec<Item>,
    trie_bytes: f64,
    is_probe: bool,
}

impl Verdict {
    pub fn new(unreached: Vec<Item>, trie_bytes: f64, is_probe: bool) -> Self {
        Self { nodes: 0, held: 0, unresolved_refs: Vec::new(), unreached, trie_bytes, is_probe }
    }
}

pub(super) struct BareHoles {
    /// Roots of storage tries. Many go in one request.
    tries: Holes,
    /// All other bare holes. Taking the lowest path first keeps the frontier short.
    parts: Holes,
    /// Groups of sibling holes that wait for a probe.
    sibling_groups: VecDeque<Vec<Item>>,
    /// The unresolved references of ranges that the store lacked, each with the size of its trie.
    /// One that comes back as a hole is taken to be bare.
    expected: LruCache<B256, f64>,
    /// The budget for probes, in fetched nodes. See [`PROBE_COST`].
    credit: usize,
    probes_in_flight: usize,
    /// Whether every hole counts as bare. The first range that the store mostly held ends that.
    presumes_bare: bool,
}

impl Default for BareHoles {
    fn default() -> Self {
        Self {
            tries: Holes::new(),
            parts: Holes::new(),
            sibling_groups: VecDeque::new(),
            expected: LruCache::sparse(EXPECTED_CAP),
            credit: FIRST_CREDIT,
            probes_in_flight: 0,
            presumes_bare: false,
        }
    }
}

impl BareHoles {
    pub fn is_empty(&self) -> bool {
        self.tries.is_empty() && self.parts.is_empty() && self.sibling_groups.is_empty()
    }

    /// Takes up a walk that has fetched `healed` of the `done` items that it is done with.
    ///
    /// Probes alone would not do for the many holes that its ranges have left: they use up the
    /// budget, and the rest of the state then comes node by node.
    pub fn resume(&mut self, healed: u64, done: u64) {
        self.presumes_bare = healed >= PROBE_COST as u64 && healed > done / 2;
    }

    /// Keeps those of `holes` that are bare or may be, and returns the others.
    pub fn sift(&mut self, mut holes: Vec<Item>) -> Vec<Item> {
        holes.retain(|hole| {
            if hole.kind != Kind::Node {
                return true;
            }
            let trie_bytes = self.expected.pop(&hole.hash);
            if trie_bytes.is_none() && !self.presumes_bare {
                return true;
            }
            self.insert(*hole, trie_bytes.unwrap_or_default());
            false
        });
        let mut singles = Vec::new();
        for siblings in holes.chunk_by(is_elder_sibling) {
            if siblings.len() >= MIN_SIBLINGS {
                self.sibling_groups.push_back(siblings.to_vec());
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
        let Verdict { nodes, held, unresolved_refs, unreached, trie_bytes, is_probe } = verdict;
        if is_probe {
            self.probes_in_flight -= 1;
        }
        if held * 2 > nodes {
            let mut singles = unreached;
            if std::mem::take(&mut self.presumes_bare) {
                singles.extend(self.take_all());
            }
            return singles;
        }
        self.earn(nodes - held);
        // A probe that was cut short has found a large bare subtree, so two more are allowed.
        if is_probe
            && (!unreached.is_empty() || unresolved_refs.iter().any(|item| !item.path.is_empty()))
        {
            self.earn(2 * PROBE_COST);
        }
        for item in unresolved_refs.into_iter().filter(|item| item.kind == Kind::Node) {
            self.expected.put(item.hash, trie_bytes);
        }
        for hole in unreached {
            self.insert(hole, trie_bytes);
        }
        Vec::new()
    }

    /// The holes for one request of up to `max_bytes`.
    pub fn next_range(&mut self, max_bytes: u64) -> Option<(Vec<Item>, RangeParams)> {
        let params = RangeParams { max_bytes, is_probe: false, trie_bytes: 0.0 };
        if self.credit >= PROBE_COST
            && let Some(siblings) = self.sibling_groups.pop_front()
        {
            self.credit -= PROBE_COST;
            self.probes_in_flight += 1;
            return Some((
                siblings,
                RangeParams { max_bytes: PROBE_BYTES, is_probe: true, ..params },
            ));
        }
        if !self.tries.is_empty() {
            let count = (max_bytes / TRIE_BYTES) as usize;
            return Some((take_first(&mut self.tries, count), params));
        }
        let (_, BareHole { item: first, trie_bytes }) = self.parts.pop_first()?;
        let holes = self.take_run(first, trie_bytes, max_bytes);
        Some((holes, RangeParams { trie_bytes, ..params }))
    }

    /// Takes back the holes of a range request that failed or came back empty.
    pub fn put_back(&mut self, holes: Vec<Item>, params: RangeParams) {
        if params.is_probe {
            self.probes_in_flight -= 1;
            self.earn(PROBE_COST);
            self.sibling_groups.push_front(holes);
            return;
        }
        for hole in holes {
            self.insert(hole, params.trie_bytes);
        }
    }

    /// Returns some sibling groups to be fetched singly, if the budget for probes is spent.
    pub fn take_unprobed(&mut self) -> Vec<Item> {
        if self.credit >= PROBE_COST || self.probes_in_flight > 0 {
            return Vec::new();
        }
        let count = self.sibling_groups.len().min(GROUPS_PER_REQUEST);
        self.sibling_groups.drain(..count).flatten().collect()
    }

    /// Returns all holes to be fetched singly, for when no peer serves ranges.
    pub fn take_all(&mut self) -> Vec<Item> {
        let mut holes: Vec<Item> = self.sibling_groups.drain(..).flatten().collect();
        holes.extend(take_first(&mut self.tries, usize::MAX));
        holes.extend(take_first(&mut self.parts, usize::MAX));
        holes
    }

    fn insert(&mut self, hole: Item, trie_bytes: f64) {
        let holes = if hole.hangs_from_account() { &mut self.tries } else { &mut self.parts };
        holes.insert(hole.place_key(), BareHole { item: hole, trie_bytes });
    }

    /// Takes the holes that closely follow `first`, until their leaves should fill half a reply.
    fn take_run(&mut self, first: Item, trie_bytes: f64, max_bytes: u64) -> Vec<Item> {
        let bytes = |from, to| share(from, to) * trie_bytes;
        let start = packed(&first.path);
        let mut end = last_key(&first.path);
        let mut run = vec![first];
        while bytes(start, end) < max_bytes as f64 / 2.0
            && let Some(entry) = self.parts.first_entry()
        {
            let next = entry.get().item;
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
    all.take(count).map(|(_, hole)| hole.item).collect()
}

fn is_elder_sibling(elder: &Item, younger: &Item) -> bool {
    let depth = elder.path.len();
    elder.owner == younger.owner
        && elder.path < younger.path
        && younger.path.len() == depth
        && elder.path.common_prefix_length(&younger.path) + 1 == depth
}
