//! Splits a log or a manifest into records, and tells a torn tail from damage.
//!
//! A crash leaves nothing of the log after the first bad chunk. So a bad chunk is damage exactly
//! if a sound chunk of the same log, or Pebble's mark of a closed log, comes after it.

use super::file::{BLOCK_SIZE, LEGACY_HEADER, LogFile, Position, RECYCLABLE_HEADER};
use crate::checksum::{Flip, Flipped, checksum, find_flip};
use crate::coding::u32_at;
use crate::engine::Engine;
use crate::error::{Error, Result};

const LENGTH_OFFSET: usize = 4;
/// The checksum covers everything from the chunk's type on.
const TYPE_OFFSET: usize = 6;
/// Bytes to read at a time, in whole blocks.
const READ_AHEAD: u64 = 32 * BLOCK_SIZE as u64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    /// Where its first chunk starts.
    pub offset: u64,
    pub payload: Position,
    pub length: u64,
}

pub(crate) enum Event {
    Record(Record),
    /// Something is unreadable here, and it is not the tail.
    Break {
        offset: u64,
    },
}

#[derive(Clone, Copy)]
struct Header {
    length: usize,
    payload_length: usize,
    is_first: bool,
    is_last: bool,
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let [.., low, high, kind] = *bytes.first_chunk::<LEGACY_HEADER>()?;
        let (length, part) = match kind {
            1..=4 => (LEGACY_HEADER, kind),
            5..=8 => (RECYCLABLE_HEADER, kind - 4),
            _ => return None,
        };
        let header = Self {
            length,
            payload_length: u16::from_le_bytes([low, high]).into(),
            is_first: matches!(part, 1 | 2),
            is_last: matches!(part, 1 | 4),
        };
        // Only a record's last chunk leaves room in its block.
        let fits = header.end() == bytes.len() || (header.is_last && header.end() < bytes.len());
        if fits { Some(header) } else { None }
    }

    fn end(self) -> usize {
        self.length + self.payload_length
    }
}

enum Chunk {
    Sound(Header),
    /// Pebble's mark at the end of a log that it closed.
    Closed,
    Bad,
}

pub(crate) struct Records<'a> {
    file: &'a LogFile,
    block: Vec<u8>,
    block_offset: u64,
    /// The file's bytes from `ahead_offset` on, and whether all of them could be read.
    ahead: Vec<u8>,
    ahead_offset: u64,
    is_ahead_whole: bool,
    position: usize,
    /// That of the first sound chunk. A file keeps to one framing.
    header_length: Option<usize>,
    payload: Vec<u8>,
    payload_limit: usize,
    has_bad_sector: bool,
    torn_at: Option<u64>,
    is_garbled: bool,
    is_done: bool,
}

impl<'a> Records<'a> {
    /// Keeps about the first `payload_limit` bytes of each record.
    pub fn new(file: &'a LogFile, payload_limit: usize) -> Self {
        Self {
            file,
            block: Vec::new(),
            block_offset: 0,
            ahead: Vec::new(),
            ahead_offset: 0,
            is_ahead_whole: true,
            position: 0,
            header_length: None,
            payload: Vec::new(),
            payload_limit,
            has_bad_sector: false,
            torn_at: None,
            is_garbled: false,
            is_done: false,
        }
    }

    /// The start of the last record's payload.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// After the last event: where the records end, if they do not end cleanly.
    pub fn torn_at(&self) -> Option<u64> {
        self.torn_at
    }

    /// Whether the last bad chunk has wrong bytes, and is not merely cut short or never written.
    pub fn is_garbled(&self) -> bool {
        self.is_garbled
    }

    pub fn next(&mut self) -> Result<Option<Event>> {
        let mut open: Option<Record> = None;
        self.payload.clear();
        while !self.is_done && self.reach_chunk()? {
            let offset = self.block_offset + self.position as u64;
            let start = open.map_or(offset, |record| record.offset);
            if offset == 0 && self.file.engine == Engine::RocksDb {
                refuse_other_framing(&self.block)?;
            }
            let header = match self.corrected_chunk() {
                Chunk::Sound(header) if header.is_first == open.is_none() => header,
                Chunk::Closed if open.is_none() => break,
                _ => return self.resynchronise(start),
            };
            self.header_length = Some(header.length);
            let payload =
                Position { offset: offset + header.length as u64, header_length: header.length };
            let record = open.get_or_insert(Record { offset, payload, length: 0 });
            record.length += header.payload_length as u64;
            if self.payload.len() < self.payload_limit {
                let chunk = &self.block[self.position..];
                self.payload.extend_from_slice(&chunk[header.length..header.end()]);
            }
            self.position += header.end();
            if header.is_last {
                return Ok(Some(Event::Record(*record)));
            }
        }
        self.is_done = true;
        self.torn_at = self.torn_at.or(open.map(|record| record.offset));
        Ok(None)
    }

    /// Skips the padding at the end of a block. False at the end of the file.
    fn reach_chunk(&mut self) -> Result<bool> {
        let rest = &self.block[self.position..];
        let room = BLOCK_SIZE - self.position;
        let is_blank = || rest.iter().take(LEGACY_HEADER).all(|byte| *byte == 0);
        let is_padding = room < LEGACY_HEADER || (room < RECYCLABLE_HEADER && is_blank());
        if rest.is_empty() || is_padding { self.load_next_block() } else { Ok(true) }
    }

