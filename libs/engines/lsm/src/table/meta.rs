//! A table's entry in the manifest: its number, level, size and bounds.

use std::path::Path;
use std::sync::Arc;

use reknit_kv::KeyRange;

use crate::directory::{Suffix, TableFile};
use crate::family::{Families, prefixed};
use crate::key::{self, InternalKey, Trailer, kind};
use crate::tombstones::Tombstone;

/// What the manifest says of a table.
#[derive(Clone, Debug, Default)]
pub(crate) struct TableMeta {
    pub number: u64,
    pub suffix: Suffix,
    pub level: u8,
    pub size: u64,
    pub smallest: InternalKey,
    pub largest: InternalKey,
    pub smallest_sequence: u64,
    /// LevelDB records no sequence numbers, so its tables claim the highest.
    pub largest_sequence: u64,
    /// No manifest lists it and it has not been read yet, so the keys above mean nothing.
    pub is_unbounded: bool,
    /// Where it lies, if that is not the database's folder.
    pub folder: Option<Arc<Path>>,
    /// The number of the file that holds it, if it was renamed or swapped with another.
    pub stored_as: Option<u64>,
    /// The engine's mark on a table that it means to rewrite.
    pub needs_compaction: bool,
    /// Only RocksDB has the rest.
    pub family_id: u32,
    /// What goes before each key of the file. The keys above have it.
    pub prefix: Option<u8>,
    pub oldest_blob_file: Option<u64>,
    pub unique_id: Option<[u8; 16]>,
    /// Its further fields in the manifest, as they are encoded there.
    pub other_fields: Vec<u8>,
}

pub(crate) const BLOB_HEADER_LENGTH: u64 = 30;
pub(crate) const BLOB_FOOTER_LENGTH: u64 = 32;

/// What the manifest says of a blob file.
#[derive(Clone, Debug)]
pub(crate) struct BlobMeta {
    /// Its number, size and family.
    pub file: TableMeta,
    pub count: u64,
    pub garbage_count: u64,
    pub garbage_bytes: u64,
    /// The method and the value of a checksum of the whole file. Both are empty as a rule.
    pub checksum: [Vec<u8>; 2],
}

impl BlobMeta {
    /// `bytes` are those of its records.
    pub fn new(number: u64, count: u64, bytes: u64) -> Self {
        let size = BLOB_HEADER_LENGTH + bytes + BLOB_FOOTER_LENGTH;
        let file = TableMeta::unlisted(number, TableFile { suffix: Suffix::Blob, size });
        Self { file, count, garbage_count: 0, garbage_bytes: 0, checksum: Default::default() }
    }
}

impl TableMeta {
    /// Of a file that no manifest describes.
    pub fn unlisted(number: u64, file: TableFile) -> Self {
        Self { number, suffix: file.suffix, size: file.size, is_unbounded: true, ..Self::default() }
    }

    /// Gives its keys the prefix of the family `family_id`. False if there is no such family.
    pub fn enter_family(&mut self, families: &Families) -> bool {
        self.prefix = families.by_id(self.family_id).map(|(prefix, _)| prefix);
        for key in [&mut self.smallest, &mut self.largest] {
            key.user = prefixed(self.prefix, &key.user).into();
        }
        self.prefix.is_some()
    }

    pub fn name(&self) -> String {
        self.suffix.table_name(self.number)
    }

    /// The name of the file that holds it.
    pub fn file_name(&self) -> String {
        self.suffix.table_name(self.stored_as.unwrap_or(self.number))
    }

    /// Whether all of the table comes before `key`.
    pub fn ends_before(&self, key: &[u8]) -> bool {
        let largest = &*self.largest.user;
        let ends_before =
            largest < key || (self.largest.trailer == Trailer::EXCLUSIVE && largest == key);
        ends_before && !self.is_unbounded
    }

    pub fn key_range(&self) -> KeyRange {
        if self.is_unbounded {
            return KeyRange::under(self.prefix.as_slice());
        }
        let to = match self.largest.trailer {
            Trailer::EXCLUSIVE => self.largest.user.to_vec(),
            _ => key::successor(&self.largest.user),
        };
        KeyRange { from: self.smallest.user.to_vec(), to }
    }
}

/// Gathers the keys and sequence numbers that bound a table.
#[derive(Default)]
pub(crate) struct Bounds {
    first: Option<InternalKey>,
    last: (Vec<u8>, Trailer),
    ranges: Option<(InternalKey, InternalKey)>,
    smallest_sequence: Option<u64>,
    largest_sequence: u64,
    oldest_blob_file: Option<u64>,
}

impl Bounds {
    /// Entries come in order.
    pub fn add(&mut self, key: &[u8], trailer: Trailer) {
        self.first.get_or_insert_with(|| InternalKey::new(key, trailer));
        key.clone_into(&mut self.last.0);
        self.last.1 = trailer;
        self.add_sequence(trailer.sequence());
    }

    /// Range deletions come in order too.
    pub fn add_tombstone(&mut self, tombstone: &Tombstone) {
        let start = InternalKey::new(
            &tombstone.start,
            Trailer::new(tombstone.sequence, kind::RANGE_DELETE),
        );
        let first = self.ranges.take().map_or(start, |(first, _)| first);
        self.ranges = Some((first, InternalKey::new(&tombstone.end, Trailer::EXCLUSIVE)));
        self.add_sequence(tombstone.sequence);
    }

    pub fn add_blob_file(&mut self, number: u64) {
        self.oldest_blob_file = Some(number.min(self.oldest_blob_file.unwrap_or(number)));
    }

    fn add_sequence(&mut self, sequence: u64) {
        self.smallest_sequence = Some(sequence.min(self.smallest_sequence.unwrap_or(sequence)));
        self.largest_sequence = self.largest_sequence.max(sequence);
    }

    /// `meta` with these bounds. `None` if the table is empty.
    pub fn describe(self, meta: TableMeta) -> Option<TableMeta> {
        let points = self.first.map(|first| [first, InternalKey::new(&self.last.0, self.last.1)]);
        let keys: Vec<_> =
            points.into_iter().chain(self.ranges.map(<[_; 2]>::from)).flatten().collect();
        let (smallest, largest) = (keys.iter().min()?.clone(), keys.iter().max()?.clone());
        Some(TableMeta {
            smallest,
            largest,
            smallest_sequence: self.smallest_sequence?,
            largest_sequence: self.largest_sequence,
            oldest_blob_file: self.oldest_blob_file,
            is_unbounded: false,
            ..meta
        })
    }
}
