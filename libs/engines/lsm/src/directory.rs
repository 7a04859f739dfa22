//! The engine's files in a folder, by name.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::error::{At, Error, Result};

pub(crate) const CURRENT: &str = "CURRENT";
pub(crate) const MANIFEST_MARKER: &str = "marker.manifest";
pub(crate) const FORMAT_MARKER: &str = "marker.format-version";

/// Far above any real file number, and low enough to count on from without overflow.
pub(crate) const MAX_FILE_NUMBER: u64 = 1 << 56;

/// Whether `dir` holds the files of a storage engine, even if its manifest or `CURRENT` is lost.
pub fn is_database(dir: &Path) -> bool {
    let Ok(entries) = fs::read_dir(dir) else { return false };
    let mut names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    names.any(|name| Name::parse(&name).is_some_and(Name::proves_database))
}

/// Whether Pebble or LevelDB gives this name to a file in a database's folder.
pub fn is_engine_file(name: &str) -> bool {
    const NOTES: [&str; 4] = ["LOCK", "LOG", "LOG.old", "CURRENT.bak"];
    let is_temporary = name.ends_with(".dbtmp") || name.ends_with(".tmp");
    Name::parse(name).is_some() || NOTES.contains(&name) || is_temporary
}

/// How a running engine treats one of its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileRole {
    /// A table or a blob file, which never changes once it is part of the database.
    Table,
    /// A log, which grows, and which Pebble later renames and writes over.
    Log,
    /// A manifest, a pointer to one, or the options.
    Note,
}

impl FileRole {
    /// None for a file that no reader needs.
    pub fn of(name: &str) -> Option<Self> {
        Some(match Name::parse(name)? {
            Name::Table(..) | Name::Blobs(_) => Self::Table,
            Name::Log(_) => Self::Log,
            _ => Self::Note,
        })
    }

    /// The same, by the last part of a path.
    pub fn of_path(path: &Path) -> Option<Self> {
        Self::of(path.file_name()?.to_str()?)
    }
}

/// Whether this file tells the engine which manifest to read: `CURRENT`, or a marker of Pebble's.
pub fn is_manifest_pointer(name: &str) -> bool {
    name == CURRENT || name.starts_with(MANIFEST_MARKER)
}

/// The names and sizes of the tables, logs, manifests, options and pointers in `dir`.
pub fn engine_files(dir: &Path) -> Result<BTreeMap<String, u64>, Error> {
    let mut sizes: Vec<(String, u64)> = Vec::new();
    for_each_file(dir, |_| true, |_, text, file| sizes.push((text.to_owned(), file.len())))?;
    Ok(sizes.into_iter().collect())
}

/// A digest that changes whenever an engine writes in `dir`.
pub fn fingerprint(dir: &Path) -> Result<u64, Error> {
    let mut sum = 0;
    for_each_file(dir, |_| true, |_, text, file| add_stamp(&mut sum, text, file))?;
    Ok(sum)
}

/// A sum, because a folder lists its files in no fixed order.
fn add_stamp(sum: &mut u64, name: &str, file: &Metadata) {
    let numbers = [file.len(), file.mtime() as u64, file.mtime_nsec() as u64];
    let stamp =
        xxh3_64_with_seed(numbers.map(u64::to_le_bytes).as_flattened(), xxh3_64(name.as_bytes()));
    *sum = sum.wrapping_add(stamp);
}

/// Visits the engine's files in `dir` that are wanted. It fails if there is no database.
fn for_each_file(
    dir: &Path,
    is_wanted: impl Fn(Name<'_>) -> bool,
    mut visit: impl FnMut(Name<'_>, &str, &Metadata),
) -> Result<()> {
    let entries = fs::read_dir(dir).map_err(|source| match source.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Error::NoDatabase(dir.to_owned()),
        _ => Error::Io { path: dir.to_owned(), source },
    })?;
    let mut is_database = false;
    for entry in entries {
        let entry = entry.at(dir)?;
        let Ok(text) = entry.file_name().into_string() else { continue };
        let Some(name) = Name::parse(&text).filter(|name| is_wanted(*name)) else { continue };
        // Asking through the open folder is twice as fast as by the path, but follows no link.
        let metadata = match entry.metadata() {
            Ok(link) if link.is_symlink() => fs::metadata(entry.path()),
            other => other,
        };
        match metadata {
            Ok(file) if file.is_file() => {
                is_database |= name.proves_database();
                visit(name, &text, &file);
            }
            Err(error) if !reknit_disk::is_lost(&error) => return Err(error).at(&entry.path()),
            _ => {}
        }
    }
    if is_database { Ok(()) } else { Err(Error::NoDatabase(dir.to_owned())) }
}

pub(crate) fn manifest_name(number: u64) -> String {
    format!("MANIFEST-{number:06}")
}

pub(crate) fn log_name(number: u64) -> String {
    format!("{number:06}.log")
}

pub(crate) fn options_name(number: u64) -> String {
    format!("OPTIONS-{number:06}")
}

pub(crate) fn manifest_number(name: &str) -> Option<u64> {
    parse_number(name.strip_prefix("MANIFEST-")?)
}

fn parse_number(digits: &str) -> Option<u64> {
    let is_padded = digits.len() == 6 || digits.len() > 6 && !digits.starts_with('0');
    if !is_padded || digits.starts_with('+') {
        return None;
    }
    digits.parse().ok().filter(|number| *number < MAX_FILE_NUMBER)
}

/// Pebble's tables end in `.sst`, as do those of early LevelDB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Suffix {
    #[default]
    Sst,
    Ldb,
    /// Not a table, but read like one.
    Blob,
}

