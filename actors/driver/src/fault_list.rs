//! Lists the faults of one task in a file, as far as there is room.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::Serialize;
use tracing::warn;

use crate::workspace::{Workspace, unless_absent};

/// For all lists together: about five million faults. The disk may be the one that the client needs.
const MAX_LIST_BYTES: u64 = 1 << 30;

/// One task's part of `faults.jsonl`. Its methods block.
pub struct FaultList {
    workspace: Arc<Workspace>,
    /// None if further faults are only counted.
    path: Option<PathBuf>,
    file: Option<BufWriter<File>>,
    listed: u64,
    unlisted: u64,
}

impl FaultList {
    /// The list of the task with this number. It replaces that of any earlier attempt.
    pub fn new(workspace: &Arc<Workspace>, task: usize) -> Self {
        let mut list = Self::counting_only(workspace);
        let path = workspace.list(task);
        if unless_absent(fs::remove_file(&path)).is_ok() {
            list.path = Some(path);
        }
        list
    }

    pub(crate) fn counting_only(workspace: &Arc<Workspace>) -> Self {
        Self { workspace: workspace.clone(), path: None, file: None, listed: 0, unlisted: 0 }
    }

    /// Adds `fault` as a line of JSON.
    pub fn add(&mut self, fault: &impl Serialize) {
        let is_full = self.workspace.list_bytes.load(Ordering::Relaxed) >= MAX_LIST_BYTES;
        if is_full || self.path.is_none() {
            self.unlisted += 1;
            return;
        }
        self.listed += 1;
        if let Err(error) = self.write(fault) {
            self.give_up(&error);
        }
    }

    /// Syncs the list, so that a checkpoint can count on it. Gives how many faults it lacks.
    pub fn close(mut self) -> u64 {
        if let Some(file) = &mut self.file
            && let Err(error) = file.flush().and_then(|()| file.get_ref().sync_data())
        {
            self.give_up(&error);
        }
        self.unlisted
    }

    fn write(&mut self, fault: &impl Serialize) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(BufWriter::new(File::create(path)?)),
        };
        let mut line = serde_json::to_vec(fault)?;
        line.push(b'\n');
        self.workspace.list_bytes.fetch_add(line.len() as u64, Ordering::Relaxed);
        file.write_all(&line)
    }

    /// Removes the whole list, since it may end in half a line, and stops all other lists too.
    fn give_up(&mut self, error: &io::Error) {
        if self.workspace.list_bytes.swap(MAX_LIST_BYTES, Ordering::Relaxed) < MAX_LIST_BYTES {
            warn!(%error, "further faults are counted, but not listed");
        }
        self.file = None;
        if let Some(path) = self.path.take() {
            fs::remove_file(path).ok();
        }
        self.unlisted += std::mem::take(&mut self.listed);
    }
}
