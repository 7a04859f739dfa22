//! Visits one level of a descent, a bucket at a time.

use std::collections::BTreeMap;
use std::io;
use std::ops::AddAssign;
use std::sync::Arc;

use parking_lot::Mutex;
use reknit_kv::{CancellationToken, KeyRange, ReadError};
use reknit_sweep::{CancelPoller, Fault};
use reknit_trie::{B256, Content, Item, Kind};

use crate::condenser::Condenser;
use crate::error::Error;
use crate::frontier::{Frontier, split_entry};
use crate::id::{Id, Tagged};
use crate::reader::{OutlineSet, Outlines};
use crate::record::{Record, Region};
use crate::route::{Arrival, Follower, MAX_ROUTE_BYTES};
use crate::store::HashStore;

/// The holes that are named, at about 200 bytes each. The rest are only counted.
const MAX_NAMED_HOLES: usize = 100_000;
/// Where wanted nodes are closer than this, a scan of the store is cheaper than their routes.
const MAX_GAP_BYTES: u64 = 32 << 10;
/// Too few to be worth sizing their range.
const MIN_SCANNED: usize = 8;

/// What a descent has found.
#[derive(Debug, Clone, Default)]
pub struct Holes {
    /// One fault for each value, however many places refer to it.
    pub named: Vec<Fault>,
    /// How many more there are.
    pub unnamed: u64,
}

/// What the visit of a bucket has met. Those of a level add up.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reached {
    /// Nodes with the right hash.
    pub nodes: u64,
    pub(crate) unnamed_holes: u64,
}

impl AddAssign for Reached {
    fn add_assign(&mut self, other: Self) {
        self.nodes += other.nodes;
        self.unnamed_holes += other.unnamed_holes;
    }
}

/// What all levels of a descent share.
pub(crate) struct Ground {
    pub store: Arc<dyn HashStore>,
    pub outlines: Outlines,
    pub tops: Vec<Item>,
    pub holes: Mutex<BTreeMap<Content, Fault>>,
    /// The bytes of entries that one thread sorts at once.
    pub batch_bytes: usize,
}

impl Ground {
    /// Returns false if there is no room to name it.
    pub fn add_hole(&self, fault: Fault) -> bool {
        let Some(item) = fault.item() else { return false };
        let mut holes = self.holes.lock();
        if holes.len() >= MAX_NAMED_HOLES && !holes.contains_key(&item.content()) {
            return false;
        }
        holes.entry(item.content()).or_insert(fault);
        true
    }
}

/// The nodes at one distance from the tops of one region.
pub struct Level {
    pub(crate) ground: Arc<Ground>,
    pub(crate) region: Region,
    pub(crate) frontier: Arc<Frontier>,
    /// For the children, by region.
    pub(crate) next: Vec<Arc<Frontier>>,
}

impl Level {
    /// The buckets that hold anything.
    pub fn buckets(&self) -> Vec<usize> {
        let all = 0..self.frontier.bucket_count();
        all.filter(|bucket| !self.frontier.chunks(*bucket).is_empty()).collect()
    }

    /// Visits the nodes of a bucket. Buckets may run at once, and one may be repeated. Blocks.
    pub fn visit(&self, bucket: usize, cancel: &CancellationToken) -> Result<Reached, Error> {
        let mut reached = Reached::default();
        let mut entries: Vec<u8> = Vec::new();
        let mut chunks = self.frontier.chunks(bucket).into_iter().peekable();
        while let Some(chunk) = chunks.next() {
            if cancel.is_cancelled() {
                return Err(ReadError::Cancelled.into());
            }
            self.frontier.read(chunk, &mut entries)?;
            if entries.len() >= self.ground.batch_bytes || chunks.peek().is_none() {
                reached += Batch { level: self, entries: &entries, cancel }.visit()?;
                entries.clear();
            }
        }
        Ok(reached)
    }
}

/// As many entries of a bucket as are sorted at once. A wanted node's tag is its entry's offset.
struct Batch<'a> {
    level: &'a Level,
    entries: &'a [u8],
    cancel: &'a CancellationToken,
}

