//! Besu's database, open to be read, and its keys.

use std::path::{Path, PathBuf};

use alloy_primitives::{B256, U256};
use reknit_driver::{Disk, Error};
use reknit_kv::KeyRange;
use reknit_lsm::{Database, Layer, Replay};

/// A column family, by the one byte that names it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Chain = 1,
    Forest = 2,
    Accounts = 6,
    Code = 7,
    Slots = 8,
    /// Bonsai's nodes, and its notes.
    Trie = 9,
    TrieLogs = 10,
    Variables = 11,
    ChainPruner = 18,
}

/// The names of an archive's families end so.
const ARCHIVE_SUFFIX: &[u8] = b"_ARCHIVE";

/// What the family [`Family::Chain`] has, by the first byte of the key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Record {
    /// Before version 2, what is now in [`Family::Variables`].
    Variable = 1,
    Header = 2,
    Body = 3,
    Receipts = 4,
    Canonical = 5,
    TotalDifficulty = 6,
    Transaction = 7,
}

pub mod note {
    pub const HEAD: &[u8] = b"chainHeadHash";
    pub const FORK_HEADS: &[u8] = b"forkHeads";
    pub const FINALIZED: &[u8] = b"finalizedBlockHash";
    pub const SAFE: &[u8] = b"safeBlockHash";
    // The rest are Bonsai's.
    pub const ROOT: &[u8] = b"worldRoot";
    pub const BLOCK_HASH: &[u8] = b"worldBlockHash";
    pub const BLOCK_NUMBER: &[u8] = b"worldBlockNumber";
    pub const FLAT_MODE: &[u8] = b"flatDbStatus";
}

#[derive(Clone)]
pub struct Files {
    pub datadir: PathBuf,
    pub database: Database,
}

impl Files {
    pub fn open(disk: &Disk, folder: &Path, replay: Replay) -> Result<Self, Error> {
        let database = Database::open_with(disk, folder, replay)?;
        Ok(Self { datadir: folder.parent().unwrap_or(folder).to_owned(), database })
    }

    pub fn with(&self, layer: &Layer) -> Self {
        Self { database: self.database.with(layer), ..self.clone() }
    }

    pub fn has(&self, family: Family) -> bool {
        self.database.families().prefix(&[family as u8]).is_some()
    }

    pub fn prefix(&self, family: Family) -> u8 {
        self.database.families().prefix_or_unused(&[family as u8])
    }

    pub fn key(&self, family: Family, key: &[u8]) -> Vec<u8> {
        [&[self.prefix(family)], key].concat()
    }

    pub fn range(&self, family: Family, keys: &KeyRange) -> KeyRange {
        keys.with_prefix(&[self.prefix(family)])
    }

    pub fn archive_ranges(&self) -> impl Iterator<Item = KeyRange> {
        let families = self.database.families().iter();
        families
            .filter(|(_, name)| name.ends_with(ARCHIVE_SUFFIX))
            .map(|(prefix, _)| KeyRange::under(&[prefix]))
    }

    /// The last block whose trie log an archive has taken in.
    pub fn archived_up_to(&self) -> Result<Option<u64>, Error> {
        let Some(prefix) = self.database.families().prefix(b"ACCOUNT_INFO_STATE_ARCHIVE") else {
            return Ok(None);
        };
        Ok(self
            .database
            .get(&[&[prefix][..], b"ARCHIVE_MIGRATION_PROGRESS"].concat())?
            .and_then(as_number))
    }

    pub fn get(&self, family: Family, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.database.get(&self.key(family, key))?)
    }

    pub fn get_hash(&self, family: Family, key: &[u8]) -> Result<Option<B256>, Error> {
        Ok(self.get(family, key)?.and_then(as_hash))
    }

    pub fn size(&self, family: Family, keys: &KeyRange) -> u64 {
        let KeyRange { from, to } = self.range(family, keys);
        self.database.approximate_size(&from, &to)
    }

    /// Visits the entries of a range until `visit` returns false.
    pub fn scan(
        &self,
        family: Family,
        keys: &KeyRange,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), Error> {
        let KeyRange { from, to } = self.range(family, keys);
        let mut cursor = self.database.cursor(&from, &to);
        while let Some((key, value)) = cursor.next()?
            && visit(&key[1..], value)
        {}
        Ok(())
    }

    pub fn is_empty(&self, family: Family) -> Result<bool, Error> {
        let KeyRange { from, to } = self.range(family, &KeyRange::ALL);
        Ok(self.database.cursor(&from, &to).next()?.is_none())
    }

    pub fn record_key(&self, record: Record, key: &[u8]) -> Vec<u8> {
        [&[self.prefix(Family::Chain), record as u8], key].concat()
    }

    pub fn record(&self, record: Record, hash: B256) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.database.get(&self.record_key(record, hash.as_slice()))?)
    }

    pub fn canonical_key(&self, number: u64) -> Vec<u8> {
        self.record_key(Record::Canonical, &U256::from(number).to_be_bytes::<32>())
    }

    /// Where a variable is. Besu moves an old one to its own family when it starts.
    pub fn variable_key(&self, name: &[u8]) -> Result<Vec<u8>, Error> {
        let old = self.record_key(Record::Variable, name);
        let is_old = !self.has(Family::Variables) || self.database.get(&old)?.is_some();
        Ok(if is_old { old } else { self.key(Family::Variables, name) })
    }

    pub fn variable(&self, name: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.database.get(&self.variable_key(name)?)?)
    }
}

pub fn as_hash(stored: impl AsRef<[u8]>) -> Option<B256> {
    B256::try_from(stored.as_ref()).ok()
}

/// Of any length, with leading zeros or without.
pub fn as_number(stored: impl AsRef<[u8]>) -> Option<u64> {
    U256::try_from_be_slice(stored.as_ref())?.try_into().ok()
}
