//! The end of a table, which points at its metaindex and, in most formats, at its index.

use reknit_disk::ReadOnlyFile;

use super::block::{BLOCK_TRAILER, Handle};
use super::block_checksum::BlockChecksum;
use crate::checksum::Algorithm;
use crate::coding::u32_at;
use crate::engine::Engine;
use crate::error::{self, At};

pub(crate) const MAX_FOOTER_LENGTH: usize = 53;
const LEVELDB_FOOTER_LENGTH: usize = 48;
const VERSION_OFFSET: usize = 41;

/// RocksDB's formats. From 6 on, a footer has this mark, a checksum, the table's context and the
/// metaindex's length, in place of the two handles.
pub(crate) const OLDEST_ROCKSDB_VERSION: u32 = 2;
const NEWEST_ROCKSDB_VERSION: u32 = 7;
const FIRST_CHECKED_VERSION: u32 = 6;
const CHECKED_MARK: [u8; 4] = [0x3e, 0x00, 0x7a, 0x00];
const CHECKSUM_OFFSET: usize = 5;
const CONTEXT_OFFSET: usize = 9;
const METAINDEX_LENGTH_OFFSET: usize = 13;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Magic {
    LevelDb,
    /// Pebble writes it too, in its legacy format.
    RocksDb,
    Pebble,
}

impl Magic {
    pub fn parse(bytes: [u8; 8]) -> Option<Self> {
        [Self::LevelDb, Self::RocksDb, Self::Pebble]
            .into_iter()
            .find(|magic| magic.bytes() == bytes)
    }

    fn bytes(self) -> [u8; 8] {
        match self {
            Self::LevelDb => 0xdb47_7524_8b80_fb57_u64,
            Self::RocksDb => 0x88e2_41b7_85f4_cff7,
            Self::Pebble => 0xb3aa_9ff0_b3aa_9ff0,
        }
        .to_le_bytes()
    }
}

/// What a footer says of how its table is written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    pub magic: Magic,
    pub version: u32,
    pub checksum: BlockChecksum,
}

impl Format {
    /// A footer with two handles.
    pub fn encode_footer(self, metaindex: Handle, index: Handle) -> Vec<u8> {
        let mut footer = Vec::new();
        if self.magic != Magic::LevelDb {
            footer.push(self.checksum.algorithm as u8);
        }
        footer.extend(metaindex.encode());
        footer.extend(index.encode());
        if self.magic == Magic::LevelDb {
            footer.resize(LEVELDB_FOOTER_LENGTH - 8, 0);
        } else {
            footer.resize(VERSION_OFFSET, 0);
            footer.extend(self.version.to_le_bytes());
        }
        footer.extend(self.magic.bytes());
        footer
    }
}

pub(crate) struct Footer {
    pub format: Format,
    pub metaindex: Handle,
    /// `None` if the metaindex has it.
    pub index: Option<Handle>,
}

pub(crate) enum BadFooter {
    /// The table does not end in a magic number.
    Absent,
    Malformed,
    /// It names this feature, which is not read. That may be damage as well.
    Foreign(String),
    /// The same, under a sound checksum.
    Newer(String),
}

impl Footer {
    /// `tail` is the end of a table of `size` bytes.
    pub fn parse(engine: Engine, tail: &[u8], size: u64) -> Result<Self, BadFooter> {
        let magic = tail.last_chunk().copied().and_then(Magic::parse).ok_or(BadFooter::Absent)?;
        let length =
            if magic == Magic::LevelDb { LEVELDB_FOOTER_LENGTH } else { MAX_FOOTER_LENGTH };
        let start = tail.len().checked_sub(length).ok_or(BadFooter::Malformed)?;
        let (mut handles, footer_offset) = (&tail[start..], size - length as u64);
        let mut format = Format { magic, version: 0, checksum: BlockChecksum::default() };
        if magic != Magic::LevelDb {
            format.version = u32_at(handles, VERSION_OFFSET).unwrap_or_default();
            format.checksum.algorithm = match (handles[0], engine) {
                (1, _) => Algorithm::Crc32c,
                (4, Engine::RocksDb) => Algorithm::Xxh3,
                (other, _) => {
                    return Err(BadFooter::Foreign(format!("table checksums of type {other}")));
                }
            };
            match (magic, format.version, engine) {
                (Magic::RocksDb, FIRST_CHECKED_VERSION.., Engine::RocksDb) => {
                    return Self::parse_checked(format, handles, footer_offset);
                }
                (Magic::RocksDb, OLDEST_ROCKSDB_VERSION.., Engine::RocksDb)
                | (Magic::RocksDb, 2, _)
                | (Magic::Pebble, 1 | 2, _) => {}
                _ => return Err(BadFooter::Foreign(describe(format))),
            }
            handles = &handles[1..];
        }
        let metaindex = Handle::take(&mut handles, footer_offset).ok_or(BadFooter::Malformed)?;
        let index = Handle::take(&mut handles, footer_offset).ok_or(BadFooter::Malformed)?;
        // The blocks' places are fixed, which exposes a damaged length before it is allocated.
        let is_in_place = match magic {
            Magic::LevelDb => metaindex.end() == index.offset && index.end() == footer_offset,
            _ => index.end() <= metaindex.offset && metaindex.end() == footer_offset,
        };
        if is_in_place {
            Ok(Self { format, metaindex, index: Some(index) })
        } else {
            Err(BadFooter::Malformed)
        }
    }

    fn parse_checked(mut format: Format, footer: &[u8], offset: u64) -> Result<Self, BadFooter> {
        let number_at = |offset| u32_at(footer, offset).unwrap_or_default();
        format.checksum.context = number_at(CONTEXT_OFFSET);
        let mut covered = footer.to_vec();
        covered[CHECKSUM_OFFSET..CONTEXT_OFFSET].fill(0);
        if !footer[1..].starts_with(&CHECKED_MARK)
            || format.checksum.of(&covered, offset) != number_at(CHECKSUM_OFFSET)
        {
            return Err(BadFooter::Malformed);
        }
        if format.version > NEWEST_ROCKSDB_VERSION {
            return Err(BadFooter::Newer(describe(format)));
        }
        let length = u64::from(number_at(METAINDEX_LENGTH_OFFSET));
        let offset = offset.checked_sub(length + BLOCK_TRAILER).ok_or(BadFooter::Malformed)?;
        Ok(Self { format, metaindex: Handle { offset, length }, index: None })
    }
}

pub(crate) fn read_footer(
    engine: Engine,
    file: &ReadOnlyFile,
    size: u64,
) -> error::Result<Result<Footer, BadFooter>> {
    let mut tail = vec![0; size.min(MAX_FOOTER_LENGTH as u64) as usize];
    file.read(size - tail.len() as u64, &mut tail).at(file.path())?;
    Ok(Footer::parse(engine, &tail, size))
}

fn describe(format: Format) -> String {
    format!("table format {:?} v{}", format.magic, format.version)
}
