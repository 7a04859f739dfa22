//! The data directory: its format version, and a locked folder for each part.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::audit::Watch;
use crate::error::Error;
use crate::file;
use crate::version::FORMAT_VERSION;

const MARKER: &str = "FORMAT";
const MARKER_PREFIX: &str = "reknit ";
/// What a file system, a desktop or an operator may put in a directory before its first use.
const HARMLESS: [&str; 3] = ["lost+found", ".DS_Store", "reknit.toml"];

/// A directory known to be reknit's, in a format that this release reads.
#[derive(Debug, Clone)]
pub struct DataDir {
    path: PathBuf,
    /// The databases that were opened through this value or its clones, by part.
    watches: Arc<Mutex<BTreeMap<String, Weak<Watch>>>>,
}

/// The exclusive use of one part's folder. The system frees it when the process dies.
#[derive(Debug)]
pub struct PartLock {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    /// Opens `path`, and claims it if it is new or empty. A directory that is refused is left
    /// untouched.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        // To call a guardian's directory foreign would have its owner abandon a share.
        let foreign = |reason: String| {
            if has_guardian(path) {
                Error::Unmarked(path.into())
            } else {
                Error::Foreign { path: path.into(), reason }
            }
        };
        // Listed first: another process may claim the directory and fill it at any moment.
        let stranger = first_stranger(path).map_err(Error::io(path))?;
        let marker = path.join(MARKER);
        if let Some(text) = file::read(&marker)? {
            let text = String::from_utf8_lossy(&text);
            match text.trim().strip_prefix(MARKER_PREFIX).and_then(|version| version.parse().ok()) {
                Some(FORMAT_VERSION) => {}
                Some(found @ 1..) => return Err(Error::Newer { path: path.into(), found }),
                _ => return Err(foreign(format!("its {MARKER} file is not ours"))),
            }
        } else if let Some(name) = stranger {
            return Err(foreign(format!("it holds {name:?} and no {MARKER} file")));
        } else {
            let parent = file::directory_of(path);
            fs::create_dir_all(parent).map_err(Error::io(path))?;
            DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(Error::io(path))?;
            write_marker(path)?;
            file::sync_directory(parent).map_err(Error::io(parent))?;
        }
        Ok(Self { path: path.into(), watches: Arc::default() })
    }

    /// As [`DataDir::open`], and marks a guardian's directory again if its mark is lost.
    #[doc(hidden)]
    pub fn reclaim(path: &Path) -> Result<Self, Error> {
        if matches!(Self::open(path), Err(Error::Unmarked(_))) {
            write_marker(path)?;
        }
        Self::open(path)
    }

    /// Whether `path` has been claimed as one, by any release.
    pub fn is_at(path: &Path) -> bool {
        path.join(MARKER).is_file()
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Looks at the files of each database that is open through this handle, and gives the parts
    /// whose files are damaged.
    #[doc(hidden)]
    pub fn find_damage(&self) -> Vec<(String, Error)> {
        let watches = self.watches.lock().clone().into_iter();
        watches
            .filter_map(|(part, watch)| Some((part, watch.upgrade()?.look_unless_paused().err()?)))
            .collect()
    }

    pub(crate) fn add_watch(&self, part: &str, watch: &Arc<Watch>) {
        self.watches.lock().insert(part.into(), Arc::downgrade(watch));
    }

    /// Takes the folder named `part`, creating it if needed.
    #[doc(hidden)]
    pub fn lock(&self, part: &str) -> Result<PartLock, Error> {
        let path = self.path.join(part);
        let open = || -> io::Result<File> {
            fs::create_dir_all(&path)?;
            file::sync_directory(&self.path)?;
            File::options().create(true).append(true).open(path.join("LOCK"))
        };
        let lock = open().map_err(Error::io(&path))?;
        match lock.try_lock() {
            Ok(()) => Ok(PartLock { path, _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked(path)),
            Err(TryLockError::Error(cause)) => Err(Error::Io { path, cause }),
        }
    }
}

impl PartLock {
    /// The part's folder.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

fn write_marker(path: &Path) -> Result<(), Error> {
    file::replace(&path.join(MARKER), format!("{MARKER_PREFIX}{FORMAT_VERSION}\n").as_bytes())
}

fn has_guardian(path: &Path) -> bool {
    ["roster", "duty", "shares"].iter().any(|name| path.join("guardian").join(name).is_file())
}

fn first_stranger(path: &Path) -> io::Result<Option<String>> {
    let entries = match fs::read_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        entries => entries?,
    };
    for entry in entries {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if !HARMLESS.contains(&name.as_str()) && !name.starts_with(file::TEMPORARY_PREFIX) {
            return Ok(Some(name));
        }
    }
    Ok(None)
}
