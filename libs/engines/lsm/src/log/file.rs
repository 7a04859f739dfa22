//! The bytes of a log, with the bits that were found flipped put back.

use std::ops::Range;
use std::path::Path;

use parking_lot::RwLock;
use reknit_disk::{Disk, ReadOnlyFile};

use crate::checksum::Flip;
use crate::engine::Engine;
use crate::error::{At, Result};

/// The size of a log's blocks. No chunk crosses from one to the next.
pub(crate) const BLOCK_SIZE: usize = 32 << 10;
/// The size of a chunk's header: checksum, length and type.
pub(crate) const LEGACY_HEADER: usize = 7;
/// The size of a header that also has the log's number.
pub(crate) const RECYCLABLE_HEADER: usize = 11;

/// A place in a record's payload. The payload goes on after the chunk header of each next block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    pub offset: u64,
    pub header_length: usize,
}

impl Position {
    pub fn advanced_by(self, distance: u64) -> Self {
        let block = BLOCK_SIZE as u64;
        let header = self.header_length as u64;
        // No payload starts a block, so such an offset is the end of the block before.
        let room = self.offset.next_multiple_of(block) - self.offset;
        let headers = match distance.checked_sub(room) {
            Some(beyond) => 1 + beyond / (block - header),
            None => 0,
        };
        Self { offset: self.offset + distance + headers * header, ..self }
    }

    /// The bytes of the file that `length` bytes of payload take, with the headers among them.
    pub fn span(self, length: usize) -> Range<u64> {
        let start = self.advanced_by(0).offset;
        match length.checked_sub(1) {
            Some(last) => start..self.advanced_by(last as u64).offset + 1,
            None => start..start,
        }
    }

    /// Turns the bytes of a [`Self::span`] into its payload.
    pub fn remove_headers(self, bytes: &mut Vec<u8>) {
        let in_first_block = BLOCK_SIZE - self.advanced_by(0).offset as usize % BLOCK_SIZE;
        let mut kept = in_first_block.min(bytes.len());
        for block in (in_first_block..bytes.len()).step_by(BLOCK_SIZE) {
            let payload = block + self.header_length..bytes.len().min(block + BLOCK_SIZE);
            bytes.copy_within(payload.clone(), kept);
            kept += payload.len();
        }
        bytes.truncate(kept);
    }
}

pub(crate) struct LogFile {
    pub engine: Engine,
    pub number: u64,
    file: ReadOnlyFile,
    /// The whole file, which spares a system call for each entry.
    held: Option<Vec<u8>>,
    flips: RwLock<Vec<Flip>>,
}

impl LogFile {
    /// `None` if the file is absent.
    pub fn open(
        disk: &Disk,
        path: &Path,
        engine: Engine,
        number: u64,
        hold: bool,
    ) -> Result<Option<Self>> {
        let Some(file) = disk.open(path).at(path)? else { return Ok(None) };
        let mut held = None;
        if hold {
            let mut bytes = vec![0; file.size() as usize];
            if file.read(0, &mut bytes).at(path)? {
                held = Some(bytes);
            }
        }
        Ok(Some(Self { engine, number, file, held, flips: RwLock::default() }))
    }

    pub fn size(&self) -> u64 {
        self.file.size()
    }

    pub fn is_held(&self) -> bool {
        self.held.is_some()
    }

    pub fn flips(&self) -> Vec<Flip> {
        self.flips.read().clone()
    }

    pub fn correct(&self, flip: Flip) {
        self.flips.write().push(flip);
    }

    /// Tells whether every byte could be read.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<bool> {
        let span = offset..offset + buffer.len() as u64;
        let held =
            self.held.as_ref().and_then(|all| all.get(span.start as usize..span.end as usize));
        let is_whole = match held {
            Some(bytes) => {
                buffer.copy_from_slice(bytes);
                true
            }
            None => self.file.read(offset, buffer).at(self.file.path())?,
        };
        let flips = self.flips.read();
        for flip in flips.iter().filter(|flip| span.contains(&flip.offset)) {
            buffer[(flip.offset - offset) as usize] ^= flip.mask;
        }
        Ok(is_whole)
    }

    /// Replaces `output` with `length` bytes of a payload, and tells whether all could be read.
    pub fn read_payload(
        &self,
        start: Position,
        length: usize,
        output: &mut Vec<u8>,
    ) -> Result<bool> {
        let span = start.span(length);
        output.resize((span.end - span.start) as usize, 0);
        let is_whole = self.read(span.start, output)?;
        start.remove_headers(output);
        Ok(is_whole)
    }
}
