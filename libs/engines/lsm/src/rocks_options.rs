//! What RocksDB's `OPTIONS` file tells. RocksDB does not need that file, so it is never damage.

use std::path::Path;

use reknit_disk::Disk;

use crate::checksum::Algorithm;
use crate::compression::Compression;
use crate::directory::{self, Listing};
use crate::error::{At, Result};

/// It takes about 6 kB for each column family.
const MAX_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub(crate) struct RocksOptions {
    pub has_version: bool,
    /// In the order of their ids.
    pub families: Vec<Vec<u8>>,
    /// Whether a family has fewer than the seven that a new manifest may use.
    pub has_few_levels: bool,
    pub table_version: Option<u32>,
    pub algorithm: Option<Algorithm>,
    /// One that the client's library is known to have.
    pub compression: Compression,
}

impl RocksOptions {
    /// Those of the newest file that has any family.
    pub fn read(disk: &Disk, dir: &Path, listing: &Listing) -> Result<Self> {
        let mut options = Self::default();
        for number in listing.options.keys().rev() {
            let path = dir.join(directory::options_name(*number));
            let text = disk.read_start(&path, MAX_BYTES).at(&path)?.unwrap_or_default();
            text.split(|byte| *byte == b'\n').for_each(|line| options.add_line(line));
            if !options.families.is_empty() {
                break;
            }
        }
        Ok(options)
    }

    fn add_line(&mut self, line: &[u8]) {
        let line = line.trim_ascii();
        if let Some(name) = line.strip_prefix(b"[CFOptions \"") {
            self.families.extend(name.strip_suffix(b"\"]").map(unescape));
        }
        match str::from_utf8(line).unwrap_or_default().split_once('=') {
            Some(("rocksdb_version", _)) => self.has_version = true,
            Some(("format_version", version)) => self.table_version = version.parse().ok(),
            Some(("num_levels", levels)) => {
                self.has_few_levels |= levels.parse().is_ok_and(|levels: u32| levels < 7)
            }
            Some(("checksum", "kXXH3")) => self.algorithm = Some(Algorithm::Xxh3),
            Some(("compression", "kLZ4Compression")) => self.compression = Compression::Lz4,
            Some(("compression", "kSnappyCompression")) => self.compression = Compression::Snappy,
            _ => {}
        }
    }
}

fn unescape(escaped: &[u8]) -> Vec<u8> {
    let (mut name, mut bytes) = (Vec::new(), escaped.iter().copied());
    while let Some(byte) = bytes.next() {
        name.extend(match (byte, if byte == b'\\' { bytes.next() } else { None }) {
            (_, Some(b'n')) => Some(b'\n'),
            (_, Some(b'r')) => Some(b'\r'),
            (b'\\', other) => other,
            _ => Some(byte),
        });
    }
    name
}
