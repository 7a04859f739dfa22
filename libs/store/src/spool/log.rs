//! The spool's write-ahead log: every commit that is held back, in order.
//!
//! The log is a folder of *segments*, one for each flush cycle. A segment is named after the offset
//! of its first frame, so the end of one names the next.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::frame::{self, Mark};
use crate::database::Change;
use crate::file::{directory_of, sync_directory};

/// A kill loses nothing that was appended. This bounds what a power cut loses.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);
const READ_BUFFER_BYTES: usize = 64 << 10;

pub struct Log {
    folder: PathBuf,
    /// The last segment, and the offset at which it starts.
    segment: File,
    segment_start: u64,
    end: Mark,
    frame: Vec<u8>,
    /// A sync runs on a thread of its own, so that no commit waits for the disk.
    sync: Option<JoinHandle<io::Result<()>>>,
    sync_began: Instant,
}

impl Log {
    /// Replaces any log in `folder` with an empty one.
    pub fn create(folder: &Path, start: Mark) -> io::Result<Self> {
        remove(folder)?;
        Self::open(folder, start.offset, start)
    }

    /// Opens the log for appending at `end`, and removes whatever comes after that.
    fn open(folder: &Path, segment_start: u64, end: Mark) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        sync_directory(directory_of(folder))?;
        remove_segments(folder, |start| start > segment_start)?;
        Ok(Self {
            folder: folder.into(),
            segment: open_segment(folder, segment_start, end.offset - segment_start)?,
            segment_start,
            end,
            frame: Vec::new(),
            sync: None,
            sync_began: Instant::now(),
        })
    }

    pub fn end(&self) -> Mark {
        self.end
    }

    /// Appends one commit. After a failure the log ends where it did before.
    pub fn append(&mut self, changes: &[Change]) -> io::Result<()> {
        self.sync_if_due()?;
        let end = frame::encode(self.end, changes, &mut self.frame)?;
        self.segment.write_all_at(&self.frame, self.end.offset - self.segment_start)?;
        self.end = end;
        Ok(())
    }

    fn sync_if_due(&mut self) -> io::Result<()> {
        let is_syncing = self.sync.as_ref().is_some_and(|sync| !sync.is_finished());
        if is_syncing || self.sync_began.elapsed() < SYNC_INTERVAL {
            return Ok(());
        }
        self.finish_sync()?;
        let segment = self.segment.try_clone()?;
        let thread = thread::Builder::new().name("sync spool".into());
        self.sync = Some(thread.spawn(move || segment.sync_data())?);
        self.sync_began = Instant::now();
        Ok(())
    }

    /// Has the next append fail, as after a failed sync.
    #[cfg(test)]
    pub fn fail_next_append(&mut self) {
        let sync = thread::spawn(|| Err(io::Error::other("the disk failed")));
        while !sync.is_finished() {
            thread::yield_now();
        }
        self.sync = Some(sync);
        self.sync_began -= SYNC_INTERVAL;
    }

    fn finish_sync(&mut self) -> io::Result<()> {
        let Some(sync) = self.sync.take() else { return Ok(()) };
        sync.join().map_err(|_| io::Error::other("syncing the spool panicked"))?
    }

    /// Starts a segment at the log's end, unless one starts there.
    pub fn start_segment(&mut self) -> io::Result<()> {
        if self.segment_start == self.end.offset {
            return Ok(());
        }
        self.finish_sync()?;
        self.segment.sync_data()?;
        self.segment = open_segment(&self.folder, self.end.offset, 0)?;
        self.segment_start = self.end.offset;
        Ok(())
    }

    /// Removes the segments before the one that starts at `mark`.
    pub fn remove_before(&self, mark: Mark) -> io::Result<()> {
        remove_segments(&self.folder, |start| start < mark.offset)
    }
}

/// Reads a log's commits, up to the first that is torn or corrupt.
pub struct LogReader {
    folder: PathBuf,
    /// None if the first segment is lost.
    segment: Option<BufReader<File>>,
    segment_start: u64,
    end: Mark,
}

impl LogReader {
    /// Starts at `start`, where a segment begins.
    pub fn new(folder: &Path, start: Mark) -> io::Result<Self> {
        let segment = read_segment(folder, start.offset)?;
        Ok(Self { folder: folder.into(), segment, segment_start: start.offset, end: start })
    }

    /// Leaves the next commit's [`frame::changes`] in `bytes`, and returns the offset of its end.
    pub fn read(&mut self, bytes: &mut Vec<u8>) -> io::Result<Option<u64>> {
        while let Some(segment) = &mut self.segment {
            match frame::read(self.end, segment, bytes) {
                Ok(Some(end)) => {
                    self.end = end;
                    return Ok(Some(end.offset));
                }
                Ok(None) => {}
                Err(error) if is_lost_data(&error) => {}
                Err(error) => return Err(error),
            }
            if self.segment_start == self.end.offset {
                break;
            }
            let Some(next) = read_segment(&self.folder, self.end.offset)? else { break };
            self.segment = Some(next);
            self.segment_start = self.end.offset;
        }
        Ok(None)
    }

    /// Cuts the log after the last commit that was read, and opens it for appending.
    pub fn into_log(self) -> io::Result<Log> {
        Log::open(&self.folder, self.segment_start, self.end).map_err(|error| {
            if reknit_disk::is_lost(&error) {
                let advice = "Delete this folder, which loses only the last minutes of a heal";
                io::Error::other(format!("{error}. {advice}"))
            } else {
                error
            }
        })
    }
}

/// Removes the log in `folder`, if there is one.
pub fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Whether a read met the end of the file or a bad sector.
fn is_lost_data(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::UnexpectedEof || reknit_disk::is_lost(error)
}

fn segment_path(folder: &Path, start: u64) -> PathBuf {
    folder.join(format!("{start:016x}"))
}

fn read_segment(folder: &Path, start: u64) -> io::Result<Option<BufReader<File>>> {
    match File::open(segment_path(folder, start)) {
        Ok(file) => Ok(Some(BufReader::with_capacity(READ_BUFFER_BYTES, file))),
        Err(error) if reknit_disk::is_lost(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Opens or creates a segment for writing, and durably cuts it to `len` bytes.
fn open_segment(folder: &Path, start: u64, len: u64) -> io::Result<File> {
    let path = segment_path(folder, start);
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    file.set_len(len)?;
    file.sync_data()?;
    sync_directory(folder)?;
    Ok(file)
}

fn remove_segments(folder: &Path, is_removed: impl Fn(u64) -> bool) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if u64::from_str_radix(&entry.file_name().to_string_lossy(), 16).is_ok_and(&is_removed) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
