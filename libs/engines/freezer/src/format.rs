//! The names and encodings of a table's files.

use alloy_rlp::Decodable;

pub(crate) const ENTRY_BYTES: u64 = 6;

/// How a table stores its items.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    /// Each is one block of raw snappy.
    Snappy,
    /// As they are, and as a rule of this size.
    Fixed(u32),
    /// As they are, and each one RLP number.
    Number,
    /// As they are. Only another table knows their sizes, which may be zero.
    Opaque,
}

/// What geth knows of a table without reading it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// The start of its files' names.
    pub name: &'static str,
    /// How it stores its items.
    pub codec: Codec,
    /// Whether its oldest items may be removed.
    pub is_prunable: bool,
    /// Whether an empty item is as good as any, and so cannot mark one that is lost.
    pub is_optional: bool,
}

impl Layout {
    /// Whether a file of this name belongs to the table.
    pub fn has_file(&self, name: &str) -> bool {
        name == self.index_name() || name == self.meta_name() || self.data_number(name).is_some()
    }

    /// Whether an item can lie at `location`. A crash can leave zeros in an index, which read as
    /// items of no length.
    pub(crate) fn fits(&self, location: Location) -> bool {
        location.len() > 0 || self.codec == Codec::Opaque
    }

    pub(crate) fn index_name(&self) -> String {
        format!("{}.{}idx", self.name, self.letter())
    }

    pub(crate) fn meta_name(&self) -> String {
        format!("{}.meta", self.name)
    }

    pub(crate) fn data_name(&self, file: u16) -> String {
        format!("{}.{file:04}.{}dat", self.name, self.letter())
    }

    /// The number of the data file that has this name.
    pub(crate) fn data_number(&self, name: &str) -> Option<u16> {
        let number = name.rsplit('.').nth(1)?.parse().ok()?;
        if self.data_name(number) == name { Some(number) } else { None }
    }

    fn letter(&self) -> char {
        if self.codec == Codec::Snappy { 'c' } else { 'r' }
    }
}

/// Where an item ends. The first entry of an index has the first data file, and in place of an
/// offset the count of items that were removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Entry {
    pub file: u16,
    pub offset: u32,
}

impl Entry {
    pub fn decode([high, low, offset @ ..]: [u8; ENTRY_BYTES as usize]) -> Self {
        Self { file: u16::from_be_bytes([high, low]), offset: u32::from_be_bytes(offset) }
    }

    pub fn encode(self) -> [u8; ENTRY_BYTES as usize] {
        let ([high, low], [a, b, c, d]) = (self.file.to_be_bytes(), self.offset.to_be_bytes());
        [high, low, a, b, c, d]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Location {
    pub file: u16,
    pub start: u32,
    pub end: u32,
}

impl Location {
    /// None for entries that are out of order, at the first of which geth cuts the table.
    pub fn between(previous: Entry, entry: Entry) -> Option<Self> {
        let start = match entry.file.checked_sub(previous.file)? {
            0 if previous.offset <= entry.offset => previous.offset,
            1 if entry.offset > 0 => 0,
            _ => return None,
        };
        Some(Self { file: entry.file, start, end: entry.offset })
    }

    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Meta {
    /// The items before this are hidden.
    pub tail: u64,
    /// The size of the index that is known to be on disk. geth has kept it since v1.15.
    pub flushed: Option<u64>,
}

impl Meta {
    /// geth ignores what follows the list.
    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        match Vec::<u64>::decode(&mut bytes).ok()?[..] {
            [1, tail] => Some(Self { tail, flushed: None }),
            [2, tail, flushed @ ..=0x7fff_ffff_ffff_ffff] => {
                Some(Self { tail, flushed: Some(flushed) })
            }
            _ => None,
        }
    }

    /// The version of a meta file that is well-formed, and newer than those known here.
    pub fn newer_version(mut bytes: &[u8]) -> Option<u16> {
        let mut fields = alloy_rlp::Header::decode_bytes(&mut bytes, true).ok()?;
        u16::decode(&mut fields).ok().filter(|version| *version > 2 && !fields.is_empty())
    }

    pub fn encode(self) -> Vec<u8> {
        alloy_rlp::encode(match self.flushed {
            None => vec![1, self.tail],
            Some(flushed) => vec![2, self.tail, flushed],
        })
    }
}
