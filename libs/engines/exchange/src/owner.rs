//! Gives new files the owner and mode of the client's own, so that a repair as root leaves a
//! database that the client's user can open.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use crate::disk;
use crate::error::{At, Error};

/// The user, group and mode of a file or folder.
#[derive(Clone, Copy, Debug)]
pub struct Owner {
    user: u32,
    group: u32,
    mode: u32,
}

impl Owner {
    /// Reads the user, group and mode of `path`.
    pub fn of(path: &Path) -> Result<Self, Error> {
        let metadata = fs::metadata(path).at(path)?;
        Ok(Self { user: metadata.uid(), group: metadata.gid(), mode: metadata.mode() & 0o7777 })
    }

    /// Turns a folder's owner into one for a file in it, by dropping the execute bits.
    pub fn for_file(self) -> Self {
        Self { mode: self.mode & 0o666, ..self }
    }

    /// Gives this user, group and mode to `path`, and syncs it. Fails if `path` is a symbolic link.
    pub fn adopt(self, path: &Path) -> Result<(), Error> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty()).at(path)?);
        self.apply_to(&file).at(path)?;
        disk::sync_open(&file, path)
    }

    /// Writes and syncs a file that appears whole or not at all. The caller syncs its directory.
    pub(crate) fn write_file(self, path: &Path, contents: &[u8]) -> Result<(), Error> {
        let temporary = path.with_added_extension("tmp");
        disk::remove_file(&temporary)?;
        disk::write(&temporary, contents)?;
        self.adopt(&temporary)?;
        disk::rename(&temporary, path)
    }

    fn apply_to(self, file: &File) -> io::Result<()> {
        let metadata = file.metadata()?;
        if (metadata.uid(), metadata.gid()) != (self.user, self.group) {
            fchown(file, Some(self.user), Some(self.group))?;
        }
        if metadata.mode() & 0o7777 != self.mode {
            file.set_permissions(Permissions::from_mode(self.mode))?;
        }
        Ok(())
    }
}
