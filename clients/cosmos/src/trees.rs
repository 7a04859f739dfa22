//! Decides which trees a start depends on, and cuts them into pieces that fit in memory.

use reknit_driver::Error;
use reknit_iavl::{Breach, Hash, IndexLabel, Limits, NodeId, Piece, Root, Sweep, Tree, empty_hash};
use reknit_kv::CancellationToken;
use reknit_supervise::text::printable;

use crate::files::Files;
use crate::inspect::{Inspection, Part};
use crate::proto::StoreInfo;

/// The leaves that all workers sweep at once. Each takes about 200 bytes meanwhile.
const LEAVES_IN_FLIGHT: u64 = 560_000;
const MAX_PIECE_LEAVES: u64 = 250_000;
const MIN_PIECE_LEAVES: u64 = 1000;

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
    if inspection.info.is_some() {
        note_unfinished_stores(files, inspection, &trees)?;
    }
    Ok(trees)
}

/// An upgrade that was killed in its commit leaves the stores that it adds. The SDK would load them
/// at their own newest version, and run the migration over its own output.
fn note_unfinished_stores(
    files: &Files,
    inspection: &mut Inspection,
    listed: &[CheckedTree],
) -> Result<(), Error> {
    for store in files.app().store_names()? {
        if listed.iter().all(|tree| tree.store != store)
            && files.app().tree(&store).newest_version(inspection.version)? > inspection.version
        {
            let name = printable(store.chars());
            inspection.note(Part::App, format!("store {name} is of an unfinished upgrade"));
        }
    }
    Ok(())
}
