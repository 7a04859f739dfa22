//! Decides which trees a start depends on, and cuts them into pieces that fit in memory.

use std::ops::RangeInclusive;

use reknit_driver::Error;
use reknit_iavl::{Breach, Hash, IndexLabel, Limits, NodeId, Piece, Root, Sweep, Tree, empty_hash};
use reknit_kv::{CancellationToken, KeyRange};
use reknit_supervise::text::printable;

use crate::files::Files;
use crate::heights;
use crate::inspect::{Inspection, Part};
use crate::proto::StoreInfo;

/// The leaves that all workers sweep at once. Each takes about 200 bytes meanwhile.
const LEAVES_IN_FLIGHT: u64 = 560_000;
const MAX_PIECE_LEAVES: u64 = 250_000;
const MIN_PIECE_LEAVES: u64 = 1000;
/// Stored bytes that stand for one leaf's worth of memory, when old versions are swept together.
const BYTES_PER_LEAF: u64 = 16;
const MAX_VERSIONS_AT_ONCE: u64 = 10_000;

pub fn piece_size(workers: usize) -> u64 {
    (LEAVES_IN_FLIGHT / workers as u64).clamp(MIN_PIECE_LEAVES, MAX_PIECE_LEAVES)
}

/// The top of one tree, swept as far down as its pieces.
pub struct Top {
    pub nodes_read: u64,
    pub faults: u64,
    pub breaches: Vec<Breach>,
    pub wrong_keys: Vec<NodeId>,
    pub pieces: Vec<Piece>,
}

impl Top {
    pub fn sweep(
        tree: &Tree,
        roots: &[(u64, Hash)],
        limits: Limits,
        cancel: &CancellationToken,
    ) -> Result<Self, Error> {
        let (mut tops, mut lost) = (Vec::new(), Vec::new());
        for &(version, hash) in roots {
            match tree.root(version)? {
                Root::Empty if hash == empty_hash() => {}
                Root::At(id) => tops.push(Piece::whole(id, hash)),
                _ => {
                    let id = NodeId::root_of(version);
                    lost.push(Breach { piece: Piece::whole(id, hash), suspect: id });
                }
            }
        }
        let sweep = Sweep::run(tree, &tops, limits, cancel)?;
        let faults = sweep.faults() + lost.len() as u64;
        let Sweep { nodes_read, mut breaches, wrong_keys, pieces, .. } = sweep;
        breaches.extend(lost);
        Ok(Self { nodes_read, faults, breaches, wrong_keys, pieces })
    }
}

/// One version of one store.
pub struct CheckedTree {
    pub store: String,
    pub version: u64,
    /// Whether IAVL will take the fast index for this tree's.
    pub is_indexed: bool,
    pub top: Top,
}

/// The trees that the app will load. What is wrong with a store as a whole goes to `inspection`.
pub fn plan(
    files: &Files,
    inspection: &mut Inspection,
    piece_size: u64,
) -> Result<Vec<CheckedTree>, Error> {
    let version = inspection.version;
    let stores: Vec<StoreInfo> =
        inspection.info.iter().flat_map(|info| info.trees()).cloned().collect();
    let mut trees = Vec::new();
    for store in stores {
        let (tree, name) = (files.app().tree(&store.name), printable(store.name.chars()));
        let mut add = |version, hash, is_indexed| {
            let limits = Limits { piece_size, oldest_version: 0 };
            let top = Top::sweep(&tree, &[(version, hash)], limits, &CancellationToken::new())?;
            trees.push(CheckedTree { store: store.name.clone(), version, is_indexed, top });
            Ok::<_, Error>(())
        };
        let newest = tree.newest_version(version)?;
        let label = IndexLabel::read(&tree, newest)?;
        let is_trusted = label == IndexLabel::Trusted;
        add(version, store.root_hash(), is_trusted && newest == version)?;
        if label == IndexLabel::Malformed {
            inspection
                .note(Part::App, format!("store {name}: the label of its fast index is malformed"));
        }
        if newest <= version {
            continue;
        }
        // A kill between the stores' commits leaves one more version. IAVL keeps that if the block
        // gives the same root again, so it must be whole. An index that is rebuilt meanwhile would
        // be of the old version under the new one's label.
        let has_usable_index = is_trusted || files.home.disables_fast_index;
        match tree.root_hash(newest)? {
            Some(hash)
                if newest == version + 1 && newest <= inspection.top() && has_usable_index =>
            {
                add(newest, hash, is_trusted)?;
            }
            _ => {
                let line = format!(
                    "store {name} has nodes up to version {newest}, but the app is at {version}"
                );
                inspection.note(Part::App, line);
            }
        }
    }
    Ok(trees)
}

/// Kept versions of one store that are swept together.
pub struct OldVersions {
    pub store: String,
    pub versions: RangeInclusive<u64>,
    /// Nodes from before this version are proved with earlier versions.
    pub oldest_version: u64,
}

impl OldVersions {
    /// The kept versions of `store` before `newest`, oldest first.
    pub fn plan(
        files: &Files,
        store: &str,
        newest: u64,
        piece_size: u64,
    ) -> Result<Vec<Self>, Error> {
        let tree = files.app().tree(store);
        let mut first = tree.oldest_version(newest, &CancellationToken::new())?;
        let before = files.app().commit_info(first.saturating_sub(1))?;
        let is_pruned = before.is_some_and(|info| info.trees().any(|known| known.name == store));
        // Pruning may have stopped halfway through it. After a state sync, it may have no record.
        if is_pruned || files.app().commit_info(first)?.is_none() {
            first += 1;
        }
        let fits = |versions| {
            let KeyRange { from, to } = tree.keys_of(versions);
            files.app().0.approximate_size(&from, &to) <= piece_size * BYTES_PER_LEAF
        };
        let mut groups: Vec<Self> = Vec::new();
        while first < newest {
            let mut count =
                if groups.is_empty() { 1 } else { MAX_VERSIONS_AT_ONCE.min(newest - first) };
            while count > 1 && !fits(first..=first + count - 1) {
                count /= 2;
            }
            let oldest_version = if groups.is_empty() { 0 } else { first };
            groups.push(Self {
                store: store.into(),
                versions: first..=first + count - 1,
                oldest_version,
            });
            first += count;
        }
        Ok(groups)
    }

    /// The root hash of each version whose commit record is sound.
    pub fn roots(&self, files: &Files) -> Result<Vec<(u64, Hash)>, Error> {
        let mut roots = Vec::new();
        for version in self.versions.clone() {
            let Some(info) = heights::commit_info(files, version)? else { continue };
            let store = info.trees().find(|store| store.name == self.store);
            roots.extend(store.map(|store| (version, store.root_hash())));
        }
        Ok(roots)
    }

    /// A single version may be of any size, so it is cut into pieces.
    pub fn limits(&self, piece_size: u64) -> Limits {
        let is_single = self.versions.start() == self.versions.end();
        Limits {
            piece_size: if is_single { piece_size } else { 0 },
            oldest_version: self.oldest_version,
        }
    }
}
