//! Sound files for a table. A data file that needs no change stays as it is.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use reknit_kv::CancellationToken;

use crate::folder::at;
use crate::format::{Codec, ENTRY_BYTES, Entry, Meta};
use crate::numbers::Numbers;
use crate::planned::{Planned, Replacements};
use crate::reader::Reader;
use crate::table::Table;

/// geth starts a new data file at this size.
const FILE_BYTES: u32 = 2_000_000_000;
/// Items to write between two looks at the cancellation token, each of which takes a mutex.
const ITEMS_PER_POLL: u64 = 64;

/// Adjoining items, and the data files that hold them.
#[derive(Debug, Clone)]
struct Piece {
    items: Range<u64>,
    first_file: u16,
    /// The items must reach this file, so that the next piece follows it. None for the last piece.
    last_file: Option<u16>,
    is_kept: bool,
}

/// The plan for a table's new files. Making it writes nothing.
pub struct Rewrite {
    table: Table,
    planned: Planned,
    pieces: Vec<Piece>,
    copied_bytes: u64,
    blanks: u64,
}

impl Rewrite {
    /// A table of just the `items`. One that is neither `replaced` nor has a place is left blank,
    /// so that geth keeps those after it.
    pub fn plan(
        table: &Table,
        items: Range<u64>,
        replaced: &Numbers,
        replacements: Replacements,
    ) -> io::Result<Self> {
        let kept = if items.start < table.removed {
            // The numbers before the first file may be too few for what was removed.
            Vec::new()
        } else {
            whole_files(table, items.clone(), replaced)?
        };
        let mut rewrite = Self {
            table: table.clone(),
            planned: Planned { items: items.clone(), replaced: replaced.clone(), replacements },
            pieces: fill_gaps(kept, items),
            copied_bytes: 0,
            blanks: 0,
        };
        if table.was_reset() && rewrite.planned.items.start == table.removed {
            // The number of the first file is all that shows the loss of the items before it.
            rewrite.pieces[0].first_file = table.first_file;
        }
        for piece in rewrite.pieces.iter().filter(|piece| !piece.is_kept) {
            let mut reader = table.reader(piece.items.end);
            for number in piece.items.clone().filter(|number| !replaced.contains(*number)) {
                match reader.locate(number)? {
                    Some(location) => rewrite.copied_bytes += location.len() as u64,
                    None => rewrite.blanks += 1,
                }
            }
        }
        Ok(rewrite)
    }

    /// The table that it replaces.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The same plan, for only the items before `end`.
    pub fn ending_at(&self, end: u64) -> io::Result<Self> {
        let Planned { items, replaced, replacements } = self.planned.clone();
        Self::plan(&self.table, items.start.min(end)..end, &replaced, replacements)
    }

    /// The table as it will read once it is written.
    pub fn preview(&self) -> Table {
        let mut table = self.table.clone();
        table.planned = Some(self.planned.clone());
        table
    }

    /// How many items it leaves blank.
    pub fn blanks(&self) -> u64 {
        self.blanks
    }

    /// The space that the new files take, without the items that are replaced.
    pub fn bytes(&self) -> u64 {
        let items: u64 = self.pieces.iter().map(|piece| piece.items.end - piece.items.start).sum();
        self.copied_bytes + self.blanks * self.blank().len() as u64 + (items + 1) * ENTRY_BYTES
    }

    /// The items that show whether it was written well: all in new data files, and the first and
    /// the last of each other file.
    pub fn to_read_back(&self) -> Numbers {
        let mut numbers = Numbers::default();
        for Piece { items, is_kept, .. } in &self.pieces {
            if *is_kept {
                numbers.insert(items.start);
                numbers.insert(items.end - 1);
            } else {
                numbers.insert_range(items.clone());
            }
        }
        numbers
    }

    /// The items that it copies to new data files as they are, or leaves blank there.
    pub fn copied(&self) -> Numbers {
        let mut numbers = Numbers::default();
        for piece in self.pieces.iter().filter(|piece| !piece.is_kept) {
            numbers.insert_range(piece.items.clone());
        }
        numbers.without(&self.planned.replaced)
    }

    /// The files that have no place in the new table, whether they exist or not.
    pub fn outdated(&self) -> BTreeSet<String> {
        let layout = self.table.layout;
        let is_kept = |file: &&u16| {
            self.pieces.iter().any(|piece| piece.is_kept && piece.first_file == **file)
        };
        let data = self.table.files.keys().filter(|file| !is_kept(file));
        let data = data.map(|file| layout.data_name(*file));
        data.chain([layout.index_name(), layout.meta_name()]).collect()
    }

    /// Writes the new files to `folder`, and syncs none. A geth before v1.15 reads no flush mark.
    pub fn write(
        &self,
        folder: &Path,
        has_flush_mark: bool,
        cancel: &CancellationToken,
    ) -> io::Result<()> {
        let index_path = folder.join(self.table.layout.index_name());
        let mut index = BufWriter::new(File::create(&index_path).map_err(at(&index_path))?);
        let mut index_bytes = 0;
        let mut add = |entry: Entry| {
            if (index_bytes / ENTRY_BYTES).is_multiple_of(ITEMS_PER_POLL) && cancel.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            index_bytes += ENTRY_BYTES;
            index.write_all(&entry.encode()).map_err(at(&index_path))
        };
        let in_files = |number: u64| number.saturating_sub(self.table.offset);
        let first = &self.pieces[0];
        add(Entry { file: first.first_file, offset: in_files(first.items.start) as u32 })?;
        for piece in &self.pieces {
            let reader = &mut self.table.reader(piece.items.end);
            if !piece.is_kept {
                self.write_data(folder, piece, reader, &mut add)?;
                continue;
            }
            for number in piece.items.clone() {
                let location = reader.locate(number)?.ok_or_else(changed)?;
                add(Entry { file: location.file, offset: location.end })?;
            }
        }
        index.flush().map_err(at(&index_path))?;

        let tail = in_files(self.planned.items.start);
        let flushed = if has_flush_mark { Some(index_bytes) } else { None };
        let meta = Meta { tail, flushed };
        let meta_path = folder.join(self.table.layout.meta_name());
        fs::write(&meta_path, meta.encode()).map_err(at(&meta_path))
    }

