//! Finds items again in the data files, where the index has lost them.
//!
//! A snappy block states its decoded length, so its end can be found, and no item spans two files.
//! What that yields is a guess, until the caller has judged the item.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use reknit_kv::CancellationToken;

use crate::format::{Codec, Location};
use crate::numbers::Numbers;
use crate::relocations::{Recorder, Relocations};
use crate::table::Table;

const BUFFER_BYTES: usize = 1 << 20;

/// Gives the size of an item that does not state its own.
pub type SizeOf<'a> = dyn FnMut(u64) -> io::Result<Option<u32>> + 'a;

impl Table {
    /// This table, with the places that the data files suggest for the `lost` items. `needed` are
    /// all that it should have, and `scratch` is an empty file. `size_of` gives the sizes of
    /// [`Codec::Opaque`] items.
    pub fn salvage(
        &self,
        lost: &Numbers,
        needed: Range<u64>,
        scratch: File,
        size_of: &mut SizeOf<'_>,
        cancel: &CancellationToken,
    ) -> io::Result<Self> {
        let mut recorder = Recorder::new(scratch);
        let mut scanner = Scanner { table: self, size_of, cancel, buffer: Vec::new(), at: (0, 0) };
        for run in lost.runs() {
            let start = self.start_of(&run, &needed)?;
            let stop = match start {
                Some((number, file, offset)) => {
                    scanner.forwards(number..run.end, file, offset, &mut recorder)?
                }
                None => Some(Stop { number: 0, after_file: None }),
            };
            if let Some(stop) = stop
                && run.end >= needed.end
            {
                scanner.backwards(stop.number..run.end, stop.after_file, &mut recorder)?;
            }
        }
        let mut table = self.clone();
        table.relocations = Some(recorder.finish()?);
        Ok(table)
    }

    /// Forgets the guesses for `wrong` items, and for the hidden ones if that for `tail` is wrong.
    pub fn reject(&mut self, wrong: &Numbers, tail: u64) {
        let Some(relocations) = &mut self.relocations else { return };
        let mut numbers = relocations.numbers.without(wrong);
        if !numbers.contains(tail) {
            numbers = numbers.without(&(0..tail).into());
        }
        relocations.numbers = Arc::new(numbers);
    }

    /// How many items it has found again, from `tail` on.
    pub fn salvaged(&self, tail: u64) -> u64 {
        let count = |found: &Relocations| found.numbers.without(&(0..tail).into()).len();
        self.relocations.as_ref().map_or(0, count)
    }

    /// An item at or before the run, and the file and offset at which it starts.
    fn start_of(
        &self,
        run: &Range<u64>,
        needed: &Range<u64>,
    ) -> io::Result<Option<(u64, u16, u32)>> {
        if run.start > needed.start {
            let previous = self.locate(run.start - 1..run.start)?[0];
            return Ok(previous.map(|previous| (run.start, previous.file, previous.end)));
        }
        if self.has_index {
            return Ok(Some((self.removed, self.first_file, 0)));
        }
        let starts_at_first = !self.layout.is_prunable || needed.start == self.offset;
        Ok(if starts_at_first { Some((self.offset, 0, 0)) } else { None })
    }
}

/// Where a scan met something that is no item.
struct Stop {
    number: u64,
    after_file: Option<u16>,
}

struct Scanner<'a, 's> {
    table: &'a Table,
    size_of: &'a mut SizeOf<'s>,
    cancel: &'a CancellationToken,
    buffer: Vec<u8>,
    /// The file and offset of the buffer.
    at: (u16, u64),
}

impl Scanner<'_, '_> {
    fn forwards(
        &mut self,
        numbers: Range<u64>,
        mut file: u16,
        mut offset: u32,
        recorder: &mut Recorder,
    ) -> io::Result<Option<Stop>> {
        for number in numbers {
            if self.table.files.get(&file) == Some(&offset.into()) {
                (file, offset) = (file.wrapping_add(1), 0);
            }
            let Some(location) = self.item_at(Some(number), file, offset)? else {
                return Ok(Some(Stop { number, after_file: Some(file) }));
            };
            recorder.record(number, location)?;
            offset = location.end;
        }
        Ok(None)
    }

