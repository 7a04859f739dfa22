//! The files of one freezer.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Files that nothing writes to.
pub trait Folder: Send + Sync {
    /// Each file's name and size.
    fn sizes(&self) -> BTreeMap<String, u64>;

    /// Fills `bytes` from a part of a file that [`Self::sizes`] shows to exist.
    fn read(&self, name: &str, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
}

/// A folder on disk. One that does not exist has no files.
pub struct Directory {
    path: PathBuf,
    sizes: BTreeMap<String, u64>,
}

impl Directory {
    /// Lists it. Links are followed, since old data files are often moved to another disk.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut sizes = BTreeMap::new();
        let entries = match fs::read_dir(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            other => Some(other.map_err(at(path))?),
        };
        for entry in entries.into_iter().flatten() {
            let entry = entry.map_err(at(path))?;
            let metadata = fs::metadata(entry.path()).map_err(at(&entry.path()))?;
            if let (true, Ok(name)) = (metadata.is_file(), entry.file_name().into_string()) {
                sizes.insert(name, metadata.len());
            }
        }
        Ok(Self { path: path.to_owned(), sizes })
    }
}

impl Folder for Directory {
    fn sizes(&self) -> BTreeMap<String, u64> {
        self.sizes.clone()
    }

    fn read(&self, name: &str, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let path = self.path.join(name);
        File::open(&path).and_then(|file| file.read_exact_at(bytes, offset)).map_err(at(&path))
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