impl Suffix {
    pub fn table_name(self, number: u64) -> String {
        match self {
            Self::Sst => format!("{number:06}.sst"),
            Self::Ldb => format!("{number:06}.ldb"),
            Self::Blob => format!("{number:06}.blob"),
        }
    }
}

#[derive(Clone, Copy)]
enum Name<'a> {
    Table(u64, Suffix),
    Blobs(u64),
    Log(u64),
    Manifest(u64),
    Options(u64),
    /// `CURRENT`, or LevelDB's `CURRENT.N`, which is about to replace it.
    Current,
    Marker {
        subject: &'a str,
        iteration: u64,
        value: &'a str,
    },
}

impl<'a> Name<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        for subject in [MANIFEST_MARKER, FORMAT_MARKER] {
            if let Some(rest) = name.strip_prefix(subject) {
                let (iteration, value) = rest.strip_prefix('.')?.split_once('.')?;
                return Some(Self::Marker { subject, iteration: parse_number(iteration)?, value });
            }
        }
        if let Some(number) = name.strip_prefix("OPTIONS-") {
            return parse_number(number).map(Self::Options);
        }
        match name.split_once('.') {
            Some((number, "sst")) => Some(Self::Table(parse_number(number)?, Suffix::Sst)),
            Some((number, "ldb")) => Some(Self::Table(parse_number(number)?, Suffix::Ldb)),
            Some((number, "blob")) => parse_number(number).map(Self::Blobs),
            Some((number, "log")) => parse_number(number).map(Self::Log),
            Some((CURRENT, number)) => number.parse::<u64>().ok().map(|_| Self::Current),
            None if name == CURRENT => Some(Self::Current),
            _ => manifest_number(name).map(Self::Manifest),
        }
    }

    /// Other programs also have numbered logs, or a file called `CURRENT`.
    fn proves_database(self) -> bool {
        !matches!(self, Self::Log(_) | Self::Blobs(_) | Self::Current)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TableFile {
    pub suffix: Suffix,
    pub size: u64,
}

/// Files by number, with their sizes, and markers by iteration. A marker is an empty file of
/// Pebble's whose name holds a value. The highest iteration counts.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub tables: BTreeMap<u64, TableFile>,
    pub blob_files: BTreeMap<u64, u64>,
    pub logs: BTreeMap<u64, u64>,
    /// The folder of the logs, which is the database's unless the engine has a `wal_dir`.
    pub log_folder: PathBuf,
    pub manifests: BTreeMap<u64, u64>,
    pub options: BTreeMap<u64, u64>,
    pub currents: Vec<String>,
    pub manifest_markers: BTreeMap<u64, String>,
    pub format_markers: BTreeMap<u64, String>,
    /// All of the above.
    pub sizes: BTreeMap<String, u64>,
    /// A digest of every name, size and time of modification.
    pub fingerprint: u64,
}

impl Listing {
    pub fn read(dir: &Path) -> Result<Self> {
        Self::read_only(dir, |_| true)
    }

    /// Leaves out the tables, of which there may be hundreds of thousands.
    pub fn read_without_tables(dir: &Path) -> Result<Self> {
        Self::read_only(dir, |name| !matches!(name, Name::Table(..)))
    }

    fn read_only(dir: &Path, is_wanted: impl Fn(Name<'_>) -> bool) -> Result<Self> {
        let mut listing = Self { log_folder: dir.to_owned(), ..Self::default() };
        let mut sizes: Vec<(String, u64)> = Vec::new();
        for_each_file(dir, is_wanted, |name, text, file| {
            listing.add(name, text, file.len());
            sizes.push((text.to_owned(), file.len()));
            add_stamp(&mut listing.fingerprint, text, file);
        })?;
        listing.sizes = sizes.into_iter().collect();
        Ok(listing)
    }

    /// Takes the logs of another folder in place of its own.
    pub fn list_logs_in(&mut self, folder: PathBuf) -> Result<()> {
        self.logs.clear();
        for entry in fs::read_dir(&folder).at(&folder)? {
            let entry = entry.at(&folder)?;
            if let Some(Name::Log(number)) = entry.file_name().to_str().and_then(Name::parse) {
                self.logs.insert(number, fs::metadata(entry.path()).at(&entry.path())?.len());
            }
        }
        self.log_folder = folder;
        Ok(())
    }

    pub fn log_path(&self, number: u64) -> PathBuf {
        self.log_folder.join(log_name(number))
    }

    pub fn highest_number(&self) -> u64 {
        let others = [&self.blob_files, &self.logs, &self.manifests, &self.options];
        let numbers = others.into_iter().flat_map(BTreeMap::keys).chain(self.tables.keys());
        numbers.copied().max().unwrap_or(0)
    }

    fn add(&mut self, name: Name<'_>, text: &str, size: u64) {
        match name {
            Name::Table(number, suffix) => {
                self.tables.insert(number, TableFile { suffix, size });
            }
            Name::Blobs(number) => {
                self.blob_files.insert(number, size);
            }
            Name::Log(number) => {
                self.logs.insert(number, size);
            }
            Name::Manifest(number) => {
                self.manifests.insert(number, size);
            }
            Name::Options(number) => {
                self.options.insert(number, size);
            }
            Name::Current => self.currents.push(text.to_owned()),
            Name::Marker { subject, iteration, value } => {
                let markers = match subject {
                    MANIFEST_MARKER => &mut self.manifest_markers,
                    _ => &mut self.format_markers,
                };
                markers.insert(iteration, value.to_owned());
            }
        }
    }
}
