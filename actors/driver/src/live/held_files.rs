//! The files of one folder, held still: kept open if their bytes never change, and otherwise copied
//! to files without a name.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use reknit_disk::Disk;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::Error;

const COPY_BYTES: u64 = 1 << 20;
/// So much of a growing file's end shows whether it was cut back and written again.
const END_BYTES: u64 = 4096;

pub struct HeldFiles {
    pub folder: PathBuf,
    pinned: BTreeMap<String, File>,
    copies: BTreeMap<String, File>,
}

/// A file that is open to be copied, as far as it reached then.
pub struct Original {
    name: String,
    file: File,
    size: u64,
}

impl HeldFiles {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), pinned: BTreeMap::new(), copies: BTreeMap::new() }
    }

    /// The names of its files for which `is_wanted`, in order. A folder that does not exist has none.
    pub fn list(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<String>, Error> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.map_err(Error::io(&self.folder))?,
        };
        let mut names = Vec::new();
        for entry in entries {
            let entry = entry.map_err(Error::io(&self.folder))?;
            let is_file =
                entry.file_type().is_ok_and(|kind| kind.is_file()) || entry.path().is_file();
            names.extend(
                entry.file_name().into_string().ok().filter(|name| is_file && is_wanted(name)),
            );
        }
        names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        Ok(names)
    }

    /// Keeps each wanted file open that is not yet.
    pub fn pin(&mut self, is_wanted: impl Fn(&str) -> bool) -> Result<(), Error> {
        for name in self.list(|name| is_wanted(name) && !self.pinned.contains_key(name))? {
            if let Some(file) = self.open_file(&name)? {
                self.pinned.insert(name, file);
            }
        }
        Ok(())
    }

    /// Opens the wanted files, to be copied. None if one has gone since it was listed.
    pub fn open(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Option<Vec<Original>>, Error> {
        let mut originals = Vec::new();
        for name in self.list(is_wanted)? {
            let Some(file) = self.open_file(&name)? else { return Ok(None) };
            originals.push(Original { name, file, size: 0 });
        }
        Ok(Some(originals))
    }

    fn open_file(&self, name: &str) -> Result<Option<File>, Error> {
        let path = self.folder.join(name);
        match File::open(&path) {
            Err(error) if reknit_disk::is_lost(&error) => Ok(None),
            other => other.map(Some).map_err(Error::io(path)),
        }
    }

    /// Copies a file from its end to its start. Pebble writes a new log over an old one, so a copy
    /// from the start could be overtaken, and have a gap. This one has all before its newest write.
    pub fn copy(&mut self, original: &Original, scratch: &Path) -> Result<(), Error> {
        let path = self.folder.join(&original.name);
        let source = Disk::default().open(&link_to(&original.file)).map_err(Error::io(&path))?;
        let source =
            source.ok_or_else(|| Error::io("/proc/self/fd")(ErrorKind::NotFound.into()))?;
        let copy = tempfile::tempfile_in(scratch).map_err(Error::io(scratch))?;
        let mut buffer = Vec::new();
        for start in (0..original.size.div_ceil(COPY_BYTES)).rev().map(|part| part * COPY_BYTES) {
            buffer.resize(COPY_BYTES.min(original.size - start) as usize, 0);
            // A bad sector leaves filler, which the check then finds.
            source.read(start, &mut buffer).map_err(Error::io(&path))?;
            copy.write_all_at(&buffer, start).map_err(Error::io(scratch))?;
        }
        self.copies.insert(original.name.clone(), copy);
        Ok(())
    }

    /// Whether the file has another name by now, and so may have been written over.
    pub fn is_recycled(&self, original: &Original) -> bool {
        let Ok(own) = original.file.metadata() else { return true };
        let named = fs::metadata(self.folder.join(&original.name));
        own.nlink() > 0 && !named.is_ok_and(|named| named.ino() == own.ino())
    }

    /// Puts a link to each held file in `folder`.
    pub fn link_in(&self, folder: &Path) -> io::Result<()> {
        let mut files = self.pinned.iter().chain(&self.copies);
        files.try_for_each(|(name, file)| symlink(link_to(file), folder.join(name)))
    }

    /// The bytes that would be free, were the files not held.
    pub fn withheld_bytes(&self) -> u64 {
        let sizes = self.pinned.values().filter_map(|file| file.metadata().ok());
        sizes.filter(|file| file.nlink() == 0).map(|file| file.len()).sum()
    }

    /// The size of each pinned file.
    pub fn sizes(&self) -> io::Result<Vec<u64>> {
        self.pinned.values().map(|file| Ok(file.metadata()?.len())).collect()
    }

    /// A digest of the bytes just before those sizes.
    pub fn digest_of_ends(&self, sizes: &[u64]) -> u64 {
        let digest = |(file, size): (&File, &u64)| {
            let mut end = vec![0; END_BYTES.min(*size) as usize];
            let offset = size - end.len() as u64;
            file.read_exact_at(&mut end, offset).map_or(0, |()| xxh3_64(&end))
        };
        self.pinned.values().zip(sizes).map(digest).fold(0, u64::wrapping_add)
    }
}

impl Original {
    /// Notes how far the file reaches now, which is how far it will be copied.
    pub fn measure(&mut self) -> Result<(), Error> {
        self.size = self.file.metadata().map_err(Error::io(&self.name))?.len();
        Ok(())
    }
}

/// A path that opens the file for as long as this process has it open, even if it has no name.
fn link_to(file: &File) -> PathBuf {
    PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()))
}
