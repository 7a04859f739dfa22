//! File operations. Every call that changes or syncs a file is made here, so that tests can record it.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::error::{At, Result};
#[cfg(test)]
use crate::trace::{self, Call};

pub fn create_dir_all(path: &Path) -> Result<()> {
    fs::create_dir_all(path).at(path)?;
    #[cfg(test)]
    trace::record(Call::CreateDirAll(path.into()));
    Ok(())
}

pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    fs::write(path, contents).at(path)?;
    #[cfg(test)]
    trace::record(Call::Write(path.into(), contents.into()));
    Ok(())
}

pub fn hard_link(original: &Path, link: &Path) -> Result<()> {
    #[cfg(test)]
    if !trace::HAS_HARD_LINKS.get() {
        return Err(ErrorKind::Unsupported).at(link);
    }
    fs::hard_link(original, link).at(link)?;
    #[cfg(test)]
    trace::record(Call::Link { original: original.into(), link: link.into() });
    Ok(())
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).at(to)?;
    #[cfg(test)]
    trace::record(Call::Rename { from: from.into(), to: to.into() });
    Ok(())
}

/// Removes a file, if it exists.
pub fn remove_file(path: &Path) -> Result<()> {
    unless_absent(fs::remove_file(path)).at(path)?;
    #[cfg(test)]
    trace::record(Call::Remove(path.into()));
    Ok(())
}

/// Removes a directory, and fails unless it is empty.
pub fn remove_dir(path: &Path) -> Result<()> {
    fs::remove_dir(path).at(path)?;
    #[cfg(test)]
    trace::record(Call::Remove(path.into()));
    Ok(())
}

/// Removes a directory with all that is in it, if it exists.
pub fn remove_dir_all(path: &Path) -> Result<()> {
    unless_absent(fs::remove_dir_all(path)).at(path)?;
    #[cfg(test)]
    trace::record(Call::Remove(path.into()));
    Ok(())
}

/// Makes a directory's entries, or a file's contents, survive a power cut.
pub fn sync(path: &Path) -> Result<()> {
    sync_open(&File::open(path).at(path)?, path)
}

pub fn sync_open(file: &File, path: &Path) -> Result<()> {
    // Tests model what a sync makes durable, so they need not wait for the disk.
    #[cfg(test)]
    trace::record(Call::Sync(path.into()));
    if cfg!(test) { Ok(()) } else { file.sync_all().at(path) }
}

/// Whether anything has this name. A symbolic link counts, wherever it leads.
pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// The path itself if it exists, or else its nearest ancestor that does.
pub fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(path)
}

/// Fails if `path` is a symbolic link. The client's user could plant one, to have a repair that
/// runs as root work somewhere else.
pub fn refuse_link(path: &Path) -> Result<()> {
    if path.is_symlink() {
        let refusal = "it is a link, which a repair never makes or follows: remove it";
        return Err(io::Error::other(refusal)).at(path);
    }
    Ok(())
}

/// Turns "not found" into `None`.
pub fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
