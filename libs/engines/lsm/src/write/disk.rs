//! The file operations that a swap and its annexes share.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::error::{At, Result};

/// The folder, in a database or beside an annex's files, with a numbered folder for each swap.
pub const REPAIRS: &str = "reknit-repair";
pub const NEW: &str = "new";
pub const OLD: &str = "old";

/// The number of the next swap in `parent`, or 1.
pub fn next_number(parent: &Path) -> Result<u32> {
    let repairs = parent.join(REPAIRS);
    refuse_link(&repairs)?;
    let entries = unless_absent(fs::read_dir(&repairs)).at(&repairs)?.into_iter().flatten();
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    Ok(names.filter_map(|name| name.parse::<u16>().ok()).max().map_or(0, u32::from) + 1)
}

/// The client's user could plant a link, to have a repair that runs as root work somewhere else.
pub fn refuse_link(path: &Path) -> Result<()> {
    if path.is_symlink() {
        let refusal = "it is a link, which a repair never makes or follows: remove it";
        return Err(io::Error::other(refusal)).at(path);
    }
    Ok(())
}

/// A file that is absent has moved already.
pub fn move_all(names: &[&String], from: &Path, to: &Path) -> Result<()> {
    for folder in [from, to] {
        let kept = folder.ancestors().position(|above| above.ends_with(REPAIRS));
        folder.ancestors().take(kept.map_or(0, |depth| depth + 1)).try_for_each(refuse_link)?;
    }
    for name in names.iter().filter(|name| exists(&from.join(name))) {
        fs::rename(from.join(name), to.join(name)).at(&to.join(name))?;
    }
    sync(to)?;
    sync(from)
}

/// A link counts, wherever it leads.
pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

pub fn sync(folder: &Path) -> Result<()> {
    File::open(folder).and_then(|folder| folder.sync_all()).at(folder)
}

pub fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The folder itself, or the nearest above it that exists.
pub fn nearest(folder: &Path) -> &Path {
    folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder)
}

/// The device that holds `folder`, and the bytes that are free on it.
pub fn free_space(folder: &Path) -> Result<(u64, u64), crate::Error> {
    let folder = nearest(folder);
    let system = rustix::fs::statvfs(folder).at(folder)?;
    let device = std::os::unix::fs::MetadataExt::dev(&fs::metadata(folder).at(folder)?);
    Ok((device, system.f_bavail.saturating_mul(system.f_frsize)))
}
