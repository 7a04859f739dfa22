//! Goes from level to level, and saves its place after each.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use reknit_kv::KeyRange;
use reknit_sweep::Fault;
use reknit_trie::{Item, Kind};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::frontier::Frontier;
use crate::id::Id;
use crate::level::{Ground, Holes, Level, Reached};
use crate::reader::Outlines;
use crate::record::Region;
use crate::route::{MAX_TOPS, route_to_top};
use crate::store::HashStore;

const SAVED: &str = "saved";
/// The share of a store that makes one bucket, as long as there are not too many.
const BUCKET_BYTES: u64 = 16 << 20;
const MAX_BUCKETS: u64 = 1024;
/// For the entries that all threads sort at once. Their sort keys take about as much again.
const SORTED_BYTES: usize = 32 << 20;

/// A walk of all that lies below some tops. Its methods block.
pub struct Descent {
    folder: PathBuf,
    ground: Arc<Ground>,
    saved: Saved,
    /// By region.
    frontiers: Vec<Arc<Frontier>>,
    /// The file of the level that is under way. Until it ends, a resumed descent needs that.
    running: Option<PathBuf>,
}

/// The descent as of the end of a level.
#[derive(Default, Serialize, Deserialize)]
struct Saved {
    buckets: usize,
    /// By region: how many of its levels have begun, and the length of the next one's file.
    depths: [u32; Region::ALL.len()],
    lengths: [u64; Region::ALL.len()],
    nodes: u64,
    holes: Vec<Fault>,
    unnamed_holes: u64,
}

impl Descent {
    /// Carries on from where a descent of the same `tops` and `store` stopped in `folder`. If none
    /// did, or its files are damaged, it begins. `threads` will visit buckets at once.
    pub fn open(
        folder: &Path,
        store: Arc<dyn HashStore>,
        outlines: Outlines,
        tops: Vec<Item>,
        threads: usize,
    ) -> io::Result<Self> {
        assert!(tops.len() <= MAX_TOPS, "a route has no room for so many tops");
        let batch_bytes = SORTED_BYTES / threads.max(1);
        let ground =
            Arc::new(Ground { store, outlines, tops, holes: Mutex::default(), batch_bytes });
        if let Some(saved) = load(folder)
            && let Ok(resumed) = Self::at(folder, &ground, saved)
        {
            return Ok(resumed);
        }
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        fs::create_dir_all(folder)?;
        let bytes = ground.store.size(Kind::Node, &KeyRange::ALL);
        let buckets = (bytes / BUCKET_BYTES).clamp(1, MAX_BUCKETS) as usize;
        let mut descent = Self::at(folder, &ground, Saved { buckets, ..Saved::default() })?;
        for (index, top) in ground.tops.iter().enumerate() {
            let frontier = &descent.frontiers[Region::of(top.kind, top.owner) as usize];
            frontier.push(Id::of(&top.hash), &route_to_top(index), &[])?;
        }
        descent.end_level(Reached::default())?;
        Ok(descent)
    }

    fn at(folder: &Path, ground: &Arc<Ground>, saved: Saved) -> io::Result<Self> {
        let frontiers = Region::ALL.iter().map(|region| saved.open(folder, *region));
        let frontiers = frontiers.collect::<io::Result<_>>()?;
        for hole in &saved.holes {
            ground.add_hole(*hole);
        }
        let (folder, ground) = (folder.to_owned(), ground.clone());
        Ok(Self { folder, ground, saved, frontiers, running: None })
    }

    /// The sound nodes that it has visited, also in earlier runs.
    pub fn nodes(&self) -> u64 {
        self.saved.nodes
    }

    /// None once all is visited. Visit each of its buckets, and then call [`Self::end_level`].
    pub fn begin_level(&mut self) -> io::Result<Option<Level>> {
        let has_nodes = |region: &Region| self.saved.lengths[*region as usize] > 0;
        let Some(region) = Region::ALL.into_iter().find(has_nodes) else { return Ok(None) };
        self.running = Some(self.saved.path(&self.folder, region));
        self.saved.depths[region as usize] += 1;
        self.saved.lengths[region as usize] = 0;
        let empty = self.saved.open(&self.folder, region)?;
        let frontier = std::mem::replace(&mut self.frontiers[region as usize], empty);
        let (ground, next) = (self.ground.clone(), self.frontiers.clone());
        Ok(Some(Level { ground, region, frontier, next }))
    }

    /// Takes the sum of what the level's buckets gave.
    pub fn end_level(&mut self, reached: Reached) -> io::Result<()> {
        for (length, frontier) in self.saved.lengths.iter_mut().zip(&self.frontiers) {
            *length = frontier.flush()?;
        }
        self.saved.nodes += reached.nodes;
        self.saved.unnamed_holes += reached.unnamed_holes;
        self.saved.holes = self.ground.holes.lock().values().copied().collect();
        // Nothing is synced: after a power cut the digests fail, and the descent begins again.
        let json = serde_json::to_vec(&self.saved)?;
        let new = self.folder.join(SAVED).with_extension("new");
        fs::write(&new, [&xxh3_64(&json).to_le_bytes()[..], &json].concat())?;
        fs::rename(new, self.folder.join(SAVED))?;
        self.running.take().map_or(Ok(()), fs::remove_file)
    }

    /// Removes its files, and gives the holes in the order of their places.
    pub fn finish(self) -> io::Result<Holes> {
        fs::remove_dir_all(&self.folder)?;
        let Saved { holes: mut named, unnamed_holes: unnamed, .. } = self.saved;
        named.sort_by_cached_key(|hole| hole.item().map(|item| item.place_key()));
        Ok(Holes { named, unnamed })
    }
}

impl Saved {
    fn path(&self, folder: &Path, region: Region) -> PathBuf {
        folder.join(format!("{region:?}-{}", self.depths[region as usize]))
    }

    fn open(&self, folder: &Path, region: Region) -> io::Result<Arc<Frontier>> {
        let length = self.lengths[region as usize];
        Frontier::open(&self.path(folder, region), length, self.buckets).map(Arc::new)
    }
}

fn load(folder: &Path) -> Option<Saved> {
    let stored = fs::read(folder.join(SAVED)).ok()?;
    let (digest, json) = stored.split_first_chunk()?;
    if *digest != xxh3_64(json).to_le_bytes() {
        return None;
    }
    serde_json::from_slice(json).ok()
}
