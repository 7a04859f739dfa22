//! Range deletions.

use std::collections::BinaryHeap;
use std::sync::Arc;

/// Deletes the keys in `[start, end)` that are older than `sequence`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tombstone {
    pub start: Vec<u8>,
    pub end: Vec<u8>,
    pub sequence: u64,
}

/// The range deletions of one file, as sorted fragments that do not overlap.
#[derive(Debug, Default)]
pub(crate) struct Tombstones(Vec<Tombstone>);

impl Tombstones {
    /// Where several overlap, only the newest matters: nothing here reads at an older snapshot.
    pub fn fragment(mut all: Vec<Tombstone>) -> Self {
        all.retain(|tombstone| tombstone.start < tombstone.end);
        all.sort_by(|a, b| a.start.cmp(&b.start));
        let mut bounds: Vec<&Vec<u8>> = all.iter().flat_map(|one| [&one.start, &one.end]).collect();
        bounds.sort();
        bounds.dedup();

        let mut waiting = all.iter().peekable();
        let mut begun = BinaryHeap::new();
        let mut fragments: Vec<Tombstone> = Vec::new();
        for pair in bounds.windows(2) {
            let (start, end) = (pair[0], pair[1]);
            while let Some(tombstone) = waiting.next_if(|next| next.start <= *start) {
                begun.push((tombstone.sequence, &tombstone.end));
            }
            while begun.peek().is_some_and(|(_, its_end)| *its_end <= start) {
                begun.pop();
            }
            let Some(&(sequence, _)) = begun.peek() else { continue };
            match fragments.last_mut() {
                Some(last) if last.sequence == sequence && last.end == *start => {
                    last.end.clone_from(end);
                }
                _ => fragments.push(Tombstone { start: start.clone(), end: end.clone(), sequence }),
            }
        }
        Self(fragments)
    }

    pub fn fragments(&self) -> &[Tombstone] {
        &self.0
    }

    /// The sequence number of the deletion that covers `key`.
    pub fn covering(&self, key: &[u8]) -> Option<u64> {
        let position = self.0.partition_point(|fragment| fragment.end.as_slice() <= key);
        let fragment = self.0.get(position)?;
        if fragment.start.as_slice() <= key { Some(fragment.sequence) } else { None }
    }

    pub fn weight(&self) -> usize {
        self.0.iter().map(|one| size_of::<Tombstone>() + one.start.len() + one.end.len()).sum()
    }
}

struct Pending {
    tombstones: Arc<Tombstones>,
    position: usize,
}

/// The range deletions that a forward scan has met and not yet passed.
#[derive(Default)]
pub(crate) struct Ahead(Vec<Pending>);

impl Ahead {
    pub fn add(&mut self, tombstones: &Arc<Tombstones>) {
        if !tombstones.0.is_empty() {
            self.0.push(Pending { tombstones: Arc::clone(tombstones), position: 0 });
        }
    }

    /// Whether a deletion hides the version of `key` that has this `sequence`. Keys must ascend.
    #[inline]
    pub fn covers(&mut self, key: &[u8], sequence: u64) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let mut is_covered = false;
        self.0.retain_mut(|pending| {
            while let Some(fragment) = pending.tombstones.0.get(pending.position) {
                if key < fragment.start.as_slice() {
                    return true;
                }
                if key < fragment.end.as_slice() {
                    is_covered |= fragment.sequence > sequence;
                    return true;
                }
                pending.position += 1;
            }
            false
        });
        is_covered
    }
}
