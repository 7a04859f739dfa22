//! Stops writing before the disk is full.
//!
//! parity-db writes sparse files through memory maps, long after a commit returns. On a full disk
//! that is no error but a SIGBUS, so the room for those writes is checked in advance.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::Error;

const MIB: u64 = 1 << 20;
const MIN_RESERVE: u64 = 8 * MIB;
/// More than parity-db's queue and log can hold, with the table pages that they dirty.
const MAX_RESERVE: u64 = 512 * MIB;
/// A key may dirty a page of the index.
const BYTES_PER_KEY: u64 = 4096;

/// An upper bound on what may be committed and not yet written. It grows with use, so that a
/// small job needs little room.
#[derive(Default)]
pub(crate) struct Reserve(AtomicU64);

impl Reserve {
    /// Fails unless the disk has room for a commit of values with these lengths.
    pub fn admit(&self, folder: &Path, lengths: impl Iterator<Item = usize>) -> Result<(), Error> {
        // A value is written to the log, and then to its table.
        let cost: u64 = lengths.map(|length| BYTES_PER_KEY + 2 * length as u64).sum();
        let needed = (MIN_RESERVE + self.0.load(Ordering::Relaxed) + cost).min(MAX_RESERVE);
        let free = free_bytes(folder).map_err(Error::io(folder))?;
        if free < needed {
            let free_mib = free / MIB;
            let needed_mib = needed.div_ceil(MIB);
            return Err(Error::DiskFull { path: folder.into(), free_mib, needed_mib });
        }
        self.0.fetch_add(cost, Ordering::Relaxed);
        Ok(())
    }
}

/// Whether the disk keeps a reserve if a file of `bytes` is written.
pub(crate) fn has_room(folder: &Path, bytes: u64) -> io::Result<bool> {
    Ok(free_bytes(folder)? >= bytes + (MIN_RESERVE + bytes).min(MAX_RESERVE))
}

fn free_bytes(folder: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(folder)?;
    // Some file systems report no size at all.
    Ok(if disk.f_blocks == 0 { u64::MAX } else { disk.f_bavail.saturating_mul(disk.f_frsize) })
}
