//! What a check has just found, so that the repair that follows it need not check again.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::checkpoint::Checkpoint;
use crate::session::Session;

/// A failing disk spoils bytes and leaves no trace in the files' stamps, so findings grow stale.
const MAX_AGE: Duration = Duration::from_secs(3600);
/// Deep enough for the tables of a freezer in a database's folder.
const MAX_DEPTH: usize = 3;

/// The checkpoint of a check that ended, and found damage.
#[derive(Serialize, Deserialize)]
pub struct Recent<F> {
    pub checkpoint: Checkpoint<F>,
    pub ended: SystemTime,
    /// As [`change_stamp`] gave it before the check began.
    pub change_stamp: u64,
}

impl<F> Recent<F> {
    /// How long ago it ended, if it still stands for a check of this subject.
    pub fn age_if_valid(&self, subject: u64, change_stamp: u64) -> Option<Duration> {
        let is_same = self.checkpoint.subject == subject && self.change_stamp == change_stamp;
        self.ended.elapsed().ok().filter(|age| is_same && *age <= MAX_AGE)
    }
}

/// A digest of when each of the client's files last changed. Unlike a time of modification, no
/// program can set that back. Blocks.
pub fn change_stamp(session: &Session) -> u64 {
    // No later check takes the findings of these.
    if session.setup.quick || session.setup.live {
        return 0;
    }
    let folders = session.location.databases().chain(&session.setup.ancient);
    folders.map(|folder| stamp_below(folder, MAX_DEPTH)).fold(0, u64::wrapping_add)
}

fn stamp_below(folder: &Path, depth: usize) -> u64 {
    let stamp = |entry: fs::DirEntry| {
        // A repair may create the locks.
        let file = fs::metadata(entry.path()).ok().filter(|_| !entry.path().ends_with("LOCK"))?;
        if file.is_dir() {
            return Some(stamp_below(&entry.path(), depth.checked_sub(1)?));
        }
        let numbers = [file.ino(), file.ctime() as u64, file.ctime_nsec() as u64];
        Some(xxh3_64(numbers.map(u64::to_le_bytes).as_flattened()))
    };
    // A sum, because a folder lists its files in no fixed order.
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(stamp)
        .fold(0, u64::wrapping_add)
}
