//! The lock files of clients and their engines. geth and LevelDB use `flock`, Pebble and RocksDB `fcntl`.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use rustix::fs::{FlockOperation, fcntl_lock, flock};
use rustix::io::Errno;
use rustix::process::{Flock, FlockType, fcntl_getlk};

/// Keeps a client and its engine from taking a lock file, until it is dropped or the process dies.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

impl Lock {
    /// `None` if another process holds it. The file is only read, and must exist.
    pub fn take(lock_file: &Path) -> io::Result<Option<Self>> {
        if is_locked(lock_file)? {
            return Ok(None);
        }
        let file = File::open(lock_file)?;
        let mut taken = flock(&file, FlockOperation::NonBlockingLockExclusive);
        // Only Linux keeps the two kinds of lock apart. A shared one keeps out Pebble's exclusive one.
        if matches!(taken, Ok(()) | Err(Errno::BADF)) && cfg!(target_os = "linux") {
            taken = fcntl_lock(&file, FlockOperation::NonBlockingLockShared);
        }
        match taken {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(Errno::WOULDBLOCK | Errno::ACCESS) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }
}

/// Whether another process holds `lock_file`, by `flock` or by `fcntl`. Creates and writes nothing.
///
/// It opens and closes the file, which drops any `fcntl` lock that this process has on it.
pub fn is_locked(lock_file: &Path) -> io::Result<bool> {
    let file = match File::open(lock_file) {
        Ok(file) => file,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        Err(error) => return Err(error),
    };
    if fcntl_getlk(&file, &Flock::from(FlockType::WriteLock))?.is_some() {
        return Ok(true);
    }
    // `flock` has no query, so the lock is taken for an instant.
    match flock(&file, FlockOperation::NonBlockingLockExclusive) {
        Ok(()) => Ok(false),
        Err(Errno::WOULDBLOCK) => Ok(true),
        // NFS maps `flock` to `fcntl`, which has answered, and wants a writable file for it.
        Err(Errno::BADF) => Ok(false),
        Err(errno) => Err(errno.into()),
    }
}
