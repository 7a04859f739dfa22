//! `DATABASE_METADATA.json`, without which Besu does not start.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use reknit_driver::Error;
use reknit_exchange::NewFiles;
use reknit_kv::CancellationToken;
use reknit_store::file::decode_text;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub const FILE: &str = "DATABASE_METADATA.json";
/// It has one line of JSON.
const MAX_BYTES: u64 = 4096;
/// Besu refuses a lower one in the file's second form.
const OLDEST_VERSION: u32 = 2;

/// How Besu stores its state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Format {
    /// Nodes by hash, of every block.
    Forest,
    /// Nodes by path, a flat state and trie logs.
    Bonsai,
    /// Bonsai, and the flat values of every block.
    BonsaiArchive,
}

impl Format {
    const ALL: [Self; 3] = [Self::Forest, Self::Bonsai, Self::BonsaiArchive];

    pub fn name(self) -> &'static str {
        match self {
            Self::Forest => "FOREST",
            Self::Bonsai => "BONSAI",
            Self::BonsaiArchive => "X_BONSAI_ARCHIVE",
        }
    }

    fn newest_version(self) -> u32 {
        if self == Self::BonsaiArchive { 2 } else { 3 }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Second { v2: Versioned },
    First { version: u32 },
}

#[derive(Deserialize)]
struct Versioned {
    format: String,
    version: u32,
}

/// `None` if the file is absent, or Besu could not read it.
pub fn read(datadir: &Path) -> Result<Option<Format>, Error> {
    let path = datadir.join(FILE);
    let file = match fs::File::open(&path) {
        Ok(file) => io::Read::take(file, MAX_BYTES),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(Error::io(path)(error)),
    };
    match serde_json::from_reader(decode_text(file)) {
        Ok(Stored::First { version: 1 }) => Ok(Some(Format::Forest)),
        Ok(Stored::First { version: 2 }) => Ok(Some(Format::Bonsai)),
        Ok(Stored::Second { v2: Versioned { format, version } }) => {
            let name = format!("Besu's format {format:?}, version {version}");
            match Format::ALL.into_iter().find(|own| own.name() == format) {
                Some(own) if (OLDEST_VERSION..=own.newest_version()).contains(&version) => {
                    Ok(Some(own))
                }
                Some(Format::BonsaiArchive) if version == 1 => Err(Error::Unknown(name.into())),
                Some(_) if version < OLDEST_VERSION => Ok(None),
                None if Format::ALL.iter().any(|own| is_garbled(own.name(), &format)) => Ok(None),
                _ => Err(Error::NewerFormat(name)),
            }
        }
        Ok(Stored::First { .. }) | Err(_) => Ok(None),
    }
}

/// One wrong letter is damage, and no new format.
fn is_garbled(name: &str, stored: &str) -> bool {
    name.len() == stored.len()
        && name.bytes().zip(stored.bytes()).filter(|(own, other)| own != other).count() == 1
}

/// A new file for a database whose own is lost.
pub struct NewMetadata {
    pub datadir: PathBuf,
    pub format: Format,
    /// Whether the database has the column family that came with version 2.
    pub has_variables: bool,
}

impl NewFiles for NewMetadata {
    fn folder(&self) -> &Path {
        &self.datadir
    }

    fn bytes(&self) -> u64 {
        MAX_BYTES
    }

    /// A Besu that uses version 3 upgrades version 2 by itself, and an older one refuses 3.
    fn write(&self, staging: &Path, _: &CancellationToken) -> io::Result<BTreeSet<String>> {
        let stored = if self.has_variables {
            json!({"v2": {"format": self.format.name(), "version": 2}})
        } else {
            json!({"version": if self.format == Format::Forest { 1 } else { 2 }})
        };
        fs::write(staging.join(FILE), stored.to_string())?;
        Ok(BTreeSet::new())
    }
}
