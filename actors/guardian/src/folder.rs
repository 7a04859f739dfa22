//! The checksummed files of the `guardian` folder.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reknit_store::{PartLock, file};
use serde::Serialize;
use serde::de::DeserializeOwned;
use zeroize::Zeroizing;

use crate::error::Error;
use crate::json;
use crate::keys::Hash;

const DAMAGED: &str = "damaged";
/// Holds the longest vote with its signature, within one page.
const IN_PLACE_BYTES: usize = 1024;

/// The contents of one file.
pub(crate) trait Stored: Serialize + DeserializeOwned {
    const FILE: &str;
}

/// Every method blocks.
#[derive(Debug, Clone)]
pub(crate) struct Folder {
    path: PathBuf,
    /// A node holds this for as long as any of its actors or jobs can write.
    _lock: Option<Arc<PartLock>>,
}

impl Folder {
    pub fn shared(path: PathBuf) -> Self {
        Self { path, _lock: None }
    }

    /// Also shuts other users out of the folder.
    pub fn locked(lock: PartLock) -> Result<Self, Error> {
        let path = lock.path();
        fs::set_permissions(path, Permissions::from_mode(0o700))
            .map_err(reknit_store::Error::io(path))?;
        Ok(Self { path: path.into(), _lock: Some(Arc::new(lock)) })
    }

    pub fn path_of(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn has<T: Stored>(&self) -> Result<bool, Error> {
        let path = self.path.join(T::FILE);
        Ok(path.try_exists().map_err(reknit_store::Error::io(&path))?)
    }

    pub fn read<T: Stored>(&self) -> Result<T, Error> {
        let path = self.path.join(T::FILE);
        let bytes = file::read(&path)?.map(Zeroizing::new).ok_or_else(|| "it is missing".into());
        bytes.and_then(|bytes| decode(&bytes)).map_err(|cause| Error::Damaged { path, cause })
    }

    /// None if the file is missing or damaged.
    pub fn read_if_sound<T: Stored>(&self) -> Result<Option<T>, Error> {
        match self.read() {
            Err(Error::Damaged { .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    pub fn write<T: Stored>(&self, value: &T) -> Result<(), Error> {
        let body = json::pretty_secret(value);
        let text = Zeroizing::new([header::<T>(&body).as_bytes(), &body].concat());
        Ok(file::replace(&self.path.join(T::FILE), &text)?)
    }

    /// Writes a small file in place, which spares a rename and the sync of the directory. A crash may
    /// leave it damaged. Returns it, not yet synced.
    pub fn overwrite<T: Stored>(&self, value: &T) -> Result<File, Error> {
        let body = json::pretty(value);
        // The length stays the same, so no old end is left over.
        let text = format!("{:<IN_PLACE_BYTES$}", header::<T>(body.as_bytes()) + &body);
        let path = self.path.join(T::FILE);
        if !path.metadata().is_ok_and(|found| found.len() == text.len() as u64) {
            file::replace(&path, text.as_bytes())?;
        }
        let write = || {
            let mut file = File::options().write(true).open(&path)?;
            file.write_all(text.as_bytes()).map(|()| file)
        };
        Ok(write().map_err(reknit_store::Error::io(&path))?)
    }

    /// Renames a damaged file, so that a new one does not take its place. Returns the new path.
    pub fn set_aside<T: Stored>(&self) -> Result<PathBuf, Error> {
        Ok(file::set_aside(&self.path.join(T::FILE), DAMAGED)?)
    }

    /// The files that [`Folder::set_aside`] has renamed, with their contents.
    pub fn read_aside<T: Stored>(&self) -> Result<BTreeMap<PathBuf, Zeroizing<Vec<u8>>>, Error> {
        let mut found = BTreeMap::new();
        for path in self.list(&format!("{}.{DAMAGED}", T::FILE))? {
            found.extend(file::read(&path)?.map(|bytes| (path, Zeroizing::new(bytes))));
        }
        Ok(found)
    }

    /// The files whose names begin so, in order.
    pub fn list(&self, start: &str) -> Result<Vec<PathBuf>, Error> {
        let list = || {
            let mut paths = Vec::new();
            for entry in fs::read_dir(&self.path)? {
                let entry = entry?;
                if entry.file_name().as_encoded_bytes().starts_with(start.as_bytes()) {
                    paths.push(entry.path());
                }
            }
            paths.sort();
            Ok(paths)
        };
        Ok(list().map_err(reknit_store::Error::io(&self.path))?)
    }

    pub fn remove(&self, path: &Path) -> Result<(), Error> {
        Ok(fs::remove_file(path).map_err(reknit_store::Error::io(path))?)
    }

    /// The first line, which changes whenever the contents do.
    pub fn stamp<T: Stored>(&self) -> Result<Vec<u8>, Error> {
        let path = self.path.join(T::FILE);
        let mut line = Vec::new();
        File::open(&path)
            .and_then(|file| BufReader::new(file.take(128)).read_until(b'\n', &mut line))
            .map_err(reknit_store::Error::io(&path))?;
        Ok(line)
    }

    /// Keeps other editors out, in this process or another, until the file is dropped.
    pub fn lock_for_edit(&self) -> Result<File, Error> {
        let path = self.path.join("EDIT");
        let failed = |cause: io::Error| reknit_store::Error::io(&path)(cause);
        let lock = File::options().create(true).append(true).open(&path).map_err(failed)?;
        // An edit takes milliseconds. Waiting without end would let a hung command hang the node.
        for _ in 0..300 {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(cause)) => return Err(failed(cause).into()),
            }
        }
        Err(reknit_store::Error::Locked(path).into())
    }

    /// Removes the copies of a file that a crash left half made. Only its one writer may call this.
    pub fn remove_unfinished<T: Stored>(&self) -> Result<(), Error> {
        let start = format!("reknit guardian {} ", T::FILE);
        for path in self.list(".reknit-")? {
            if fs::read(&path)
                .is_ok_and(|bytes| Zeroizing::new(bytes).starts_with(start.as_bytes()))
            {
                self.remove(&path)?;
            }
        }
        Ok(())
    }

    pub fn datadir(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

fn header<T: Stored>(body: &[u8]) -> String {
    format!("reknit guardian {} 1 {}\n", T::FILE, Hash::of(body))
}

/// What an editor or a transfer does to text is no damage: a byte-order mark, other line ends, and
/// white space at the end.
pub(crate) fn decode<T: Stored>(bytes: &[u8]) -> Result<T, String> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut text = Zeroizing::new(Vec::with_capacity(bytes.len() + 1));
    for line in bytes.trim_ascii_end().split(|byte| *byte == b'\n') {
        text.extend_from_slice(line.trim_ascii_end());
        text.push(b'\n');
    }
    let body_start = text.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let (first_line, body) = text.split_at(body_start);
    let is_checked = |body: &[u8]| first_line == header::<T>(body).as_bytes();
    if !is_checked(body) && !is_checked(body.trim_ascii_end()) {
        return Err("its checksum does not match".into());
    }
    serde_json::from_slice(body).map_err(|error| json::printable(&error))
}
