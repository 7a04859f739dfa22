//! Reads the parts of a sparse file that are not zeros.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;

/// An index page.
const BLOCK: usize = 512;
const READ_BYTES: u64 = 256 << 10;

/// Visits each block that is not all zeros, with its offset. A copy that has filled the holes gives
/// the same blocks.
pub fn for_each_block(file: &File, mut visit: impl FnMut(u64, &[u8])) -> io::Result<()> {
    try_for_each_block(file, 0..u64::MAX, |offset, block| {
        visit(offset, block);
        Ok(())
    })
}

/// As [`for_each_block`], within `offsets`, which start at a block.
pub fn try_for_each_block(
    file: &File,
    offsets: Range<u64>,
    mut visit: impl FnMut(u64, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let len = file.metadata()?.len().min(offsets.end);
    let mut buffer: Vec<u8> = Vec::new();
    let mut offset = offsets.start;
    while offset < len {
        offset = match seek(file, SeekFrom::Data(offset)) {
            Ok(data) => data - data % BLOCK as u64,
            Err(Errno::NXIO) => break,
            Err(errno) => return Err(errno.into()),
        };
        let hole = seek(file, SeekFrom::Hole(offset))?.next_multiple_of(BLOCK as u64);
        let end = hole.max(offset + BLOCK as u64).min(len);
        while offset < end {
            buffer.resize(READ_BYTES.min(end - offset) as usize, 0);
            file.read_exact_at(&mut buffer, offset)?;
            for block in buffer.chunks(BLOCK) {
                if block != [0; BLOCK] {
                    visit(offset, block)?;
                }
                offset += block.len() as u64;
            }
        }
    }
    Ok(())
}