    fn load_next_block(&mut self) -> Result<bool> {
        self.block_offset += self.block.len() as u64;
        self.position = 0;
        let remaining = self.file.size() - self.block_offset;
        if self.block_offset == self.ahead_offset + self.ahead.len() as u64 {
            self.ahead.resize(remaining.min(READ_AHEAD) as usize, 0);
            self.ahead_offset = self.block_offset;
            self.is_ahead_whole = self.file.read(self.ahead_offset, &mut self.ahead)?;
        }
        let length = remaining.min(BLOCK_SIZE as u64) as usize;
        self.block.resize(length, 0);
        if self.is_ahead_whole {
            let start = (self.block_offset - self.ahead_offset) as usize;
            self.block.copy_from_slice(&self.ahead[start..][..length]);
        } else {
            // A bad sector counts only once its own block is reached. The log may end before that.
            self.has_bad_sector |= !self.file.read(self.block_offset, &mut self.block)?;
        }
        Ok(length > 0)
    }

    fn chunk(&self) -> Chunk {
        let bytes = &self.block[self.position..];
        let Some(header) = Header::parse(bytes) else { return Chunk::Bad };
        if self.header_length.is_some_and(|length| length != header.length) {
            return Chunk::Bad;
        }
        if header.length == RECYCLABLE_HEADER {
            let (own, found) = (self.file.number as u32, u32_at(bytes, LEGACY_HEADER));
            if found == Some(own.wrapping_add(1)) && bytes[..TYPE_OFFSET] == [0; TYPE_OFFSET] {
                return Chunk::Closed;
            }
            if found != Some(own) {
                return Chunk::Bad;
            }
        }
        if has_checksum(bytes, header) { Chunk::Sound(header) } else { Chunk::Bad }
    }

    /// The next chunk, with one bit put back if that makes it sound.
    fn corrected_chunk(&mut self) -> Chunk {
        let chunk = self.chunk();
        if !matches!(chunk, Chunk::Bad) {
            return chunk;
        }
        for flip in suspects(&self.block[self.position..]) {
            let flip = flip.moved_by(self.position as u64);
            flip.apply(&mut self.block);
            if let sound @ Chunk::Sound(_) = self.chunk() {
                self.file.correct(flip.moved_by(self.block_offset));
                return sound;
            }
            flip.apply(&mut self.block);
        }
        Chunk::Bad
    }

    /// Moves on to the next record's first chunk, after a fault at `offset`.
    fn resynchronise(&mut self, offset: u64) -> Result<Option<Event>> {
        let rest = &self.block[self.position..];
        let is_between_records = offset == self.block_offset + self.position as u64;
        let is_unwritten = is_between_records && rest.starts_with(&[0; LEGACY_HEADER]);
        self.is_garbled = !is_unwritten
            && rest.first_chunk::<LEGACY_HEADER>().is_some_and(|[.., low, high, _]| {
                let end = LEGACY_HEADER + usize::from(u16::from_le_bytes([*low, *high]));
                end <= rest.len() || self.block.len() == BLOCK_SIZE
            });
        let mut log_goes_on = false;
        while self.position < self.block.len() || self.load_next_block()? {
            match self.chunk() {
                Chunk::Sound(header) if header.is_first => {
                    return Ok(Some(Event::Break { offset }));
                }
                Chunk::Sound(header) => {
                    log_goes_on = true;
                    self.position += header.end();
                }
                Chunk::Closed => {
                    log_goes_on = true;
                    break;
                }
                Chunk::Bad if self.is_block_of_older_log() => self.position = self.block.len(),
                Chunk::Bad => self.position += 1,
            }
        }
        self.is_done = true;
        if log_goes_on || self.has_bad_sector {
            return Ok(Some(Event::Break { offset }));
        }
        self.torn_at = Some(offset);
        Ok(None)
    }

    /// A recycled file still holds the log that it was before, beyond what was written since.
    fn is_block_of_older_log(&self) -> bool {
        self.position == 0
            && Header::parse(&self.block).is_some_and(|header| has_checksum(&self.block, header))
    }
}

/// With some options, RocksDB begins a log with a chunk of another type.
fn refuse_other_framing(block: &[u8]) -> Result<()> {
    let Some([.., low, high, kind]) = block.first_chunk::<LEGACY_HEADER>() else { return Ok(()) };
    let (option, length) = match kind {
        9 => ("wal_compression", LEGACY_HEADER),
        130 => ("track_and_verify_wals", LEGACY_HEADER),
        131 => ("track_and_verify_wals", RECYCLABLE_HEADER),
        _ => return Ok(()),
    };
    let payload_length = u16::from_le_bytes([*low, *high]).into();
    let header = Header { length, payload_length, is_first: true, is_last: true };
    if header.end() <= block.len() && has_checksum(block, header) {
        return Err(Error::Unsupported(format!("the option {option}")));
    }
    Ok(())
}

fn has_checksum(chunk: &[u8], header: Header) -> bool {
    u32_at(chunk, 0) == Some(checksum(&chunk[TYPE_OFFSET..header.end()]))
}

/// The bits whose flip might have spoilt a chunk. The checksum cannot point at one in the length or
/// type, because those decide what it covers.
fn suspects(chunk: &[u8]) -> Vec<Flip> {
    if chunk.len() < LEGACY_HEADER {
        return Vec::new();
    }
    let Some(stored) = u32_at(chunk, 0) else { return Vec::new() };
    let header_bits = LENGTH_OFFSET as u64 * 8..LEGACY_HEADER as u64 * 8;
    let mut suspects: Vec<_> =
        header_bits.map(|bit| Flip { offset: bit / 8, mask: 1 << (bit % 8) }).collect();
    match Header::parse(chunk)
        .and_then(|header| find_flip(&chunk[TYPE_OFFSET..header.end()], stored))
    {
        Some(Flipped::Data(flip)) => suspects.push(flip.moved_by(TYPE_OFFSET as u64)),
        Some(Flipped::Checksum(flip)) => suspects.push(flip),
        None => {}
    }
    suspects
}
