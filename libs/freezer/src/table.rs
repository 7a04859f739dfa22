//! One table: how far it reaches, and where its items lie.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::folder::Folder;
use crate::format::{ENTRY_BYTES, Entry, Layout, Location, Meta};
use crate::numbers::Numbers;
use crate::salvage::Relocations;

/// How many items are located at once.
pub(crate) const CHUNK: u64 = 4096;
const MAX_META_BYTES: u64 = 64;

/// A fault that is in no item, and for which geth would cut the table or refuse it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Flaw {
    /// The index is wrong before the first item in use.
    Index,
    /// The meta file is absent, unreadable or wrong.
    Meta,
}

/// One table of a freezer.
#[derive(Clone)]
pub struct Table {
    pub(crate) folder: Arc<dyn Folder>,
    pub(crate) layout: Layout,
    /// The sizes of its data files.
    pub(crate) files: BTreeMap<u16, u64>,
    pub(crate) has_index: bool,
    pub(crate) first_file: u16,
    /// The number of the first item in the index.
    pub(crate) removed: u64,
    entries: u64,
    meta: Option<Meta>,
    has_meta_file: bool,
    is_first_entry_wrong: bool,
    pub(crate) relocations: Option<Relocations>,
}

impl Table {
    /// Opens tables that have an item for each of the same numbers.
    pub fn open_all<const N: usize>(
        folder: &Arc<dyn Folder>,
        layouts: [Layout; N],
    ) -> io::Result<[Self; N]> {
        let sizes = folder.sizes();
        let mut tables = layouts.map(|layout| Self::empty(folder, layout, &sizes));
        for table in &mut tables {
            table.read_meta(&sizes)?;
            table.read_first_entry()?;
        }
        let sound = tables.iter().filter(|table| !table.is_first_entry_wrong);
        let end = sound.map(Self::indexed).max().unwrap_or(0);
        for table in tables.iter_mut().filter(|table| table.is_first_entry_wrong) {
            table.removed =
                if table.layout.is_prunable { end.saturating_sub(table.entries) } else { 0 };
        }
        Ok(tables)
    }

    fn empty(folder: &Arc<dyn Folder>, layout: Layout, sizes: &BTreeMap<String, u64>) -> Self {
        let data = |(name, size): (&String, &u64)| Some((layout.data_number(name)?, *size));
        let entries = sizes.get(&layout.index_name()).map_or(0, |size| size / ENTRY_BYTES);
        Self {
            folder: folder.clone(),
            layout,
            files: sizes.iter().filter_map(data).collect(),
            has_index: entries > 0,
            first_file: 0,
            removed: 0,
            entries: entries.saturating_sub(1),
            meta: None,
            has_meta_file: false,
            is_first_entry_wrong: false,
            relocations: None,
        }
    }

    fn read_meta(&mut self, sizes: &BTreeMap<String, u64>) -> io::Result<()> {
        let name = self.layout.meta_name();
        let Some(size @ 1..) = sizes.get(&name) else { return Ok(()) };
        let mut bytes = vec![0; MAX_META_BYTES.min(*size) as usize];
        self.folder.read(&name, 0, &mut bytes)?;
        self.has_meta_file = true;
        self.meta = Meta::decode(&bytes).filter(|meta| self.layout.is_prunable || meta.tail == 0);
        Ok(())
    }

    fn read_first_entry(&mut self) -> io::Result<()> {
        if !self.has_index {
            return Ok(());
        }
        let entries = self.read_entries(0..2.min(self.entries + 1))?;
        self.first_file = entries[0].file;
        self.removed = entries[0].offset.into();
        // geth hides items before it removes them.
        let hidden = self.meta.map_or(Numbers::END, |meta| meta.tail);
        let most = if self.layout.is_prunable { hidden } else { 0 };
        self.is_first_entry_wrong = self.removed > most && self.entries > 0;
        if let Some(second) = entries.get(1)
            && !self.files.contains_key(&self.first_file)
            && self.files.contains_key(&second.file)
        {
            self.is_first_entry_wrong = true;
            self.first_file = second.file;
        }
        if self.entries > 0 && self.meta.is_some_and(|meta| meta.tail > self.indexed()) {
            // Either the index is cut, and then the items are missed, or the tail is wrong.
            self.meta =
                self.meta.filter(|meta| meta.flushed > Some((self.entries + 1) * ENTRY_BYTES));
        }
        Ok(())
    }

    /// What it is called and how it is encoded.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The first item that is neither removed nor hidden.
    pub fn tail(&self) -> u64 {
        self.meta.map_or(0, |meta| meta.tail).max(self.removed).min(Numbers::END)
    }

