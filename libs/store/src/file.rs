//! Small files that must be whole and on disk before anything depends on them.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use tempfile::NamedTempFile;

use crate::error::Error;

/// Files under construction have this prefix, so that one left by a crash is known as ours.
pub(crate) const TEMPORARY_PREFIX: &str = ".reknit-";

/// The longest honest file is a roster. This holds 500 records of 255 guardians.
const MAX_TEXT_BYTES: u64 = 64 << 20;

/// Replaces `path` atomically and durably. Only its owner can read the new file.
pub fn replace(path: &Path, contents: &[u8]) -> Result<(), Error> {
    publish(path, contents, |file| file.persist(path)).map_err(Error::io(path))
}

/// As [`replace`], but fails with `AlreadyExists` and changes nothing if `path` exists.
pub fn create(path: &Path, contents: &[u8]) -> Result<(), Error> {
    publish(path, contents, |file| file.persist_noclobber(path)).map_err(Error::io(path))
}

/// Renames `path` to the first free one of `path.label-1`, `path.label-2`, …, and returns that.
#[doc(hidden)]
pub fn set_aside(path: &Path, label: &str) -> Result<PathBuf, Error> {
    let rename = || {
        let mut number: u64 = 1;
        while path.with_added_extension(format!("{label}-{number}")).try_exists()? {
            number += 1;
        }
        let aside = path.with_added_extension(format!("{label}-{number}"));
        fs::rename(path, &aside)?;
        sync_directory(directory_of(path)).map(|()| aside)
    };
    rename().map_err(Error::io(path))
}

/// The contents of `path`, or none if there is no such file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(Error::io(path)),
    }
}

/// A text file as an editor saved it: a byte-order mark is honoured and dropped.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let mut text = String::new();
    let mut file = File::open(path).map_err(Error::io(path))?.take(MAX_TEXT_BYTES + 1);
    let mut read = decode_text(&mut file).read_to_string(&mut text);
    if file.limit() == 0 {
        read = Err(io::Error::other(format!("it is larger than {} MiB", MAX_TEXT_BYTES >> 20)));
    }
    read.map(|_| text).map_err(Error::io(path))
}

/// As [`read_text`], for a stream.
pub fn decode_text(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

fn publish(
    path: &Path,
    contents: &[u8],
    rename: impl FnOnce(NamedTempFile) -> Result<File, tempfile::PersistError>,
) -> io::Result<()> {
    let directory = directory_of(path);
    // Renaming would put a file in the place of a device, a pipe or /dev/stdout.
    if directory == Path::new("/dev") || path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file: name one"));
    }
    let mut file = NamedTempFile::with_prefix_in(TEMPORARY_PREFIX, directory)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    rename(file)?;
    sync_directory(directory)
}

pub(crate) fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) fn sync_directory(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}
