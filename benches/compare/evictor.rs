//! Stands in for a database that is larger than memory.

use std::fs::{self, File};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use rustix::fs::{Advice, fadvise};

const INTERVAL: Duration = Duration::from_millis(100);

/// Does `work` while the files in `folder` are dropped from the page cache again and again.
pub fn without_page_cache<T>(folder: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let file = File::open(entry?.path())?;
        file.sync_all()?;
        files.push(file);
    }
    let evict = move || files.iter().try_for_each(|file| fadvise(file, 0, None, Advice::DontNeed));
    evict()?;
    let (running, ended) = mpsc::channel::<()>();
    let evictor = std::thread::spawn(move || {
        while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            evict()?;
        }
        rustix::io::Result::Ok(())
    });
    let result = work();
    drop(running);
    evictor.join().expect("the evictor does not panic")?;
    result
}