    /// The end of the items that the index names.
    pub fn indexed(&self) -> u64 {
        (self.removed + self.entries).min(Numbers::END)
    }

    /// The end of the items that the index names or that were found again.
    pub fn end(&self) -> u64 {
        self.relocations.as_ref().map_or(0, Relocations::end).max(self.indexed())
    }

    /// The end of the items that geth keeps when it starts, if the index is in order before them.
    pub fn usable(&self) -> io::Result<u64> {
        let mut end = self.flushed();
        while end > self.removed {
            let start = end.saturating_sub(CHUNK).max(self.removed);
            // A crash can leave zeros in the index, which read as empty items.
            let is_stored = |location: &Option<Location>| location.is_some_and(|at| at.len() > 0);
            if let Some(last) = self.locate(start..end)?.iter().rposition(is_stored) {
                return Ok(start + last as u64 + 1);
            }
            end = start;
        }
        Ok(end)
    }

    /// The size of its data files.
    pub fn bytes(&self) -> u64 {
        self.files.values().sum()
    }

    /// About how many of those bytes come before an item.
    pub fn bytes_before(&self, number: u64) -> io::Result<u64> {
        if number >= self.indexed() {
            return Ok(self.bytes());
        }
        let Some(location) = self.locate(number..number + 1)?[0] else { return Ok(0) };
        let earlier: u64 = self.files.range(..location.file).map(|(_, size)| size).sum();
        Ok(earlier + u64::from(location.start))
    }

    /// Whether it has a meta file, sound or not. geth has written them since v1.10.17.
    pub fn has_meta_file(&self) -> bool {
        self.has_meta_file
    }

    /// Whether its meta file is in the format of geth v1.15 and later.
    pub fn has_flush_mark(&self) -> bool {
        self.meta.is_some_and(|meta| meta.flushed.is_some())
    }

    /// What is wrong with it besides its items, if those up to `end` are needed.
    pub fn flaw(&self, end: u64) -> io::Result<Option<Flaw>> {
        let hidden = self.removed..self.tail().min(self.indexed());
        for start in hidden.clone().step_by(CHUNK as usize) {
            if self.locate(start..hidden.end.min(start + CHUNK))?.contains(&None) {
                return Ok(Some(Flaw::Index));
            }
        }
        if self.is_first_entry_wrong {
            return Ok(Some(Flaw::Index));
        }
        let needs_meta = self.has_meta_file || self.entries > 0;
        let is_sound = self.meta.is_some() && self.flushed() >= end.min(self.indexed());
        Ok((needs_meta && !is_sound).then_some(Flaw::Meta))
    }

    fn flushed(&self) -> u64 {
        let flushed = self.meta.and_then(|meta| meta.flushed).unwrap_or(u64::MAX);
        let entries = (flushed / ENTRY_BYTES).saturating_sub(1);
        self.indexed().min(self.removed.saturating_add(entries))
    }

    /// The place of each item, if it has one that lies within a data file.
    pub(crate) fn locate(&self, numbers: Range<u64>) -> io::Result<Vec<Option<Location>>> {
        let mut locations = vec![None; (numbers.end - numbers.start) as usize];
        let known = numbers.start.max(self.removed)..numbers.end.min(self.indexed());
        if !known.is_empty() {
            let mut entries =
                self.read_entries(known.start - self.removed..known.end - self.removed + 1)?;
            if known.start == self.removed {
                entries[0] = Entry { file: self.first_file, offset: 0 };
            }
            let places = &mut locations[(known.start - numbers.start) as usize..];
            for (place, pair) in places.iter_mut().zip(entries.windows(2)) {
                *place = Location::between(pair[0], pair[1]).filter(|at| self.holds(*at));
            }
        }
        if let Some(relocations) = &self.relocations {
            relocations.apply(numbers.start, &mut locations)?;
        }
        Ok(locations)
    }

    fn holds(&self, location: Location) -> bool {
        self.files.get(&location.file).is_some_and(|size| u64::from(location.end) <= *size)
    }

    fn read_entries(&self, positions: Range<u64>) -> io::Result<Vec<Entry>> {
        let mut bytes = vec![0; ((positions.end - positions.start) * ENTRY_BYTES) as usize];
        self.folder.read(&self.layout.index_name(), positions.start * ENTRY_BYTES, &mut bytes)?;
        Ok(bytes.as_chunks().0.iter().copied().map(Entry::decode).collect())
    }
}
