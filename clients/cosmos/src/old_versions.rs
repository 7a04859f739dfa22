//! The versions before the newest: which of them a node keeps, and whether it depends on them.
//!
//! IAVL prunes a version by comparing it with the next. If that one has a hole, it ignores the
//! error, and deletes nodes that the newest tree still uses. So a node that prunes needs all its
//! kept versions whole.

use std::ops::RangeInclusive;

use reknit_driver::{Error, Versions};
use reknit_iavl::{Hash, Limits};
use reknit_kv::KeyRange;

use crate::files::Files;
use crate::heights;

/// Stored bytes that stand for one leaf's worth of memory, when old versions are swept together.
const BYTES_PER_LEAF: u64 = 16;
const MAX_VERSIONS_AT_ONCE: u64 = 10_000;

/// The old versions that a check covers.
#[derive(Default)]
pub struct OldVersions {
    /// Whether the node's settings or its files show that it prunes.
    pub is_pruning: bool,
    pub is_checked: bool,
    /// By store, oldest first.
    pub groups: Vec<Group>,
}

/// Kept versions of one store that are swept together.
pub struct Group {
    pub store: String,
    pub versions: RangeInclusive<u64>,
    /// Nodes from before this version are proved with earlier versions.
    pub oldest_version: u64,
}

impl OldVersions {
    /// Those of `stores` before `newest`.
    pub fn plan(
        files: &Files,
        stores: &[&str],
        newest: u64,
        wanted: Option<Versions>,
        piece_size: u64,
    ) -> Result<Self, Error> {
        if wanted == Some(Versions::Newest) {
            return Ok(Self::default());
        }
        let mut plan = Self { is_pruning: !files.home.prunes_nothing, ..Self::default() };
        let oldest = |store: &&str| files.app().tree(store).oldest_version(newest);
        let mut firsts: Vec<u64> = stores.iter().map(oldest).collect::<Result<_, _>>()?;
        for (store, first) in stores.iter().zip(&mut firsts) {
            let before = files.app().commit_info(first.saturating_sub(1))?;
            let is_pruned = before.is_some_and(|info| info.trees().any(|own| own.name == *store));
            plan.is_pruning |= is_pruned;
            // Pruning may have stopped halfway through it. After a state sync, it may have no record.
            if is_pruned || files.app().commit_info(*first)?.is_none() {
                *first += 1;
            }
        }
        plan.is_checked = plan.is_pruning || wanted.is_some();
        if plan.is_checked {
            for (store, first) in stores.iter().zip(firsts) {
                plan.groups.extend(Group::cut(files, store, first, newest, piece_size));
            }
        }
        Ok(plan)
    }
}

impl Group {
    fn cut(files: &Files, store: &str, mut first: u64, newest: u64, piece_size: u64) -> Vec<Self> {
        let tree = files.app().tree(store);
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
            let versions = first..=first + count - 1;
            groups.push(Self { store: store.into(), versions, oldest_version });
            first += count;
        }
        groups
    }

    /// The root hash of each version.
    pub fn roots(&self, files: &Files) -> Result<Vec<(u64, Hash)>, Error> {
        let mut roots = Vec::new();
        for version in self.versions.clone() {
            roots.extend(root_hash(files, &self.store, version)?.map(|hash| (version, hash)));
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

/// As the version's commit record has it or, without a sound one, as the root itself claims.
pub fn root_hash(files: &Files, store: &str, version: u64) -> Result<Option<Hash>, Error> {
    match heights::commit_info(files, version)? {
        Some(info) => Ok(info.trees().find(|own| own.name == store).map(|own| own.root_hash())),
        None => Ok(files.app().tree(store).root_hash(version)?),
    }
}
