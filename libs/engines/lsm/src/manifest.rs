//! The manifest: a log of edits to the set of live tables.

use std::collections::{BTreeMap, BTreeSet};

use crate::coding::{take_bytes, take_varint};
use crate::directory::{self, Listing, MAX_FILE_NUMBER};
use crate::error::{Error, Result};
use crate::key::{COMPARER, InternalKey, MAX_SEQUENCE};
use crate::log::file::LogFile;
use crate::log::records::{Event, Records};
use crate::table::meta::TableMeta;
use crate::table::store::Store;

/// LevelDB adds levels as it grows, each ten times the last, so it never comes near this.
const MAX_LEVEL: u64 = 32;

pub(crate) mod tag {
    pub const COMPARER: u64 = 1;
    pub const LOG_NUMBER: u64 = 2;
    pub const NEXT_FILE_NUMBER: u64 = 3;
    pub const LAST_SEQUENCE: u64 = 4;
    pub const COMPACT_POINTER: u64 = 5;
    pub const DELETED_TABLE: u64 = 6;
    pub const NEW_TABLE: u64 = 7;
    pub const PREVIOUS_LOG_NUMBER: u64 = 9;
    pub const NEW_TABLE_WITH_SEQUENCES: u64 = 100;
    pub const NEW_TABLE_WITH_FIELDS: u64 = 103;
}

pub(crate) mod field {
    pub const END: u64 = 1;
    pub const NEEDS_COMPACTION: u64 = 2;
    /// Set in the fields that a reader may not skip.
    pub const REQUIRED: u64 = 1 << 6;
}

#[derive(Default)]
struct Edit {
    comparer: Option<String>,
    first_log: Option<u64>,
    last_sequence: Option<u64>,
    deleted: Vec<u64>,
    added: Vec<TableMeta>,
    /// The first feature met that geth does not use. Decoding stops there.
    unsupported: Option<String>,
}

impl Edit {
    fn decode(mut input: &[u8]) -> Option<Self> {
        let input = &mut input;
        let mut edit = Self::default();
        while !input.is_empty() && edit.unsupported.is_none() {
            match take_varint(input)? {
                tag::COMPARER => {
                    edit.comparer = Some(String::from_utf8_lossy(take_bytes(input)?).into_owned());
                }
                tag::LOG_NUMBER => edit.first_log = Some(take_at_most(input, MAX_FILE_NUMBER)?),
                tag::LAST_SEQUENCE => edit.last_sequence = Some(take_at_most(input, MAX_SEQUENCE)?),
                tag::COMPACT_POINTER => {
                    take_varint(input)?;
                    take_bytes(input)?;
                }
                tag::NEXT_FILE_NUMBER | tag::PREVIOUS_LOG_NUMBER => {
                    take_varint(input)?;
                }
                tag::DELETED_TABLE => {
                    take_at_most(input, MAX_LEVEL)?;
                    edit.deleted.push(take_varint(input)?);
                }
                tag @ (tag::NEW_TABLE
                | tag::NEW_TABLE_WITH_SEQUENCES
                | tag::NEW_TABLE_WITH_FIELDS) => {
                    edit.decode_table(tag, input)?;
                }
                other => edit.unsupported = Some(format!("manifest tag {other}")),
            }
        }
        Some(edit)
    }

    fn decode_table(&mut self, tag: u64, input: &mut &[u8]) -> Option<()> {
        let mut table = TableMeta {
            level: take_at_most(input, MAX_LEVEL)? as u8,
            number: take_at_most(input, MAX_FILE_NUMBER)?,
            size: take_varint(input)?,
            smallest: InternalKey::decode(take_bytes(input)?)?,
            largest: InternalKey::decode(take_bytes(input)?)?,
            largest_sequence: MAX_SEQUENCE,
            ..TableMeta::default()
        };
        if tag != tag::NEW_TABLE {
            table.smallest_sequence = take_at_most(input, MAX_SEQUENCE)?;
            table.largest_sequence = take_at_most(input, MAX_SEQUENCE)?;
        }
        if tag == tag::NEW_TABLE_WITH_FIELDS {
            self.decode_fields(&mut table, input)?;
        }
        if table.smallest <= table.largest {
            self.added.push(table);
            Some(())
        } else {
            None
        }
    }

    fn decode_fields(&mut self, table: &mut TableMeta, input: &mut &[u8]) -> Option<()> {
        loop {
            match take_varint(input)? {
                field::END => return Some(()),
                field::NEEDS_COMPACTION => table.needs_compaction = take_bytes(input)? == [1],
                other if other & field::REQUIRED != 0 => {
                    self.unsupported = Some(format!("manifest field {other}"));
                    return Some(());
                }
                _ => {
                    take_bytes(input)?;
                }
            }
        }
    }
}

fn take_at_most(input: &mut &[u8], limit: u64) -> Option<u64> {
    take_varint(input).filter(|value| *value <= limit)
}

/// The sum of a manifest's readable edits.
#[derive(Debug, Default)]
pub(crate) struct Manifest {
    pub number: u64,
    /// Logs with a lower number are flushed.
    pub first_log: u64,
    pub last_sequence: u64,
    pub tables: BTreeMap<u64, TableMeta>,
    /// Tables that an edit deleted, but whose files are still there.
    pub obsolete: BTreeSet<u64>,
    /// Where an edit is lost, other than in a torn tail.
    pub broken_at: Option<u64>,
    pub is_torn: bool,
    pub edits: u64,
}

impl Manifest {
    /// `None` if the file is absent.
    pub fn read(store: &Store, number: u64, listing: &Listing) -> Result<Option<Self>> {
        let name = directory::manifest_name(number);
        let Some(file) = LogFile::open(&store.disk, &store.dir.join(&name), number, false)? else {
            return Ok(None);
        };
        let mut manifest = Self { number, ..Self::default() };
        let mut has_snapshot = false;
        let mut records = Records::new(&file, usize::MAX);
        while let Some(event) = records.next()? {
            let (offset, edit) = match event {
                Event::Record(record) => (record.offset, Edit::decode(records.payload())),
                Event::Break { offset } => (offset, None),
            };
            match edit {
                Some(edit) => {
                    has_snapshot |= edit.comparer.is_some();
                    manifest.apply(edit, listing)?;
                }
                None => manifest.broken_at = manifest.broken_at.or(Some(offset)),
            }
        }
        if !has_snapshot {
            manifest.broken_at = Some(0);
        }
        manifest.is_torn = records.torn_at().is_some();
        for flip in file.flips() {
            store.damage.note_flip(&name, flip);
        }
        Ok(Some(manifest))
    }

    fn apply(&mut self, edit: Edit, listing: &Listing) -> Result<()> {
        if let Some(feature) = edit.unsupported {
            return Err(Error::Unsupported(feature));
        }
        if let Some(comparer) = edit.comparer.filter(|comparer| comparer != COMPARER) {
            return Err(Error::Unsupported(format!("the comparer {comparer:?}")));
        }
        self.edits += 1;
        self.first_log = edit.first_log.unwrap_or(self.first_log);
        self.last_sequence = edit.last_sequence.unwrap_or(self.last_sequence);
        for number in edit.deleted {
            self.tables.remove(&number);
            if listing.tables.contains_key(&number) {
                self.obsolete.insert(number);
            }
        }
        // A table that moves to another level is deleted and added in one edit.
        for table in edit.added {
            self.obsolete.remove(&table.number);
            self.tables.insert(table.number, table);
        }
        Ok(())
    }
}
