//! What the finished tasks of a check have found. It is saved, so that the check can resume.

use std::collections::BTreeSet;

use reknit_lsm::Damage;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Checkpoint<F> {
    /// A digest of the files and of the stages. With any other, all this is void.
    pub subject: u64,
    /// The numbers of the finished tasks, counted through all stages.
    pub done: BTreeSet<usize>,
    pub findings: F,
    /// A digest of what the tasks that read files without checksums have found, sound or not.
    pub other_files: u64,
    pub damage: Vec<Damage>,
    pub unknown_keys: BTreeSet<String>,
}

impl<F> Checkpoint<F> {
    /// Adds the damage that this run's reads have met to that of earlier runs.
    pub fn add_damage(&mut self, met: Vec<Damage>) {
        // The newer entry for a place comes first, and so stays: its lost range may have widened.
        self.damage.splice(..0, met);
        let place = |damage: &Damage| (damage.file.clone(), damage.offset, damage.kind);
        self.damage.sort_by_cached_key(place);
        self.damage.dedup_by_key(|damage| place(damage));
    }

    pub fn damaged_files(&self) -> u64 {
        let files: BTreeSet<&String> = self.damage.iter().map(|damage| &damage.file).collect();
        files.len() as u64
    }
}