    /// Numbers whole files from the table's end.
    fn backwards(
        &mut self,
        mut numbers: Range<u64>,
        after_file: Option<u16>,
        recorder: &mut Recorder,
    ) -> io::Result<()> {
        let table = self.table;
        let files = table.files.iter().rev().take_while(|(file, _)| Some(**file) > after_file);
        for (file, size) in files {
            let count = self.count_items(*file, *size, numbers.clone())?;
            let Some(count) = count.filter(|count| *count <= numbers.end - numbers.start) else {
                return Ok(());
            };
            self.forwards(numbers.end - count..numbers.end, *file, 0, recorder)?;
            numbers.end -= count;
        }
        Ok(())
    }

    /// How many items fill a file, the last of which is the last of `numbers`.
    fn count_items(
        &mut self,
        file: u16,
        size: u64,
        numbers: Range<u64>,
    ) -> io::Result<Option<u64>> {
        let (mut count, mut bytes): (u64, u64) = (0, 0);
        while bytes < size {
            // Only a sum counts here, so items that do not state their sizes can be taken backwards.
            let number = numbers.end.checked_sub(count + 1).filter(|own| numbers.contains(own));
            let Some(location) = self.item_at(number, file, bytes as u32)? else { return Ok(None) };
            bytes = location.end.into();
            count += 1;
        }
        Ok(Some(count))
    }

    fn item_at(
        &mut self,
        number: Option<u64>,
        file: u16,
        start: u32,
    ) -> io::Result<Option<Location>> {
        let end = match self.table.layout.codec {
            Codec::Opaque => {
                let size = number.map(&mut self.size_of).transpose()?.flatten();
                size.map(|size| u64::from(start) + u64::from(size))
            }
            Codec::Fixed(size) => Some(u64::from(start) + u64::from(size)),
            Codec::Number => self.peek(file, start.into())?.and_then(|[first, ..]| match first {
                ..0x80 => Some(u64::from(start) + 1),
                0x80..=0xa0 => Some(u64::from(start) + 1 + u64::from(first - 0x80)),
                _ => None,
            }),
            Codec::Snappy => self.end_of_block(file, start.into())?,
        };
        let end = end.filter(|end| Some(end) <= self.table.files.get(&file));
        Ok(end.and_then(|end| Some(Location { file, start, end: end.try_into().ok()? })))
    }

    /// Adds up the lengths of a block's elements, without decoding it.
    fn end_of_block(&mut self, file: u16, mut offset: u64) -> io::Result<Option<u64>> {
        let Some(preamble) = self.peek(file, offset)? else { return Ok(None) };
        let Ok(length) = snap::raw::decompress_len(&preamble) else { return Ok(None) };
        offset += preamble.iter().take_while(|byte| **byte >= 0x80).count() as u64 + 1;
        let mut decoded = 0;
        while decoded < length as u64 {
            let Some(element) = self.peek(file, offset)? else { return Ok(None) };
            let (stored, produced) = element_sizes(element);
            offset += stored;
            decoded += produced;
        }
        Ok(if decoded == length as u64 { Some(offset) } else { None })
    }

    /// Five bytes, with zeros for those past the end. None if all are.
    fn peek(&mut self, file: u16, offset: u64) -> io::Result<Option<[u8; 5]>> {
        let mut bytes = [0; 5];
        let size = self.table.files.get(&file).copied().unwrap_or(0);
        let Some(left @ 1..) = size.checked_sub(offset) else { return Ok(None) };
        let count = left.min(bytes.len() as u64);
        let buffered = self.at.1..self.at.1 + self.buffer.len() as u64;
        if file != self.at.0 || offset < buffered.start || offset + count > buffered.end {
            if self.cancel.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            self.buffer.resize(left.min(BUFFER_BYTES as u64) as usize, 0);
            self.table.folder.read(&self.table.layout.data_name(file), offset, &mut self.buffer)?;
            self.at = (file, offset);
        }
        let count = count as usize;
        bytes[..count].copy_from_slice(&self.buffer[(offset - self.at.1) as usize..][..count]);
        Ok(Some(bytes))
    }
}

/// The bytes that a literal or a copy takes, and those that it yields.
fn element_sizes([tag, extra @ ..]: [u8; 5]) -> (u64, u64) {
    let upper = u64::from(tag >> 2);
    match tag & 3 {
        0 if upper < 60 => (upper + 2, upper + 1),
        0 => {
            let width = upper - 59;
            let length = (u64::from(u32::from_le_bytes(extra)) & ((1 << (8 * width)) - 1)) + 1;
            (1 + width + length, length)
        }
        1 => (2, (upper & 7) + 4),
        2 => (3, upper + 1),
        _ => (5, upper + 1),
    }
}
