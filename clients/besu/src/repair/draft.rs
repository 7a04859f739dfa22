//! A repair's writes, staged in reknit's own folder and shown over Besu's files.

use std::collections::BTreeSet;
use std::path::Path;

use alloy_primitives::B256;
use reknit_driver::{Error, FaultCounts};
use reknit_ethereum::Patch;
use reknit_lsm::Layer;

use crate::files::Files;

/// A clone is a point to go back to.
#[derive(Clone)]
pub struct Draft {
    /// Without the patch.
    pub original: Files,
    /// With all that has been flushed.
    pub files: Files,
    pub patch: Patch,
    pub layer: Layer,
    pub written: FaultCounts,
    /// Each continues "The repair will".
    pub steps: Vec<String>,
    /// The spans of blocks that had a fault, or were written to.
    pub spans: BTreeSet<u64>,
    pub lost_head: Option<LostHead>,
}

/// A block that the pointer named, and that no source had.
#[derive(Clone)]
pub struct LostHead {
    pub hash: B256,
    /// The step that points elsewhere.
    pub step: String,
}

impl Draft {
    pub fn new(files: &Files, folder: &Path) -> Self {
        let (layer, written, steps, spans) = Default::default();
        let patch = Patch::new(&files.database, folder);
        Self {
            original: files.clone(),
            files: files.clone(),
            patch,
            layer,
            written,
            steps,
            spans,
            lost_head: None,
        }
    }

    /// Makes all writes so far show in [`Self::files`]. Blocks.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.layer = self.patch.flush()?;
        self.files = self.original.with(&self.layer);
        Ok(())
    }

    /// Forgets all that was written since `earlier` was cloned from it.
    pub fn go_back_to(&mut self, earlier: &Self) {
        self.clone_from(earlier);
        self.patch.roll_back(self.layer.clone());
    }
}
