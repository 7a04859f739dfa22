//! The ways in which a block or a blob is compressed.

use crate::coding::{put_varint, take_length};
use crate::error::{Error, Result};

/// Snappy's best is 64 bytes for 3, and LZ4's 255 for 1. Data that claims more is refused before it
/// is allocated.
const MAX_SNAPPY_EXPANSION: usize = 22;
const MAX_EXPANSION: usize = 256;
/// Zstandard has no such limit, so up to this size it may claim anything.
const SMALL_BYTES: usize = 16 << 20;
const LZ4_HIGH: u8 = 5;

/// Each has the number by which files name it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Compression {
    #[default]
    None = 0,
    Snappy = 1,
    Lz4 = 4,
    Zstd = 7,
}

impl Compression {
    #[inline]
    pub fn known(number: u8) -> Option<Self> {
        match number {
            0 => Some(Self::None),
            1 => Some(Self::Snappy),
            4 | LZ4_HIGH => Some(Self::Lz4),
            7 => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn parse(number: u8) -> Result<Self> {
        let name = || match number {
            2 => "zlib compression".to_owned(),
            3 => "bzip2 compression".to_owned(),
            other => format!("compression of type {other}"),
        };
        Self::known(number).ok_or_else(|| Error::Unsupported(name()))
    }

    /// As RocksDB's properties have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "NoCompression",
            Self::Snappy => "Snappy",
            Self::Lz4 => "LZ4",
            Self::Zstd => "ZSTD",
        }
    }

    /// Replaces `contents`, and tells whether `packed` is well formed.
    pub fn unpack(self, mut packed: &[u8], contents: &mut Vec<u8>) -> bool {
        if self == Self::None {
            packed.clone_into(contents);
            return true;
        }
        // Snappy's own header is the same varint that RocksDB puts before the others.
        let whole = packed;
        let Some(length) = take_length(&mut packed) else { return false };
        let most = match self {
            Self::Snappy => whole.len() * MAX_SNAPPY_EXPANSION,
            Self::Zstd => SMALL_BYTES.max(whole.len() * MAX_EXPANSION),
            _ => whole.len() * MAX_EXPANSION,
        };
        if length > most.min(i32::MAX as usize) {
            return false;
        }
        contents.resize(length, 0);
        let written = match self {
            Self::Snappy => snap::raw::Decoder::new().decompress(whole, contents).ok(),
            Self::Zstd => zstd::bulk::decompress_to_buffer(packed, contents).ok(),
            _ => lz4::block::decompress_to_buffer(packed, Some(length as i32), contents).ok(),
        };
        written == Some(length)
    }

    /// `None` if that would save nothing. New tables never use Zstandard.
    pub fn pack(self, contents: &[u8], snappy: &mut snap::raw::Encoder) -> Option<Vec<u8>> {
        let packed = match self {
            Self::Snappy => snappy.compress_vec(contents).ok()?,
            Self::Lz4 => {
                let mut packed = Vec::new();
                put_varint(&mut packed, contents.len() as u64);
                packed.extend(lz4::block::compress(contents, None, false).ok()?);
                packed
            }
            Self::None | Self::Zstd => return None,
        };
        if packed.len() < contents.len() { Some(packed) } else { None }
    }
}
