//! Fills the page cache in file order.
//!
//! parity-db tells the kernel that its reads are random, so a cold walk would fault on every page.

use std::fs::{self, File};
use std::io;
use std::num::NonZeroU64;
use std::path::Path;

use rustix::fs::{Advice, fadvise};
use tokio_util::sync::CancellationToken;

/// The kernel cuts one piece of advice down to the disk's read-ahead size, by default this.
const STEP: u64 = 128 << 10;

/// Reads the indexes and then the tables in `folder`, up to half of the machine's memory.
pub fn read_ahead(folder: &Path, cancel: &CancellationToken) -> io::Result<()> {
    let system = rustix::system::sysinfo();
    let mut steps_left = system.totalram as u64 / 2 * u64::from(system.mem_unit) / STEP;
    let entries: Vec<_> = fs::read_dir(folder)?.collect::<Result<_, _>>()?;
    for kind in ["index_", "table_"] {
        let is_of_kind =
            |entry: &&fs::DirEntry| entry.file_name().to_string_lossy().starts_with(kind);
        for entry in entries.iter().filter(is_of_kind) {
            let file = File::open(entry.path())?;
            for offset in (0..file.metadata()?.len()).step_by(STEP as usize) {
                if steps_left == 0 || cancel.is_cancelled() {
                    return Ok(());
                }
                steps_left -= 1;
                fadvise(&file, offset, NonZeroU64::new(STEP), Advice::WillNeed)?;
            }
        }
    }
    Ok(())
}
