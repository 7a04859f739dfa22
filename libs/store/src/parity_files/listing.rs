//! Which files a database has.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

/// A file that lasts from one opening to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    Metadata,
    Index { column: u8, bits: u8 },
    Table { column: u8, tier: u8 },
}

impl Name {
    pub fn parse(text: &str) -> Option<Self> {
        let name = match text.split('_').collect::<Vec<_>>()[..] {
            ["metadata"] => Self::Metadata,
            ["index", column, bits] => {
                Self::Index { column: column.parse().ok()?, bits: bits.parse().ok()? }
            }
            ["table", column, tier] => Self::Table {
                column: column.parse().ok()?,
                tier: u8::from_str_radix(tier, 16).ok()?,
            },
            _ => return None,
        };
        (name.to_string() == text).then_some(name)
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Metadata => f.write_str("metadata"),
            Self::Index { column, bits } => write!(f, "index_{column:02}_{bits}"),
            Self::Table { column, tier } => write!(f, "table_{column:02}_{tier:02x}"),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Stat {
    pub len: u64,
    /// In nanoseconds.
    pub modified: u64,
    /// The bytes that it takes on disk. The files are sparse.
    pub allocated: u64,
}

#[derive(Debug, Default)]
pub struct Listing {
    pub files: BTreeMap<Name, Stat>,
    /// Whether commits wait in a log, in which case the other files may be half written.
    pub has_logs: bool,
}

impl Listing {
    pub fn read(folder: &Path) -> io::Result<Self> {
        let mut listing = Self::default();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let text = entry.file_name().to_string_lossy().into_owned();
            listing.has_logs |=
                text.strip_prefix("log").is_some_and(|id| id.parse::<u32>().is_ok());
            let Some(name) = Name::parse(&text) else { continue };
            // An open database deletes an index that it has outgrown.
            let metadata = match fs::metadata(entry.path()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                metadata => metadata?,
            };
            let seconds = metadata.mtime() as u64;
            let modified =
                seconds.wrapping_mul(1_000_000_000).wrapping_add(metadata.mtime_nsec() as u64);
            let stat = Stat { len: metadata.len(), modified, allocated: metadata.blocks() * 512 };
            if metadata.is_file() {
                listing.files.insert(name, stat);
            }
        }
        Ok(listing)
    }

    pub fn tiers(&self, of: u8) -> impl Iterator<Item = u8> {
        self.files.keys().filter_map(move |name| match *name {
            Name::Table { column, tier } if column == of => Some(tier),
            _ => None,
        })
    }

    /// A column has several indexes while it moves to a larger one.
    pub fn index_bits(&self, of: u8) -> impl Iterator<Item = u8> {
        self.files.keys().filter_map(move |name| match *name {
            Name::Index { column, bits } if column == of => Some(bits),
            _ => None,
        })
    }
}
