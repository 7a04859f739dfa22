//! Checks a column's tables, each by itself.

use xxhash_rust::xxh3::xxh3_64;

use super::fault::{Fault, ensure};
use crate::parity_files::node::Tables;
use crate::parity_files::table::{KEY_BYTES, MAX_VALUE_BYTES, Slot, Table};

/// With a wrong count of slots, new values overwrite old ones or land beyond the file.
pub fn check_headers(tables: &Tables, has_keys: bool) -> Result<(), Fault> {
    for table in tables.0.values().filter(|table| table.file_len() > 0) {
        let header = table.header()?;
        let is_blank = |index: u64| -> Result<bool, Fault> {
            Ok(table.read(index)?.is_none_or(|slot| slot.iter().all(|byte| *byte == 0)))
        };
        let name = table.name;
        ensure!(header.filled <= table.capacity(), "{name} is cut, or its header is wrong");
        // With no key before it, an empty value is a blank slot.
        let ends_early = has_keys && header.filled > 1 && is_blank(header.filled - 1)?;
        let is_right = header.first_free < header.filled && is_blank(header.filled)? && !ends_early;
        ensure!(is_right, "the header of {name} does not fit its slots");
    }
    Ok(())
}

/// Reads every slot, and counts the values.
pub fn count_values(tables: &Tables, has_keys: bool) -> Result<u64, Fault> {
    let written = tables.0.values().filter(|table| table.file_len() > 0);
    written.map(|table| count_in(table, if has_keys { KEY_BYTES } else { 0 })).sum()
}

fn count_in(table: &Table, key_bytes: usize) -> Result<u64, Fault> {
    let name = table.name;
    let header = table.header()?;
    let mut free = Links::default();
    let mut chained = Links::default();
    let mut values = 0;
    free.point_to(header.first_free);
    for (first, run) in table.runs(header.filled) {
        for (index, slot) in (first..).zip(table.slots(&run?)) {
            match slot {
                Slot::Value(bytes) if bytes.len() >= key_bytes => values += 1,
                Slot::Free { next } => {
                    free.add(index);
                    free.point_to(next);
                }
                Slot::Head { len, next: next @ 1.., .. } if len <= MAX_VALUE_BYTES => {
                    values += 1;
                    chained.point_to(next);
                }
                Slot::Middle { next: next @ 1.., .. } => {
                    chained.add(index);
                    chained.point_to(next);
                }
                Slot::Tail(_) => chained.add(index),
                _ => return Err(Fault::Damage(format!("slot {index} of {name} is malformed"))),
            }
        }
    }
    ensure!(free.is_balanced(), "the list of free slots in {name} is broken");
    ensure!(chained.is_balanced(), "a long value in {name} is broken");
    Ok(values)
}

/// Tells, in no memory, whether each slot of a kind is pointed to exactly once. If so, no list of
/// them leaves the table, joins another or runs in a circle.
#[derive(Default)]
struct Links(u64);

impl Links {
    fn add(&mut self, index: u64) {
        self.0 = self.0.wrapping_add(xxh3_64(&index.to_le_bytes()));
    }

    /// 0 ends a list.
    fn point_to(&mut self, index: u64) {
        if index != 0 {
            self.0 = self.0.wrapping_sub(xxh3_64(&index.to_le_bytes()));
        }
    }

    fn is_balanced(&self) -> bool {
        self.0 == 0
    }
}
