//! What a client writes to while it runs, besides its engines' files.

use std::path::PathBuf;

/// How a file is held still.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Treatment {
    /// It says how far other files reach, so it is copied before them.
    CopyFirst,
    /// Its size matters, so it is copied.
    Copy,
    /// It only grows, and the copied files say how much of it counts. It is kept open.
    Pin,
}

/// The files that a live check must hold still, or do without.
pub struct MovingParts {
    /// Folders whose files are written before the database that refers to them.
    pub folders: Vec<PathBuf>,
    /// How to hold a file of this name in one of those.
    pub treatment: fn(&str) -> Treatment,
    /// Files and folders beside the database that cannot be held still, and that are not checked.
    pub left_out: Vec<PathBuf>,
    /// What `Setup::ancient` names, if it is set.
    pub ancient: Option<PathBuf>,
}

impl Default for MovingParts {
    fn default() -> Self {
        Self {
            folders: Vec::new(),
            treatment: |_| Treatment::Pin,
            left_out: Vec::new(),
            ancient: None,
        }
    }
}