    fn write_data(
        &self,
        folder: &Path,
        piece: &Piece,
        reader: &mut Reader<'_>,
        add: &mut dyn FnMut(Entry) -> io::Result<()>,
    ) -> io::Result<()> {
        let path = |file: u16| folder.join(self.table.layout.data_name(file));
        let create =
            |file: u16| File::create(path(file)).map(BufWriter::new).map_err(at(&path(file)));
        let mut end = Entry { file: piece.first_file, offset: 0 };
        let mut data = create(end.file)?;
        for number in piece.items.clone() {
            let files_left = piece.last_file.map(|last| u64::from(last - end.file));
            let is_full = end.offset >= FILE_BYTES && files_left != Some(0);
            let must_move_on = files_left == Some(piece.items.end - number);
            if is_full || must_move_on {
                data.flush().map_err(at(&path(end.file)))?;
                end = Entry { file: end.file.checked_add(1).ok_or_else(too_large)?, offset: 0 };
                data = create(end.file)?;
            }
            let stored = self.stored(number, reader)?;
            data.write_all(&stored).map_err(at(&path(end.file)))?;
            let offset = u64::from(end.offset) + stored.len() as u64;
            end.offset = offset.try_into().map_err(|_| too_large())?;
            add(end)?;
        }
        data.flush().map_err(at(&path(end.file)))
    }

    fn stored(&self, number: u64, reader: &mut Reader<'_>) -> io::Result<Vec<u8>> {
        if self.planned.replaced.contains(number) {
            let value = (self.planned.replacements)(number)?;
            return Ok(match self.table.layout.codec {
                Codec::Snappy => snap::raw::Encoder::new().compress_vec(&value)?,
                Codec::Fixed(_) | Codec::Number | Codec::Opaque => value,
            });
        }
        match reader.locate(number)?.filter(|location| self.table.layout.fits(*location)) {
            Some(location) => Ok(reader.stored(location)?.to_vec()),
            None => Ok(self.blank()),
        }
    }

    fn blank(&self) -> Vec<u8> {
        match self.table.layout.codec {
            // One zero byte, compressed, which no reader takes for a value.
            Codec::Snappy if self.table.layout.is_optional => vec![1, 0, 0],
            Codec::Snappy | Codec::Number | Codec::Opaque => vec![0],
            Codec::Fixed(size) => vec![0; size as usize],
        }
    }
}

/// The data files whose items follow each other from the first byte on, and are all to stay.
fn whole_files(table: &Table, items: Range<u64>, replaced: &Numbers) -> io::Result<Vec<Piece>> {
    let mut pieces: Vec<Piece> = Vec::new();
    let mut spoilt = BTreeSet::new();
    let mut reader = table.reader(items.end);
    let mut previous_end = 0;
    for number in table.removed..items.end.min(table.end()) {
        let Some(location) = reader.locate(number)? else { continue };
        match pieces.last_mut() {
            Some(piece) if piece.first_file == location.file => {
                if piece.items.end != number || previous_end != location.start {
                    spoilt.insert(location.file);
                }
                piece.items.end = number + 1;
            }
            Some(piece) if piece.first_file > location.file => {
                spoilt.insert(piece.first_file);
            }
            _ => {
                let file = location.file;
                let items = number..number + 1;
                pieces.push(Piece {
                    items,
                    first_file: file,
                    last_file: Some(file),
                    is_kept: true,
                });
                if location.start > 0 {
                    spoilt.insert(file);
                }
            }
        }
        if replaced.contains(number) || !table.layout.fits(location) {
            spoilt.insert(location.file);
        }
        previous_end = location.end;
    }
    pieces.retain(|piece| !spoilt.contains(&piece.first_file) && piece.items.end > items.start);
    Ok(pieces)
}

/// Gives the other items the file numbers between the `kept` files. geth wants each number used,
/// so a file that leaves too few or too many of them is written anew as well.
fn fill_gaps(kept: Vec<Piece>, items: Range<u64>) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::new();
    for file in kept {
        let (start, first_file) = match pieces.last() {
            Some(last) => (last.items.end, last.first_file + 1),
            None => {
                let count = file.items.start.saturating_sub(items.start);
                let files = count.min(file.first_file.into()) as u16;
                (items.start.min(file.items.start), file.first_file - files)
            }
        };
        let count = file.items.start - start;
        let files = u64::from(file.first_file - first_file);
        if files > count || count > 0 && files == 0 {
            continue;
        }
        if count > 0 {
            let (items, last_file) = (start..file.items.start, Some(file.first_file - 1));
            pieces.push(Piece { items, first_file, last_file, is_kept: false });
        }
        pieces.push(file);
    }
    let (start, first_file) = match pieces.last() {
        Some(last) => (last.items.end, last.first_file.saturating_add(1)),
        None => (items.start, 0),
    };
    if start < items.end || pieces.is_empty() {
        pieces.push(Piece { items: start..items.end, first_file, last_file: None, is_kept: false });
    }
    pieces
}

fn changed() -> io::Error {
    io::Error::other("the freezer has changed since it was checked")
}

fn too_large() -> io::Error {
    io::Error::other("the items do not fit in the freezer's data files")
}
