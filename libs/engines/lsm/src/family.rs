//! RocksDB's column families, shown as one space of keys.
//!
//! Each key gets one byte in front, its *prefix*, which is its family's place in the order of their
//! names. So ranges, damage, layers and merges need to know nothing of families. The prefix is added
//! where a file is decoded, and is in no file.

use reknit_kv::KeyRange;

use crate::error::{Error, Result};

pub(crate) const DEFAULT_FAMILY: &[u8] = b"default";

#[derive(Clone, Debug, Default)]
pub(crate) struct Family {
    pub id: u32,
    /// Empty if the edit that added it is lost.
    pub name: Vec<u8>,
    /// Its writes in logs with a lower number are flushed.
    pub first_log: u64,
}

/// The column families of a database. Only RocksDB has any.
#[derive(Clone, Debug, Default)]
pub struct Families {
    /// By prefix.
    pub(crate) all: Vec<Family>,
    /// No family, living or dropped, has had a higher id.
    pub(crate) highest_id: u32,
    /// Whether a family's true id is lost, so that its writes in a log cannot be told.
    pub(crate) has_unknown_ids: bool,
}

impl Families {
    pub(crate) fn new(mut all: Vec<Family>, highest_id: u32) -> Result<Self> {
        if all.len() > usize::from(u8::MAX) {
            return Err(Error::Unsupported(format!("{} column families", all.len())));
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        let highest_id = all.iter().map(|family| family.id).fold(highest_id, u32::max);
        Ok(Self { all, highest_id, has_unknown_ids: false })
    }

    /// The byte that goes before each key of this family.
    pub fn prefix(&self, name: &[u8]) -> Option<u8> {
        Some(self.all.iter().position(|family| family.name == name)? as u8)
    }

    /// As [`Self::prefix`]. If there is no such family, it is a byte under which no key lies, and
    /// under which none may be written.
    pub fn prefix_or_unused(&self, name: &[u8]) -> u8 {
        self.prefix(name).unwrap_or(u8::MAX)
    }

    /// Each family's prefix and name.
    pub fn iter(&self) -> impl Iterator<Item = (u8, &[u8])> {
        (0..).zip(self.all.iter().map(|family| family.name.as_slice()))
    }

    /// Whether a write with this id may be to a family that exists. Otherwise it is known, or dropped.
    pub(crate) fn may_be_unknown(&self, id: u32) -> bool {
        id > self.highest_id || self.has_unknown_ids && self.by_id(id).is_none()
    }

    pub(crate) fn by_id(&self, id: u32) -> Option<(u8, &Family)> {
        (0..).zip(&self.all).find(|(_, family)| family.id == id)
    }

    /// Ranges that cover every key, and of which no table may span two.
    pub(crate) fn ranges(&self) -> Vec<KeyRange> {
        if self.all.is_empty() {
            return vec![KeyRange::ALL];
        }
        self.iter().map(|(prefix, _)| KeyRange::under(&[prefix])).collect()
    }
}

/// `key` as the crate shows it, from how a file has it.
pub(crate) fn prefixed(prefix: Option<u8>, key: &[u8]) -> Vec<u8> {
    [prefix.as_slice(), key].concat()
}

/// The reverse.
pub(crate) fn unprefixed(prefix: Option<u8>, key: &[u8]) -> &[u8] {
    key.get(prefix.as_slice().len()..).unwrap_or_default()
}
