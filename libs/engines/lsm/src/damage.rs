//! What is wrong with the files, and the bounded list in which reads note it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use parking_lot::Mutex;
use reknit_kv::KeyRange;
use serde::{Deserialize, Serialize};

use crate::checksum::Flip;

/// A failing disk can spoil millions of blocks. Beyond this many entries, each file gets just one
/// more, which widens to cover the rest.
const MAX_ENTRIES: usize = 10_000;

/// One fault in one of the engine's files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Damage {
    /// The file's name, without its folder.
    pub file: String,
    /// What is wrong with it.
    pub kind: DamageKind,
    /// Where in the file, in bytes.
    pub offset: u64,
    /// Keys in this range may be absent, show an older value, or be back after a deletion. `None`
    /// if no key is affected.
    pub lost: Option<KeyRange>,
}

impl Damage {
    /// Whether values in [`Self::lost`] are gone. A lost log or manifest has no such range: it
    /// leaves the database of some one moment.
    #[doc(hidden)]
    pub fn loses_values(&self) -> bool {
        matches!(self.kind, DamageKind::BadBlock | DamageKind::CutTable | DamageKind::LostTable)
    }

    /// Whether it is in a blob file. A value that is lost there uncovers no older one.
    #[doc(hidden)]
    pub fn is_of_blob_file(&self) -> bool {
        self.file.ends_with(".blob")
    }
}

/// The ways in which a file can be damaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DamageKind {
    /// One bit is wrong, and the checksum tells which. Reads correct it in memory.
    FlippedBit,
    /// A table's block of keys and values, or a value in a blob file, is unreadable.
    BadBlock,
    /// A table's footer, index, filter or properties are unreadable, or a blob file's header or
    /// footer. That alone loses no key.
    BadTableIndex,
    /// A table is shorter than it was written.
    CutTable,
    /// A table or a blob file that the manifest lists is absent.
    LostTable,
    /// A table is whole, and its file has another's name.
    MisplacedTable,
    /// The part of a table that holds its range deletions, if it had any, is unreadable. Deleted
    /// keys may be back, but no value is lost.
    LostRangeDeletions,
    /// The manifest is absent, cut or unreadable.
    BadManifest,
    /// `CURRENT`, or one of Pebble's marker files, is absent or unreadable.
    LostCurrent,
    /// Pebble's `OPTIONS` file is unreadable, or absent where geth needs it to tell the engine.
    BadOptions,
    /// A log is unreadable before its end.
    BadLog,
    /// A log with unflushed writes is absent.
    LostLog,
}

impl fmt::Display for DamageKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::FlippedBit => "one bit is flipped",
            Self::BadBlock => "a block of data is unreadable",
            Self::BadTableIndex => "the table's index is damaged",
            Self::CutTable => "the table is cut short",
            Self::LostTable => "the table is missing",
            Self::MisplacedTable => "the table is in a file of another name",
            Self::LostRangeDeletions => "the table's range deletions, if it had any, are lost",
            Self::BadManifest => "the list of tables is missing, cut short or damaged",
            Self::LostCurrent => "the pointer to the list of tables is missing or damaged",
            Self::BadOptions => "the engine's options file is missing or damaged",
            Self::BadLog => "the log of recent writes is damaged",
            Self::LostLog => "a log of recent writes is missing",
        })
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.file, self.kind)?;
        if self.offset > 0 {
            write!(formatter, " (at byte {})", self.offset)?;
        }
        Ok(())
    }
}

type Entries = BTreeMap<(String, u64, DamageKind), Option<KeyRange>>;

#[derive(Default)]
pub(crate) struct DamageList(Mutex<Entries>);

impl DamageList {
    pub fn note(&self, file: &str, kind: DamageKind, offset: u64, lost: Option<KeyRange>) {
        let mut entries = self.0.lock();
        let mut place = (file.to_owned(), offset, kind);
        if entries.len() >= MAX_ENTRIES && !entries.contains_key(&place) {
            place.1 = 0;
        }
        match (entries.entry(place).or_default(), lost) {
            (Some(known), Some(more)) => known.widen(&more),
            (known @ None, more) => *known = more,
            (Some(_), None) => {}
        }
    }

    pub fn note_flip(&self, file: &str, flip: Flip) {
        self.note(file, DamageKind::FlippedBit, flip.offset, None);
    }

    /// Where flips are noted among these bytes of a file.
    pub fn flips_in(&self, file: &str, bytes: Range<u64>) -> Vec<u64> {
        let place = |offset| (file.to_owned(), offset, DamageKind::FlippedBit);
        let entries = self.0.lock();
        let noted = entries.range(place(bytes.start)..place(bytes.end)).map(|(place, _)| place);
        noted.filter(|(.., kind)| *kind == DamageKind::FlippedBit).map(|place| place.1).collect()
    }

    pub fn forget(&self, file: &str) {
        self.0.lock().retain(|(name, ..), _| name != file);
    }

    pub fn all(&self) -> Vec<Damage> {
        let entries = self.0.lock();
        let damage = entries.iter().map(|((file, offset, kind), lost)| Damage {
            file: file.clone(),
            kind: *kind,
            offset: *offset,
            lost: lost.clone(),
        });
        damage.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_list_still_covers_every_lost_key() {
        let list = DamageList::default();
        let last = 2 * MAX_ENTRIES as u64;
        for block in 1..=last {
            let lost = KeyRange::inclusive(&block.to_be_bytes(), &block.to_be_bytes());
            list.note("000001.sst", DamageKind::BadBlock, block, Some(lost));
        }
        let all = list.all();
        assert_eq!(all.len(), MAX_ENTRIES + 1);
        let overflow = all[0].lost.as_ref().unwrap();
        assert!(overflow.contains(&(MAX_ENTRIES as u64 + 1).to_be_bytes()));
        assert!(overflow.contains(&last.to_be_bytes()));
    }
}
