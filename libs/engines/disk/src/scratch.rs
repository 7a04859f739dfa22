//! Temporary files for what would not fit in memory.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// The default place. `/tmp` is often held in memory.
const TEMPORARY_DIRECTORY: &str = "/var/tmp";
/// Free space that a file must leave, since the disk may be the one that a repair needs.
const RESERVED_BYTES: u64 = 1 << 30;

/// A place for files without a name. The default is none, in which no file can be made.
#[derive(Clone, Default)]
pub struct ScratchFolder(Option<PathBuf>);

impl ScratchFolder {
    /// This folder.
    pub fn at(folder: &Path) -> Self {
        Self(Some(folder.to_owned()))
    }

    /// The temporary directory, unless that lies in one of the `protected` ones.
    pub fn outside(protected: &[&Path]) -> Self {
        let chosen = std::env::var_os("TMPDIR").filter(|path| !path.is_empty());
        let chosen = PathBuf::from(chosen.unwrap_or(TEMPORARY_DIRECTORY.into()));
        let is_outside = |directory: &PathBuf| {
            let mut protected = protected.iter().map(|path| path.canonicalize());
            protected.all(|path| path.is_ok_and(|path| !directory.starts_with(path)))
        };
        Self(chosen.canonicalize().ok().filter(is_outside))
    }

    /// Whether there is such a place.
    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    /// A new file, if there is room for it to grow to `bytes`.
    pub fn file(&self, bytes: u64) -> io::Result<File> {
        let folder = self.0.as_ref().ok_or(ErrorKind::NotFound)?;
        if free_bytes(folder)? < bytes.saturating_add(RESERVED_BYTES) {
            return Err(ErrorKind::StorageFull.into());
        }
        tempfile::tempfile_in(folder)
    }
}

/// The space that is left on the disk of `folder`, for others than the superuser.
pub fn free_bytes(folder: &Path) -> io::Result<u64> {
    let space = rustix::fs::statvfs(folder)?;
    Ok(space.f_bavail.saturating_mul(space.f_frsize))
}
