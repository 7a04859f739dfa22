//! The old files that repairs keep, so that they can be undone.

use std::fs;
use std::path::{Path, PathBuf};

use reknit_exchange::Exchange;

use crate::error::Error;
use crate::location::Location;

/// The files that all repairs of one database have replaced. The client uses none of them, so it
/// may be running.
#[derive(Debug)]
#[non_exhaustive]
pub struct KeptFiles {
    /// The folders that hold them.
    pub folders: Vec<PathBuf>,
    /// Their size.
    pub bytes: u64,
    location: Location,
}

impl KeptFiles {
    pub(crate) fn list(location: Location) -> Result<Self, Error> {
        let mut folders: Vec<PathBuf> = Vec::new();
        for exchange in Exchange::all(&location.database)? {
            folders.push(exchange.folder().to_owned());
            folders.extend(exchange.staging_dirs().into_iter().filter(|folder| folder.exists()));
        }
        let bytes = folders.iter().map(|folder| size_of_tree(folder)).sum();
        Ok(Self { folders, bytes, location })
    }

    /// Deletes them. No repair can be undone afterwards. Blocks.
    pub fn delete(&self) -> Result<(), Error> {
        self.location.ensure_no_unfinished_repair()?;
        Exchange::clear_scratch(&self.location.database).map_err(Error::of_exchange)?;
        for exchange in Exchange::all(&self.location.database)? {
            exchange.remove().map_err(Error::of_exchange)?;
        }
        Ok(())
    }
}

/// Links are not followed.
fn size_of_tree(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => size_of_tree(&entry.path()),
        other => other.map_or(0, |metadata| metadata.len()),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
}
