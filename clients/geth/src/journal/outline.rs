//! The layers of a journal that fits the state on disk, and the ways to their entries.

use std::sync::Arc;

use reknit_chain::state_keys;
use reknit_driver::Error;
use reknit_kv::KeyRange;
use reknit_sweep::{Column, Span};

use super::contents::{Contents, Side};
use super::index::{COLUMNS, Entry, Version};
use super::scan::{Layer, VERSION};
use super::view::View;

/// The memory that the entries of one span may take while they are proved.
const SPAN_BYTES: u64 = 4 << 20;
/// What an entry then takes besides its value.
const ENTRY_BYTES: u64 = 192;

#[derive(Clone, Default)]
pub struct Outline {
    pub version: u64,
    /// The id of the write buffer's state.
    pub id: u64,
    /// The write buffer and then each block, as far as they are whole.
    pub layers: Vec<Layer>,
    /// Whether something unreadable follows them, so that geth discards them all.
    pub is_broken: bool,
    pub(super) contents: Arc<Contents>,
}

impl Outline {
    /// Whether its version has the flat state too.
    pub fn is_current(&self) -> bool {
        self.version == VERSION
    }

    /// Whether both are the same layers of one reading of a journal.
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.contents, &other.contents)
            && (self.layers.len(), self.is_broken) == (other.layers.len(), other.is_broken)
    }

    /// The writes that lead from the state on disk to that of a layer.
    pub fn changes_up_to(&self, layer: usize) -> View {
        View { contents: self.contents.clone(), side: Side::New, end: self.layers[layer].end }
    }

    /// What each key held before the first block that changed it. That is its value on disk, unless
    /// the write buffer has changed it too.
    pub fn old_values(&self) -> View {
        View { contents: self.contents.clone(), side: Side::Old, end: self.end() }
    }

    /// Every value that any layer has for a key in `range`, each with the index of that layer.
    pub fn versions(
        &self,
        side: Side,
        column: Column,
        range: &KeyRange,
    ) -> Result<impl Iterator<Item = (usize, Version)>, Error> {
        let candidates = self.contents.index(side).candidates(column, range).iter().copied();
        let entries: Vec<Entry> = candidates.filter(|entry| entry.key_at < self.end()).collect();
        let versions = self.contents.read(side, column, &entries, range)?.into_iter();
        Ok(versions.map(|own| (self.layers.partition_point(|layer| layer.end <= own.offset), own)))
    }

    /// Cuts `span` into parts whose entries fit in memory, each with about their size.
    pub fn split(&self, span: Span) -> Vec<(Span, u64)> {
        let size_in = |span: Span, column: Column| -> u64 {
            let range = state_keys::range(column, span);
            let sides = [Side::New, Side::Old].map(|side| self.contents.index(side));
            let entries = sides.into_iter().flat_map(|index| index.candidates(column, &range));
            entries.map(|entry| u64::from(entry.value_length) + ENTRY_BYTES).sum()
        };
        span.split(SPAN_BYTES, |span| COLUMNS.iter().map(|column| size_in(span, *column)).sum())
    }

    fn end(&self) -> u32 {
        self.layers.last().map_or(0, |last| last.end)
    }
}
