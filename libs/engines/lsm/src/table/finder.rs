//! Finds a table's blocks without its index.
//!
//! Blocks lie end to end, and each ends in its own checksum. So from a block's start, its end is
//! the first place where the next four bytes are the checksum of all before. After a damaged
//! stretch, every place that looks like a start is tried.

use xxhash_rust::xxh3::Xxh3Default;

use super::block::{self, BLOCK_TRAILER, Handle};
use super::block_checksum::{BlockChecksum, with_last_byte};
use super::meta::TableMeta;
use super::store::Store;
use super::window::{LARGEST_READ, Window};
use crate::checksum::{self, Algorithm};
use crate::coding::{take_varint, u32_at};
use crate::compression::Compression;
use crate::engine::Engine;
use crate::error::Result;
use crate::key::TRAILER_LENGTH;

/// How far the end of a block is sought when its start is a guess. Blocks have 4 to 32 KiB.
const GUESSED_BLOCK_LIMIT: u64 = 64 << 10;
/// Fruitless searches may cover this many times the file, and a little more for small ones. That
/// keeps the time linear whatever the file holds.
const EFFORT: u64 = 16;
const MIN_EFFORT: u64 = 16 << 20;
/// One of its blocks has eight times as many false starts.
const MIN_ROCKSDB_EFFORT: u64 = 128 << 20;
/// How much of a file is examined at a time.
const PIECE: u64 = 8 << 10;
/// Enough to see a compressor's header and the first row's lengths.
const START_LENGTH: usize = 12;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

pub(super) struct Finder<'a> {
    store: &'a Store,
    meta: &'a TableMeta,
    pub checksum: BlockChecksum,
    size: u64,
    effort: u64,
    window: Window,
}

impl<'a> Finder<'a> {
    /// `checksum` is the footer's, if that is sound.
    pub fn new(
        store: &'a Store,
        meta: &'a TableMeta,
        size: u64,
        checksum: Option<BlockChecksum>,
    ) -> Result<Self> {
        let is_rocksdb = store.engine == Engine::RocksDb;
        let least = if is_rocksdb { MIN_ROCKSDB_EFFORT } else { MIN_EFFORT };
        let (effort, window) = (size.saturating_mul(EFFORT).max(least), Window::new(LARGEST_READ));
        let mut finder =
            Self { store, meta, checksum: checksum.unwrap_or_default(), size, effort, window };
        if is_rocksdb && checksum.is_none() {
            finder.checksum = finder.guess_checksum()?;
        }
        Ok(finder)
    }

    /// Tries each kind on the first block. If that is lost too, it takes the database's usual kind.
    fn guess_checksum(&mut self) -> Result<BlockChecksum> {
        let kinds = [Algorithm::Xxh3, Algorithm::Crc32c].map(BlockChecksum::plain);
        for checksum in kinds {
            self.checksum = checksum;
            if self.block_at(0, 16 * GUESSED_BLOCK_LIMIT)?.is_some() {
                return Ok(checksum);
            }
        }
        // A context is the difference at the end of the first block, and the second confirms it.
        let length = self.size.min(GUESSED_BLOCK_LIMIT) as usize;
        let (start, mut contents) =
            (self.window.read(self.store, self.meta, 0, length)?.to_vec(), Vec::new());
        for end in (BLOCK_TRAILER as usize..=length)
            .filter(|end| is_whole_block(&start[..*end], &mut contents))
        {
            let (covered, stored) =
                (&start[..end - 4], u32_at(&start, end - 4).unwrap_or_default());
            for plain in kinds {
                self.checksum =
                    BlockChecksum { context: stored.wrapping_sub(plain.of(covered, 0)), ..plain };
                if self.effort > 0 && self.block_at(end as u64, GUESSED_BLOCK_LIMIT)?.is_some() {
                    return Ok(self.checksum);
                }
            }
        }
        Ok(BlockChecksum::plain(self.store.usual_algorithm))
    }

