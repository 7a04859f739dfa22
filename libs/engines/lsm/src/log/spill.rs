//! Lets a scan read large WALs in key order without a system call for each entry.
//!
//! A WAL holds its entries in the order of writing, so neighbouring keys lie far apart. Once scans
//! have read enough of them singly, every segment is copied in key order to a temporary file, which
//! all later scans share. That file is only a cache: whatever goes wrong with it, the entries are
//! read from the WAL.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use reknit_disk::ScratchFolder;

use super::segment::Segment;
use crate::checksum::checksum;
use crate::error::Result;

/// Groups for each segment that scans read from the WAL before the copy is made. A few short scans
/// cost less than the copy would.
const GROUPS_BEFORE_COPY: usize = 16;
const WRITE_BUFFER: usize = 1 << 20;
/// What a scan reads of the copy at first, and how much more with each further read in order.
const FIRST_READ: usize = 16 << 10;
const READ_GROWTH: usize = 4;

/// The sorted copy of a database's WALs, made when it is first needed.
#[derive(Default)]
pub(crate) struct Spill {
    folder: ScratchFolder,
    groups_read: AtomicUsize,
    /// Holds `None` if the attempt failed.
    copy: OnceLock<Option<SortedCopy>>,
}

impl Spill {
    /// Makes no copy if the temporary directory lies in one of the `protected` ones.
    pub fn outside(protected: &[&Path]) -> Self {
        Self { folder: ScratchFolder::outside(protected), ..Self::default() }
    }

    pub fn is_enabled(&self) -> bool {
        self.folder.is_set()
    }

    /// Counts a group that a scan wants. One scan makes the copy, and the others wait for it.
    fn copy_if_due(&self, segments: &[Segment]) -> Option<&SortedCopy> {
        if !self.is_enabled() {
            return None;
        }
        if self.groups_read.fetch_add(1, Ordering::Relaxed) < GROUPS_BEFORE_COPY * segments.len() {
            return None;
        }
        self.copy.get_or_init(|| SortedCopy::write(&self.folder, segments).ok()).as_ref()
    }
}

/// The rows of every group, end to end, in a file without a name.
struct SortedCopy {
    file: File,
    /// By segment, then by group.
    groups: Vec<Vec<CopiedGroup>>,
}

struct CopiedGroup {
    offset: u64,
    /// Zero for a group that was not copied.
    length: u32,
    checksum: u32,
}

impl CopiedGroup {
    fn bytes(&self) -> Range<u64> {
        self.offset..self.offset + u64::from(self.length)
    }
}

impl SortedCopy {
    fn write(folder: &ScratchFolder, segments: &[Segment]) -> io::Result<Self> {
        let wal_bytes: u64 = segments.iter().map(|own| own.approximate_size(&[], &[])).sum();
        // Rows are longer than the WAL's entries, by their trailers.
        let mut file = BufWriter::with_capacity(WRITE_BUFFER, folder.file(2 * wal_bytes)?);
        let (mut span, mut rows, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
        let mut groups = Vec::new();
        let mut offset = 0;
        for segment in segments {
            span.clear();
            let mut copied = Vec::with_capacity(segment.groups.len());
            for group in 0..segment.groups.len() {
                rows.clear();
                // One large value is one large read already, and may be hundreds of MB.
                if !segment.is_oversized(group) {
                    segment
                        .read_group_through(&mut span, group, &mut rows, &mut scratch)
                        .map_err(io::Error::other)?;
                    file.write_all(&rows)?;
                }
                let length = rows.len() as u32;
                copied.push(CopiedGroup { offset, length, checksum: checksum(&rows) });
                offset += u64::from(length);
            }
            groups.push(copied);
        }
        Ok(Self { file: file.into_inner()?, groups })
    }
}

/// Reads one segment's groups for one scan.
pub(crate) struct GroupReader<'a> {
    spill: &'a Spill,
    segments: &'a [Segment],
    /// The position of its own among `segments`.
    position: usize,
    /// The last group that the scan can need. It reads no further ahead.
    last_group: usize,
    /// Bytes of the copy, from `buffer_offset` on.
    buffer: Vec<u8>,
    buffer_offset: u64,
    largest_read: usize,
}

impl<'a> GroupReader<'a> {
    /// For a scan that ends before the key `to`. An empty one means no end.
    pub fn new(
        spill: &'a Spill,
        segments: &'a [Segment],
        position: usize,
        to: &[u8],
        largest_read: usize,
    ) -> Self {
        let groups = &segments[position].groups;
        let last_group = if to.is_empty() { groups.len() } else { groups.position(to) };
        Self {
            spill,
            segments,
            position,
            last_group,
            buffer: Vec::new(),
            buffer_offset: 0,
            largest_read,
        }
    }

