//! Reads a table's items, in large reads if they are asked for in order.

use std::io;

use crate::format::{Codec, Location};
use crate::table::{CHUNK, Table};

const READ_AHEAD: usize = 1 << 20;
/// Far above the receipts of any block, and above the state history of any so far.
const MAX_ITEM_BYTES: usize = 512 << 20;
/// Snappy's best is a copy of 64 bytes in 3.
const MAX_RATIO: usize = 22;
/// The most bytes that state a snappy block's decoded length.
const PREAMBLE_BYTES: u32 = 5;

/// Reads items of one table.
pub struct Reader<'a> {
    table: &'a Table,
    /// It reads ahead up to this item.
    end: u64,
    first_located: u64,
    locations: Vec<Option<Location>>,
    window: Vec<u8>,
    window_at: Location,
    /// Whether the window has a bad sector.
    has_bad_sector: bool,
    item: Vec<u8>,
}

impl Table {
    /// A reader for items that are asked for in order, up to `end`. With 0 it reads no more than it
    /// is asked for.
    pub fn reader(&self, end: u64) -> Reader<'_> {
        Reader {
            table: self,
            end,
            first_located: 0,
            locations: Vec::new(),
            window: Vec::new(),
            window_at: Location { file: 0, start: 0, end: 0 },
            has_bad_sector: false,
            item: Vec::new(),
        }
    }
}

impl Reader<'_> {
    /// The item, unless it has no place or does not decode.
    pub fn get(&mut self, number: u64) -> io::Result<Option<&[u8]>> {
        if let Some(planned) = &self.table.planned {
            if !planned.items.contains(&number) {
                return Ok(None);
            }
            if planned.replaced.contains(number) {
                self.item = (planned.replacements)(number)?;
                return Ok(Some(&self.item));
            }
        }
        let Some(location) = self.locate(number)? else { return Ok(None) };
        let longest = match self.table.layout.codec {
            Codec::Snappy => return self.decompress(location),
            Codec::Opaque => MAX_ITEM_BYTES,
            Codec::Fixed(_) | Codec::Number => READ_AHEAD,
        };
        if location.len() > longest || !self.is_readable(location)? {
            return Ok(None);
        }
        self.stored(location).map(Some)
    }

    /// The item as it lies in its data file, unless it is longer than `longest`.
    pub fn get_stored(&mut self, number: u64, longest: usize) -> io::Result<Option<&[u8]>> {
        let Some(location) = self.locate(number)? else { return Ok(None) };
        if location.len() > longest || !self.is_readable(location)? {
            return Ok(None);
        }
        self.stored(location).map(Some)
    }

    fn is_readable(&mut self, location: Location) -> io::Result<bool> {
        self.stored(location)?;
        if !self.has_bad_sector {
            return Ok(true);
        }
        let name = self.table.layout.data_name(location.file);
        Ok(!self.table.folder.has_bad_sector(&name, location.start.into()..location.end.into()))
    }

    fn decompress(&mut self, location: Location) -> io::Result<Option<&[u8]>> {
        // A wrong entry can span a whole file, so the sizes must fit before all of it is read.
        let preamble = match location.len() {
            0..=READ_AHEAD => location,
            _ => Location { end: location.start + PREAMBLE_BYTES, ..location },
        };
        if decoded_length(self.stored(preamble)?, location.len()).is_none()
            || !self.is_readable(location)?
        {
            return Ok(None);
        }
        let mut item = std::mem::take(&mut self.item);
        let is_decoded = decompress(self.stored(location)?, &mut item);
        self.item = item;
        Ok(if is_decoded { Some(&self.item) } else { None })
    }

    pub(crate) fn locate(&mut self, number: u64) -> io::Result<Option<Location>> {
        let position = number.checked_sub(self.first_located);
        if let Some(known) = position.and_then(|position| self.locations.get(position as usize)) {
            return Ok(*known);
        }
        if number >= self.table.end() {
            return Ok(None);
        }
        self.locations = self.table.locate(number..self.end.clamp(number + 1, number + CHUNK))?;
        self.first_located = number;
        Ok(self.locations[0])
    }

    /// The bytes at a place that lies within its file.
    pub(crate) fn stored(&mut self, location: Location) -> io::Result<&[u8]> {
        let Location { file, start, end } = self.window_at;
        if location.file != file || location.start < start || location.end > end {
            self.fill(location)?;
        }
        Ok(&self.window[(location.start - self.window_at.start) as usize..][..location.len()])
    }

    fn fill(&mut self, location: Location) -> io::Result<()> {
        let in_file = self.locations.iter().flatten().filter(|later| later.file == location.file);
        let wanted = in_file.map(|later| later.end).max().unwrap_or(0);
        let ahead = wanted.min(location.start.saturating_add(READ_AHEAD as u32));
        let window_at = Location { end: location.end.max(ahead), ..location };
        self.window_at.end = self.window_at.start;
        self.window.resize(window_at.len(), 0);
        let name = self.table.layout.data_name(location.file);
        self.table.folder.read(&name, location.start.into(), &mut self.window)?;
        let bytes = window_at.start.into()..window_at.end.into();
        self.has_bad_sector = self.table.folder.has_bad_sector(&name, bytes);
        self.window_at = window_at;
        Ok(())
    }
}

/// Decodes an item of a compressed table into `item`, and tells whether it is a snappy block.
pub fn decompress(stored: &[u8], item: &mut Vec<u8>) -> bool {
    let Some(length) = decoded_length(stored, stored.len()) else { return false };
    item.resize(length, 0);
    snap::raw::Decoder::new().decompress(stored, item).is_ok()
}

/// The length that the start of a snappy block states, if a block of its size can have it.
fn decoded_length(start: &[u8], stored_length: usize) -> Option<usize> {
    let length = snap::raw::decompress_len(start).ok()?;
    let longest = MAX_ITEM_BYTES.min(stored_length.saturating_mul(MAX_RATIO));
    if length <= longest && stored_length <= snap::raw::max_compress_len(length) {
        Some(length)
    } else {
        None
    }
}
