//! The files of one freezer.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use reknit_disk::{Disk, is_lost};

/// Files that nothing writes to.
pub trait Folder: Send + Sync {
    /// Each file's name and size.
    fn sizes(&self) -> BTreeMap<String, u64>;

    /// Fills `bytes` from a part of a file that [`Self::sizes`] shows to exist. Bad sectors read
    /// as filler.
    fn read(&self, name: &str, offset: u64, bytes: &mut [u8]) -> io::Result<()>;

    /// Whether a read has met a bad sector among these bytes of a file.
    fn has_bad_sector(&self, _name: &str, _bytes: Range<u64>) -> bool {
        false
    }
}

/// A folder on disk. One that does not exist has no files.
pub struct Directory {
    disk: Disk,
    path: PathBuf,
    sizes: BTreeMap<String, u64>,
}

impl Directory {
    /// Lists it. Links are followed, since old data files are often moved to another disk.
    pub fn open(disk: &Disk, path: &Path) -> io::Result<Self> {
        let mut sizes = BTreeMap::new();
        let entries = match fs::read_dir(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            other => Some(other.map_err(at(path))?),
        };
        for entry in entries.into_iter().flatten() {
            let entry = entry.map_err(at(path))?;
            let metadata = match fs::metadata(entry.path()) {
                // A link that leads nowhere stands for a disk that is not mounted, not for a loss.
                Err(error) if is_lost(&error) && !entry.path().is_symlink() => continue,
                other => other.map_err(at(&entry.path()))?,
            };
            if let (true, Ok(name)) = (metadata.is_file(), entry.file_name().into_string()) {
                sizes.insert(name, metadata.len());
            }
        }
        Ok(Self { disk: disk.clone(), path: path.to_owned(), sizes })
    }
}

impl Folder for Directory {
    fn sizes(&self) -> BTreeMap<String, u64> {
        self.sizes.clone()
    }

    fn read(&self, name: &str, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let path = self.path.join(name);
        match self.disk.open(&path).map_err(at(&path))? {
            Some(file) => _ = file.read(offset, bytes).map_err(at(&path))?,
            None => bytes.fill(0),
        }
        Ok(())
    }

    fn has_bad_sector(&self, name: &str, bytes: Range<u64>) -> bool {
        self.disk.first_bad_sector(&self.path.join(name), bytes).is_some()
    }
}

/// Files in memory.
impl Folder for BTreeMap<String, Vec<u8>> {
    fn sizes(&self) -> BTreeMap<String, u64> {
        self.iter().map(|(name, file)| (name.clone(), file.len() as u64)).collect()
    }

    fn read(&self, name: &str, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        bytes.copy_from_slice(&self[name][offset as usize..][..bytes.len()]);
        Ok(())
    }
}

/// Adds the path to an error.
pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{path:?}: {error}"))
}
