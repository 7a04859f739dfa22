//! One table: how far it reaches, and where its items lie.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::folder::Folder;
use crate::format::{ENTRY_BYTES, Entry, Layout, Location, Meta};
use crate::numbers::Numbers;
use crate::planned::Planned;
use crate::relocations::Relocations;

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
    /// The number of the item that the files call 0. bor renumbers its freezer when it prunes it.
    pub(crate) offset: u64,
    pub(crate) entries: u64,
    /// What the meta file says, right or wrong.
    pub(crate) stored_meta: Option<Meta>,
    /// The same, unless the index contradicts it.
    meta: Option<Meta>,
    pub(crate) has_meta_file: bool,
    newer_version: Option<u16>,
    pub(crate) is_first_entry_wrong: bool,
    /// How many entries are in order. Clones share it, since finding that out reads the whole index.
    pub(crate) ordered_entries: Arc<OnceLock<u64>>,
    pub(crate) relocations: Option<Relocations>,
    /// Set if this is a preview of the table after a rewrite.
    pub(crate) planned: Option<Planned>,
}

impl Table {
    /// Opens tables that have an item for each of the same numbers. Their files count from
    /// `offset`.
    pub fn open_all(
        folder: &Arc<dyn Folder>,
        layouts: &[Layout],
        offset: u64,
    ) -> io::Result<Vec<Self>> {
        let sizes = folder.sizes();
        let mut tables: Vec<Self> =
            layouts.iter().map(|layout| Self::empty(folder, *layout, &sizes)).collect();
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
        for table in &mut tables {
            table.offset = offset.min(Numbers::END);
            table.removed += table.offset;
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
            offset: 0,
            entries: entries.saturating_sub(1),
            stored_meta: None,
            meta: None,
            has_meta_file: false,
            newer_version: None,
            is_first_entry_wrong: false,
            ordered_entries: Arc::default(),
            relocations: None,
            planned: None,
        }
    }

    fn read_meta(&mut self, sizes: &BTreeMap<String, u64>) -> io::Result<()> {
        let name = self.layout.meta_name();
        let Some(size @ 1..) = sizes.get(&name) else { return Ok(()) };
        let mut bytes = vec![0; MAX_META_BYTES.min(*size) as usize];
        self.folder.read(&name, 0, &mut bytes)?;
        self.has_meta_file = true;
        self.newer_version = Meta::newer_version(&bytes);
        self.stored_meta = Meta::decode(&bytes);
        self.meta = self.stored_meta.filter(|meta| self.layout.is_prunable || meta.tail == 0);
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
        let is_unreadable = self.folder.has_bad_sector(&self.layout.index_name(), 0..ENTRY_BYTES);
        self.is_first_entry_wrong = self.removed > most || is_unreadable;
        if is_unreadable {
            self.first_file = self.files.keys().next().copied().unwrap_or(0);
        }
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
        if let Some(planned) = &self.planned {
            return planned.items.start;
        }
        let hidden = self.meta.map_or(0, |meta| meta.tail).saturating_add(self.offset);
        hidden.max(self.removed).min(Numbers::END)
    }

    /// The tail that its meta file states, if that is sound.
    pub fn stated_tail(&self) -> Option<u64> {
        let is_stated = self.meta.is_some() || self.planned.is_some();
        if is_stated { Some(self.tail()) } else { None }
    }

    /// The first item that is still in the files, hidden or not.
    pub fn first_stored(&self) -> u64 {
        self.planned.as_ref().map_or(self.removed, |planned| planned.items.start)
    }

    /// The end of the items that the index names.
    pub fn indexed(&self) -> u64 {
        self.planned.as_ref().map_or(self.end_of_index(), |planned| planned.items.end)
    }

    pub(crate) fn end_of_index(&self) -> u64 {
        (self.removed + self.entries).min(Numbers::END)
    }

    /// The end of the items that the index names or that were found again.
    pub fn end(&self) -> u64 {
        self.relocations.as_ref().map_or(0, Relocations::end).max(self.indexed())
    }

