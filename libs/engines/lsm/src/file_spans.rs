//! Verifies a database file by file, in shares that can run at once.

use std::collections::BTreeSet;

use reknit_kv::{CancellationToken, KeyRange};
use serde::Serialize;

use crate::blob::Reference;
use crate::damage::DamageKind;
use crate::database::Database;
use crate::error::Error;
use crate::family::prefixed;
use crate::key::kind;
use crate::table::meta::{BlobMeta, TableMeta};
use crate::table::window::{LARGEST_READ, Window};

/// Enough to keep every core busy to the end.
const MIN_SPANS: u64 = 32;
const MIN_SPAN_BYTES: u64 = 1 << 20;
/// About a second on a cold disk.
const MAX_SPAN_BYTES: u64 = 256 << 20;
/// A table's index and filter, roughly, as a share of it.
const TABLE_BYTES_PER_METADATA_BYTE: u64 = 32;

/// The tables and blob files with the numbers from `first` to `last`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct FileSpan {
    first: u64,
    last: u64,
}

fn is_within(table: &TableMeta, ranges: &[KeyRange]) -> bool {
    ranges
        .iter()
        .any(|range| range.contains(&table.smallest.user) && range.contains(&table.largest.user))
}

impl Database {
    /// Spans that have every file between them, each with the bytes that [`Self::verify_files`]
    /// will read.
    pub fn file_spans(&self, scanned: &[KeyRange]) -> Vec<(FileSpan, u64)> {
        let to_read = |table: &TableMeta| {
            let share = if is_within(table, scanned) { TABLE_BYTES_PER_METADATA_BYTE } else { 1 };
            (table.number, table.size / share)
        };
        let blob_files =
            self.view.blob_files.values().map(|blobs| (blobs.file.number, blobs.file.size));
        let mut files: Vec<(u64, u64)> =
            self.view.tables().map(|table| to_read(table)).chain(blob_files).collect();
        files.sort_unstable();
        let all_bytes = files.iter().map(|(_, bytes)| *bytes).fold(0, u64::saturating_add);
        let span_bytes = (all_bytes / MIN_SPANS).clamp(MIN_SPAN_BYTES, MAX_SPAN_BYTES);
        let mut spans: Vec<(FileSpan, u64)> = Vec::new();
        for (number, bytes) in files {
            match spans.last_mut().filter(|(_, sum)| sum.saturating_add(bytes) <= span_bytes) {
                Some((span, sum)) => (span.last, *sum) = (number, *sum + bytes),
                None => spans.push((FileSpan { first: number, last: number }, bytes)),
            }
        }
        spans
    }

    /// Checks every checksum in the files of `span`, but for the data blocks of tables that lie
    /// within one of `scanned`, which the caller reads anyway. What it finds goes to
    /// [`Self::damage`]. It returns `Ok` early once `cancel` is set.
    pub fn verify_files(
        &self,
        span: FileSpan,
        scanned: &[KeyRange],
        cancel: &CancellationToken,
    ) -> Result<(), Error> {
        let (numbers, window) = (span.first..=span.last, &mut Window::new(LARGEST_READ));
        let tables = self.view.tables().filter(|table| numbers.contains(&table.number));
        for table in tables.take_while(|_| !cancel.is_cancelled()) {
            self.store.verify_metadata(table)?;
            if !is_within(table, scanned) {
                self.verify_blocks(table, &[], &[], window, cancel)?;
            }
        }
        let mut blob_files =
            self.view.blob_files.range(numbers).take_while(|_| !cancel.is_cancelled());
        blob_files.try_for_each(|(_, blobs)| self.verify_blob_file(blobs, window))
    }

    /// Checks every checksum in the tables and blob files that have the numbers in `names`, and gives
    /// their own names. Pebble's errors leave the suffix out.
    pub fn verify_named(&self, names: &BTreeSet<String>) -> Result<Vec<String>, Error> {
        let numbers = names.iter().filter_map(|name| name.split('.').next()?.parse().ok());
        let numbers: BTreeSet<u64> = numbers.collect();
        let (mut verified, window) = (Vec::new(), &mut Window::new(LARGEST_READ));
        for table in self.view.tables().filter(|table| numbers.contains(&table.number)) {
            self.store.verify_metadata(table)?;
            self.verify_blocks(table, &[], &[], window, &CancellationToken::new())?;
            verified.push(table.name());
        }
        for blobs in numbers.iter().filter_map(|number| self.view.blob_files.get(number)) {
            self.verify_blob_file(blobs, window)?;
            verified.push(blobs.file.name());
        }
        Ok(verified)
    }

    /// RocksDB reads no blob whose reference names another compression than its file's header.
    fn verify_blob_file(&self, blobs: &BlobMeta, window: &mut Window) -> Result<(), Error> {
        let sample = self.store.verify_blob_file(blobs, window)?;
        for key in &sample.keys {
            let version = self.view.newest(&self.store, &prefixed(blobs.file.prefix, key))?;
            let Some(version) = version.filter(|own| own.trailer.kind() == kind::BLOB) else {
                continue;
            };
            let reference = Reference::decode(&version.value)?;
            if reference.file == blobs.file.number {
                if reference.compression != sample.compression {
                    self.store.note(&blobs.file, DamageKind::BadTableIndex, 0, None);
                }
                break;
            }
        }
        Ok(())
    }
}