    /// The first sound block at or after `offset`, which is where one should start.
    pub fn next_block(&mut self, offset: u64) -> Result<Option<Handle>> {
        // A search to the end of the file must leave effort for the guesses.
        let limit =
            if self.effort > self.size * EFFORT / 2 { self.size } else { GUESSED_BLOCK_LIMIT };
        if let Some(handle) = self.block_at(offset, limit)? {
            return Ok(Some(handle));
        }
        for start in offset + 1..self.size.saturating_sub(START_LENGTH as u64) {
            if self.effort == 0 {
                break;
            }
            let bytes = self.window.read(self.store, self.meta, start, START_LENGTH)?;
            if looks_like_start(self.store.engine, bytes)
                && let Some(handle) = self.block_at(start, GUESSED_BLOCK_LIMIT)?
            {
                return Ok(Some(handle));
            }
        }
        Ok(None)
    }

    fn block_at(&mut self, offset: u64, limit: u64) -> Result<Option<Handle>> {
        let end = self.size.min(offset + limit);
        let (mut sum, addend) =
            (RunningSum::new(self.checksum.algorithm), self.checksum.addend(offset));
        let mut start = offset;
        while start + BLOCK_TRAILER <= end {
            let length = (end - start).min(PIECE) as usize;
            let bytes = self.window.read(self.store, self.meta, start, length)?;
            let candidates = length - 4;
            let mut summed = 0;
            for position in (0..candidates).filter(|at| Compression::known(bytes[*at]).is_some()) {
                sum.add(&bytes[summed..position]);
                summed = position;
                if u32_at(bytes, position + 1)
                    == Some(sum.ended_by(bytes[position]).wrapping_add(addend))
                {
                    return Ok(Some(Handle { offset, length: start + position as u64 - offset }));
                }
            }
            sum.add(&bytes[summed..candidates]);
            start += candidates as u64;
        }
        self.effort = self.effort.saturating_sub(start - offset);
        Ok(None)
    }
}

/// The checksum of a block whose end is not known yet.
enum RunningSum {
    Crc32c(u32),
    Xxh3(Box<Xxh3Default>),
}

impl RunningSum {
    fn new(algorithm: Algorithm) -> Self {
        match algorithm {
            Algorithm::Crc32c => Self::Crc32c(0),
            Algorithm::Xxh3 => Self::Xxh3(Box::default()),
        }
    }

    fn add(&mut self, bytes: &[u8]) {
        match self {
            Self::Crc32c(crc) => *crc = crc32c::crc32c_append(*crc, bytes),
            Self::Xxh3(hasher) => hasher.update(bytes),
        }
    }

    fn ended_by(&self, compression: u8) -> u32 {
        match self {
            Self::Crc32c(crc) => checksum::mask(crc32c::crc32c_append(*crc, &[compression])),
            Self::Xxh3(hasher) => with_last_byte(hasher.digest(), compression),
        }
    }
}

/// Whether `stored` has the form of a block with its trailer, whatever its checksum.
fn is_whole_block(stored: &[u8], contents: &mut Vec<u8>) -> bool {
    Compression::known(stored[stored.len() - BLOCK_TRAILER as usize]).is_some()
        && matches!(block::unpack(stored, contents), Ok(true))
        && contents.len() > TRAILER_LENGTH
        && block::has_first_restart(contents)
        && block::for_each_row(contents, None, |_, _| Some(())).is_some()
}

/// A block's first row shares nothing, and its key has at least a trailer.
fn looks_like_start(engine: Engine, bytes: &[u8]) -> bool {
    let is_first_row =
        |row: &[u8]| matches!(row, [0, own, ..] if usize::from(*own) >= TRAILER_LENGTH);
    let mut packed = bytes;
    if is_first_row(bytes) || take_varint(&mut packed).is_none() {
        return is_first_row(bytes);
    }
    first_snappy_literal(packed).is_some_and(is_first_row)
        || engine == Engine::RocksDb
            && (packed.starts_with(&ZSTD_MAGIC)
                || first_lz4_literal(packed).is_some_and(is_first_row))
}

fn first_snappy_literal(packed: &[u8]) -> Option<&[u8]> {
    let (tag, rest) = packed.split_first().filter(|(tag, _)| *tag & 3 == 0)?;
    let length_bytes = usize::from(tag >> 2).saturating_sub(59);
    rest.get(length_bytes..)
}

/// A token counts up to 14 literals. More are counted in further bytes, of which the last is not 255.
fn first_lz4_literal(packed: &[u8]) -> Option<&[u8]> {
    let (token, rest) = packed.split_first()?;
    match token >> 4 {
        0 | 1 => None,
        15 => rest.get(rest.iter().position(|byte| *byte != u8::MAX)? + 1..),
        _ => Some(rest),
    }
}