impl Batch<'_> {
    fn visit(&self) -> Result<Reached, Error> {
        let Level { ground, region, .. } = self.level;
        let mut wanted = self.sorted();
        let count = wanted.len() as u64;
        if let Some(leaves) = region.leaves() {
            let rest = self.take_outlined(&ground.outlines.parents, &wanted)?;
            for wanted in &rest {
                self.level.next[leaves as usize].push(wanted.id(), self.route(*wanted), &[])?;
            }
            return Ok(Reached { nodes: count - rest.len() as u64, unnamed_holes: 0 });
        }
        if region.kind() == Kind::Node {
            wanted = self.take_outlined(&ground.outlines.leaves, &wanted)?;
        }
        // A client may keep other data among its nodes, each kind under a first byte of its own.
        let mut missed: Vec<Tagged> = Vec::new();
        for part in wanted.chunk_by(|a, b| a.id().bytes()[0] == b.id().bytes()[0]) {
            missed.extend(self.take_found(part, |visit| self.scan_store(part, visit))?);
        }
        let (holes, unnamed_holes) = self.follow_routes(missed)?;
        let nodes = if region.kind() == Kind::Node { count - holes } else { 0 };
        Ok(Reached { nodes, unnamed_holes })
    }

    /// Each id once, with its lowest route, so that a shared hole is always named at the same place.
    fn sorted(&self) -> Vec<Tagged> {
        let mut wanted: Vec<Tagged> = Vec::new();
        let mut rest = self.entries;
        while let Some((id, _, after)) = split_entry(rest) {
            wanted.push(Tagged::new(id, (self.entries.len() - rest.len()) as u32));
            rest = after;
        }
        wanted.sort_unstable();
        wanted.dedup_by(|later, kept| {
            let is_same = later.id() == kept.id();
            if is_same && self.route(*later) < self.route(*kept) {
                *kept = *later;
            }
            is_same
        });
        wanted
    }

    #[inline]
    fn route(&self, wanted: Tagged) -> &[u8] {
        split_entry(&self.entries[wanted.tag() as usize..]).map_or(&[], |(_, route, _)| route)
    }

    fn take_outlined(&self, set: &OutlineSet, wanted: &[Tagged]) -> Result<Vec<Tagged>, Error> {
        self.take_found(wanted, |visit| {
            set.find(wanted, &mut |index, record| visit(index, record));
            Ok(())
        })
    }

    /// Queues the children of each record that `search` finds, and gives the rest of `wanted`.
    fn take_found(
        &self,
        wanted: &[Tagged],
        search: impl FnOnce(&mut dyn FnMut(usize, Record<'_>)) -> Result<(), ReadError>,
    ) -> Result<Vec<Tagged>, Error> {
        let region = self.level.region;
        let mut is_found = vec![false; wanted.len()];
        let mut queued = Ok(());
        search(&mut |index, record| {
            if !record.fits(region) || queued.is_err() {
                return;
            }
            if record.has_children() {
                let route = self.route(wanted[index]);
                if route.len() >= MAX_ROUTE_BYTES {
                    return;
                }
                queued = self.queue(route, record.children(region));
            }
            is_found[index] = true;
        })?;
        queued?;
        let rest = wanted.iter().zip(is_found).filter(|(_, is_found)| !is_found);
        Ok(rest.map(|(wanted, _)| *wanted).collect())
    }

    #[inline]
    fn queue(&self, route: &[u8], children: impl Iterator<Item = (Region, Id)>) -> io::Result<()> {
        for (step, (region, id)) in (0..).zip(children) {
            self.level.next[region as usize].push(id, route, &[step])?;
        }
        Ok(())
    }

    /// As [`OutlineSet::find`], from the store itself, unless `wanted` lie too far apart.
    fn scan_store(
        &self,
        wanted: &[Tagged],
        visit: &mut dyn FnMut(usize, Record<'_>),
    ) -> Result<(), ReadError> {
        let (store, kind) = (&self.level.ground.store, self.level.region.kind());
        let [first, .., last] = wanted else { return Ok(()) };
        let to = KeyRange::under(&last.id().bytes()).to;
        let range = KeyRange { from: first.id().bytes().to_vec(), to };
        if wanted.len() < MIN_SCANNED
            || store.size(kind, &range) > wanted.len() as u64 * MAX_GAP_BYTES
        {
            return Ok(());
        }
        let mut condenser = Condenser::new(kind);
        let mut drain = |condenser: &mut Condenser| {
            for (record, _) in condenser.drain() {
                if let Ok(index) = wanted.binary_search_by_key(&record.id, |own| own.id()) {
                    visit(index, record);
                }
            }
        };
        let (mut rest, mut poller) = (wanted, CancelPoller::new(self.cancel));
        let mut polled = Ok(());
        store.scan(kind, &range, &mut |hash: B256, value| {
            let id = Id::of(&hash);
            while let [next, later @ ..] = rest
                && next.id() <= id
            {
                if next.id() == id && condenser.add(hash, value) {
                    drain(&mut condenser);
                }
                rest = later;
            }
            polled = poller.step();
            polled.is_ok()
        })?;
        drain(&mut condenser);
        polled
    }

    /// Looks up each of `wanted`. Gives how many are holes, and how many of those are not named.
    fn follow_routes(&self, mut wanted: Vec<Tagged>) -> Result<(u64, u64), Error> {
        let ground = &*self.level.ground;
        wanted.sort_unstable_by_key(|wanted| self.route(*wanted));
        let mut follower = Follower::new(&*ground.store, &ground.tops);
        let (mut holes, mut unnamed) = (0, 0);
        for route in wanted.into_iter().map(|wanted| self.route(wanted)) {
            if self.cancel.is_cancelled() {
                return Err(ReadError::Cancelled.into());
            }
            match follower.follow(route)? {
                Arrival::Sound { children } => {
                    let queued =
                        |child: &Item| (Region::of(child.kind, child.owner), Id::of(&child.hash));
                    self.queue(route, children.iter().map(queued))?;
                }
                Arrival::Hole(fault) => {
                    holes += 1;
                    unnamed += u64::from(!ground.add_hole(fault));
                }
            }
        }
        Ok((holes, unnamed))
    }
}