    /// The end of the items that geth keeps when it starts, if the index is in order before them.
    pub fn usable(&self) -> io::Result<u64> {
        if let Some(planned) = &self.planned {
            return Ok(planned.items.end);
        }
        let mut end = self.flushed();
        while end > self.removed {
            let start = end.saturating_sub(CHUNK).max(self.removed);
            let is_stored =
                |location: &Option<Location>| location.is_some_and(|at| self.layout.fits(at));
            if let Some(last) = self.locate(start..end)?.iter().rposition(is_stored) {
                return Ok(start + last as u64 + 1);
            }
            end = start;
        }
        Ok(end)
    }

    /// Whether it has any file.
    pub fn exists(&self) -> bool {
        self.has_index || self.has_meta_file || !self.files.is_empty() || self.planned.is_some()
    }

    /// Whether it has never held an item, as far as its files show.
    pub fn is_unused(&self) -> bool {
        self.indexed() <= self.offset && self.tail() <= self.offset && self.bytes() == 0
    }

    /// Whether geth has emptied it and set its tail, as it does with a table that it finds empty
    /// beside full ones. Pruning removes only whole data files, and hides the rest.
    pub fn was_reset(&self) -> bool {
        let is_at_tail = self.removed > self.offset && self.removed == self.tail();
        is_at_tail && self.first_file == 1 && self.planned.is_none()
    }

    /// The version of its meta file, if that is newer than those known here.
    pub fn newer_version(&self) -> Option<u16> {
        self.newer_version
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
        self.has_meta_file || self.planned.is_some()
    }

    /// Whether its meta file is in the format of geth v1.15 and later.
    pub fn has_flush_mark(&self) -> bool {
        self.meta.is_some_and(|meta| meta.flushed.is_some())
    }

    /// What is wrong with it besides its items, if those up to `end` are needed.
    pub fn flaw(&self, end: u64) -> io::Result<Option<Flaw>> {
        if self.planned.is_some() {
            return Ok(None);
        }
        let hidden = self.removed..self.tail().min(self.indexed());
        for start in hidden.clone().step_by(CHUNK as usize) {
            if self.locate(start..hidden.end.min(start + CHUNK))?.contains(&None) {
                return Ok(Some(Flaw::Index));
            }
        }
        // Without its index, an empty table with a tail takes no further item.
        let has_lost_tail = self.entries == 0 && self.tail() > self.indexed();
        if self.is_first_entry_wrong || has_lost_tail {
            return Ok(Some(Flaw::Index));
        }
        let needs_meta = self.has_meta_file || self.entries > 0;
        let is_sound = self.meta.is_some() && self.flushed() >= end.min(self.indexed());
        Ok(if needs_meta && !is_sound { Some(Flaw::Meta) } else { None })
    }

    fn flushed(&self) -> u64 {
        let flushed = self.meta.and_then(|meta| meta.flushed).unwrap_or(u64::MAX);
        let entries = (flushed / ENTRY_BYTES).saturating_sub(1);
        self.indexed().min(self.removed.saturating_add(entries))
    }

    /// The place of each item, if it has one that lies within a data file.
    pub(crate) fn locate(&self, numbers: Range<u64>) -> io::Result<Vec<Option<Location>>> {
        let mut locations = vec![None; (numbers.end - numbers.start) as usize];
        let known = numbers.start.max(self.removed)..numbers.end.min(self.end_of_index());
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

    pub(crate) fn read_entries(&self, positions: Range<u64>) -> io::Result<Vec<Entry>> {
        let mut bytes = vec![0; ((positions.end - positions.start) * ENTRY_BYTES) as usize];
        self.folder.read(&self.layout.index_name(), positions.start * ENTRY_BYTES, &mut bytes)?;
        Ok(bytes.as_chunks().0.iter().copied().map(Entry::decode).collect())
    }
}

/// How far the index of the table `name` reaches, whatever its items are. 0 if it has none.
pub fn indexed_end(folder: &dyn Folder, name: &str) -> io::Result<u64> {
    let sizes = folder.sizes();
    for index in [format!("{name}.cidx"), format!("{name}.ridx")] {
        if let Some(entries @ 1..) = sizes.get(&index).map(|size| size / ENTRY_BYTES) {
            let mut first = [0; ENTRY_BYTES as usize];
            folder.read(&index, 0, &mut first)?;
            return Ok(u64::from(Entry::decode(first).offset) + entries - 1);
        }
    }
    Ok(0)
}
