//! The end of a table, which points at its index and metaindex. It has no checksum.

use super::block::Handle;
use crate::coding::u32_at;

pub(crate) const MAX_FOOTER_LENGTH: usize = 53;
const LEVELDB_FOOTER_LENGTH: usize = 48;
const VERSION_OFFSET: usize = 41;
const CHECKSUM_CRC32C: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Magic {
    LevelDb,
    /// What Pebble writes in its legacy format.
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

pub(crate) struct Footer {
    pub magic: Magic,
    pub metaindex: Handle,
    pub index: Handle,
}

impl Footer {
    pub fn encode(&self) -> Vec<u8> {
        let mut footer = Vec::new();
        if self.magic != Magic::LevelDb {
            footer.push(CHECKSUM_CRC32C);
        }
        footer.extend(self.metaindex.encode());
        footer.extend(self.index.encode());
        if self.magic == Magic::LevelDb {
            footer.resize(LEVELDB_FOOTER_LENGTH - 8, 0);
        } else {
            let version: u32 = if self.magic == Magic::RocksDb { 2 } else { 1 };
            footer.resize(VERSION_OFFSET, 0);
            footer.extend(version.to_le_bytes());
        }
        footer.extend(self.magic.bytes());
        footer
    }
}

pub(crate) enum BadFooter {
    /// The table does not end in a magic number.
    Absent,
    Malformed,
    /// It names this feature, which geth does not use. That may be damage as well.
    Foreign(String),
}

impl Footer {
    /// `tail` is the end of a table of `size` bytes.
    pub fn parse(tail: &[u8], size: u64) -> Result<Self, BadFooter> {
        let magic = tail.last_chunk().copied().and_then(Magic::parse).ok_or(BadFooter::Absent)?;
        let length =
            if magic == Magic::LevelDb { LEVELDB_FOOTER_LENGTH } else { MAX_FOOTER_LENGTH };
        let start = tail.len().checked_sub(length).ok_or(BadFooter::Malformed)?;
        let mut handles = &tail[start..];
        if magic != Magic::LevelDb {
            match (magic, u32_at(handles, VERSION_OFFSET).unwrap_or_default()) {
                (Magic::RocksDb, 2) | (Magic::Pebble, 1 | 2) => {}
                (_, version) => {
                    return Err(BadFooter::Foreign(format!("table format {magic:?} v{version}")));
                }
            }
            if handles[0] != CHECKSUM_CRC32C {
                return Err(BadFooter::Foreign(format!("table checksums of type {}", handles[0])));
            }
            handles = &handles[1..];
        }
        let footer_offset = size - length as u64;
        let metaindex = Handle::take(&mut handles, footer_offset).ok_or(BadFooter::Malformed)?;
        let index = Handle::take(&mut handles, footer_offset).ok_or(BadFooter::Malformed)?;
        // The blocks' places are fixed, which exposes a damaged length before it is allocated.
        let is_in_place = match magic {
            Magic::LevelDb => metaindex.end() == index.offset && index.end() == footer_offset,
            _ => index.end() <= metaindex.offset && metaindex.end() == footer_offset,
        };
        if is_in_place { Ok(Self { magic, metaindex, index }) } else { Err(BadFooter::Malformed) }
    }
}