    pub fn segment(&self) -> &'a Segment {
        &self.segments[self.position]
    }

    /// Replaces `rows` with a group's, as those of a block without restart points.
    pub fn read(&mut self, group: usize, rows: &mut Vec<u8>) -> Result<()> {
        rows.clear();
        match self.read_copy(group) {
            Some(copied) => {
                rows.extend_from_slice(copied);
                Ok(())
            }
            None => self.segment().read_group(group, rows),
        }
    }

    /// `None` if the group must be read from the WAL.
    fn read_copy(&mut self, group: usize) -> Option<&[u8]> {
        if self.segment().is_oversized(group) {
            return None;
        }
        let copy = self.spill.copy_if_due(self.segments)?;
        let groups = &copy.groups[self.position];
        let wanted = groups[group].bytes();
        let buffered = self.buffer_offset..self.buffer_offset + self.buffer.len() as u64;
        if wanted.start < buffered.start || wanted.end > buffered.end {
            // Reads grow only while the scan goes on in order, since many want only a few keys.
            let is_in_order = (buffered.start..=buffered.end).contains(&wanted.start);
            let grown = if is_in_order { READ_GROWTH * self.buffer.len() } else { 0 };
            let ahead = grown.max(FIRST_READ).min(self.largest_read);
            let last = groups.get(self.last_group).or(groups.last())?.bytes().end;
            let end = (wanted.start + ahead as u64).min(last).max(wanted.end);
            self.buffer.resize((end - wanted.start) as usize, 0);
            self.buffer_offset = wanted.start;
            if copy.file.read_exact_at(&mut self.buffer, wanted.start).is_err() {
                self.buffer.clear();
                return None;
            }
        }
        let start = (wanted.start - self.buffer_offset) as usize;
        let rows = &self.buffer[start..][..groups[group].length as usize];
        if checksum(rows) == groups[group].checksum { Some(rows) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use reknit_disk::Disk;

    use super::*;
    use crate::engine::Engine;
    use crate::key::{Trailer, kind};
    use crate::log::file::{BLOCK_SIZE, LEGACY_HEADER, LogFile, Position};
    use crate::log::segment::SegmentBuilder;

    /// 2,000 entries in no order. Only indexing reads chunk headers, so these are filler.
    fn segments_in(directory: &Path) -> Vec<Segment> {
        let entry = |id: u16| {
            let key = id.wrapping_mul(40_503).to_be_bytes();
            [&[kind::SET, 2], &key[..], &[95], &[id as u8; 95]].concat()
        };
        let payload: Vec<u8> = (0..2_000).flat_map(entry).collect();
        let chunks = payload.chunks(BLOCK_SIZE - LEGACY_HEADER);
        let wal: Vec<u8> = chunks.flat_map(|chunk| [&[9; LEGACY_HEADER], chunk].concat()).collect();
        let path = directory.join("000001.log");
        std::fs::write(&path, wal).unwrap();
        let file =
            LogFile::open(&Disk::default(), &path, Engine::Pebble, 1, false).unwrap().unwrap();
        let mut builder = SegmentBuilder::new(Arc::new(file), path);
        let first = Position { offset: LEGACY_HEADER as u64, header_length: LEGACY_HEADER };
        for (id, entry) in (0..).zip(payload.chunks(100)) {
            builder.add(
                None,
                &entry[2..4],
                Trailer::new(id, kind::SET),
                first.advanced_by(id * 100),
                100,
            );
        }
        builder.take()
    }

    fn scan(spill: &Spill, segments: &[Segment]) -> Vec<Vec<u8>> {
        let mut reader = GroupReader::new(spill, segments, 0, &[0x80], 16 << 10);
        let read = |group| {
            let mut rows = Vec::new();
            reader.read(group, &mut rows).unwrap();
            rows
        };
        (0..segments[0].groups.len()).map(read).collect()
    }

    #[test]
    fn scans_agree_with_a_sound_corrupt_or_impossible_copy() {
        let directory = tempfile::tempdir().unwrap();
        let segments = segments_in(directory.path());
        let expected = scan(&Spill::default(), &segments);

        let spill = Spill { folder: ScratchFolder::at(directory.path()), ..Spill::default() };
        assert_eq!(scan(&spill, &segments), expected);
        let copy = &spill.copy.get().unwrap().as_ref().unwrap().file;
        copy.write_all_at(b"corruption", 10_000).unwrap();
        copy.set_len(100_000).unwrap();
        assert_eq!(scan(&spill, &segments), expected);

        let spill = Spill {
            folder: ScratchFolder::at(&directory.path().join("absent")),
            ..Spill::default()
        };
        assert_eq!(scan(&spill, &segments), expected);
        assert!(spill.copy.get().unwrap().is_none());
    }
}
