//! The checksummed files of the `guardian` folder.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reknit_store::{PartLock, file};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Hash, json};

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

    pub fn locked(lock: PartLock) -> Self {
        Self { path: lock.path().into(), _lock: Some(Arc::new(lock)) }
    }

    pub fn has<T: Stored>(&self) -> Result<bool, Error> {
        let path = self.path.join(T::FILE);
        Ok(path.try_exists().map_err(reknit_store::Error::io(&path))?)
    }

    pub fn read<T: Stored>(&self) -> Result<T, Error> {
        let path = self.path.join(T::FILE);
        let bytes = file::read(&path)?.ok_or_else(|| "it is missing".into());
        bytes.and_then(|bytes| decode(&bytes)).map_err(|cause| Error::Damaged { path, cause })
    }

    pub fn write<T: Stored>(&self, value: &T) -> Result<(), Error> {
        let body = json::pretty(value);
        let text = header::<T>(body.as_bytes()) + &body;
        Ok(file::replace(&self.path.join(T::FILE), text.as_bytes())?)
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
        let remove = || {
            for entry in std::fs::read_dir(&self.path)? {
                let entry = entry?;
                let is_temporary = entry.file_name().as_encoded_bytes().starts_with(b".reknit-");
                let is_copy = |bytes: Vec<u8>| bytes.starts_with(start.as_bytes());
                if is_temporary && std::fs::read(entry.path()).is_ok_and(is_copy) {
                    std::fs::remove_file(entry.path())?;
                }
            }
            Ok(())
        };
        Ok(remove().map_err(reknit_store::Error::io(&self.path))?)
    }

    pub fn datadir(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

fn header<T: Stored>(body: &[u8]) -> String {
    format!("reknit guardian {} 1 {}\n", T::FILE, Hash::of(body))
}

pub(crate) fn decode<T: Stored>(bytes: &[u8]) -> Result<T, String> {
    let body_start = bytes.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let (first_line, body) = bytes.split_at(body_start);
    if first_line != header::<T>(body).as_bytes() {
        return Err("its checksum does not match".into());
    }
    serde_json::from_slice(body).map_err(|error| json::printable(&error))
}
