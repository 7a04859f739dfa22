//! RocksDB's blob files. They hold large values, and a table holds a reference in each one's place.
//!
//! A file has a header, records of a key and a value with their own checksums, and a footer.

use std::collections::BTreeSet;

use reknit_kv::KeyRange;

use crate::checksum::{Flip, Flipped, checksum, find_flip};
use crate::coding::{take_varint, u32_at};
use crate::compression::Compression;
use crate::damage::DamageKind;
use crate::error::{At, Error, Result};
use crate::family::unprefixed;
use crate::key::kind;
use crate::source::scan_table;
use crate::table::meta::{BLOB_FOOTER_LENGTH, BLOB_HEADER_LENGTH, BlobMeta, TableMeta};
use crate::table::store::Store;
use crate::table::window::Window;

const MAGIC: u32 = 0x0024_8f37;
const VERSION: u32 = 1;
const COMPRESSION_OFFSET: usize = 13;
/// A record's header: the two lengths, an expiry, their checksum, and that of the key and the value.
const RECORD_HEADER_LENGTH: usize = 32;
const HEADER_CHECKSUM_OFFSET: usize = 24;
const BODY_CHECKSUM_OFFSET: usize = 28;
/// The first byte of a reference to a blob without an expiry.
const PLAIN_REFERENCE: u8 = 1;
/// The first keys of a file that are looked up, to learn how its blobs are compressed.
const SAMPLED_KEYS: usize = 32;

/// What a table holds in place of a value.
#[derive(Clone, Copy)]
pub(crate) struct Reference {
    pub file: u64,
    /// Of the value, which follows its record's header and its key.
    offset: u64,
    length: u64,
    pub compression: u8,
}

impl Reference {
    pub fn decode(stored: &[u8]) -> Result<Self> {
        let decode = || {
            let rest = &mut stored.strip_prefix(&[PLAIN_REFERENCE])?;
            let [file, offset, length] = [(); 3].map(|()| take_varint(rest));
            Some(Self {
                file: file?,
                offset: offset?,
                length: length?,
                compression: *rest.first()?,
            })
        };
        decode().ok_or_else(|| Error::Unsupported("blobs that expire".into()))
    }
}

/// What [`Store::verify_blob_file`] cannot judge by the file alone.
#[derive(Default)]
pub(crate) struct BlobSample {
    /// As the file's header has it, where no checksum covers it.
    pub compression: u8,
    /// Without their prefix.
    pub keys: Vec<Vec<u8>>,
}

impl Store {
    /// Puts the value that `reference` stands for in `value`. False, and noted, if it is lost.
    pub fn read_blob(&self, key: &[u8], reference: &[u8], value: &mut Vec<u8>) -> Result<bool> {
        let reference = Reference::decode(reference)?;
        let meta =
            &TableMeta { prefix: key.first().copied(), ..BlobMeta::new(reference.file, 0, 0).file };
        let Some(file) = self.file(meta)? else { return Ok(false) };
        let own_key = unprefixed(meta.prefix, key);
        let before = (RECORD_HEADER_LENGTH + own_key.len()) as u64;
        if let Some(start) = reference.offset.checked_sub(before)
            && reference.offset.saturating_add(reference.length) <= file.size()
        {
            let mut record = vec![0; (before + reference.length) as usize];
            file.read(start, &mut record).at(file.path())?;
            if self.check_body(meta, start, &mut record)
                && let Some(packed) = record[RECORD_HEADER_LENGTH..].strip_prefix(own_key)
                && Compression::parse(reference.compression)?.unpack(packed, value)
            {
                return Ok(true);
            }
        }
        self.note_lost_blobs(meta, KeyRange::only(key));
        Ok(false)
    }

    /// All losses of one file share an entry, since a scan and a lookup cannot name the same places.
    fn note_lost_blobs(&self, meta: &TableMeta, lost: KeyRange) {
        self.note(meta, DamageKind::BadBlock, 0, Some(lost));
    }

    /// Checks every byte of a blob file.
    pub fn verify_blob_file(&self, blobs: &BlobMeta, window: &mut Window) -> Result<BlobSample> {
        let (meta, mut sample) = (&blobs.file, BlobSample::default());
        let Some(size) = self.file(meta)?.map(|file| file.size()) else { return Ok(sample) };
        let header = window.read(self, meta, 0, BLOB_HEADER_LENGTH as usize)?;
        sample.compression = header[COMPRESSION_OFFSET];
        if *header != encode_header(meta.family_id, sample.compression) || size > meta.size {
            self.note(meta, DamageKind::BadTableIndex, 0, None);
        }
        let (mut offset, end) = (BLOB_HEADER_LENGTH, meta.size - BLOB_FOOTER_LENGTH);
        while offset < end {
            let Some((key_length, length)) = self.record_at(meta, offset, end.min(size), window)?
            else {
                self.note_lost_blobs(meta, meta.key_range());
                return Ok(sample);
            };
            let record = window.read(self, meta, offset, length)?;
            if !self.check_body(meta, offset, record) {
                // The key may be what is damaged.
                self.note_lost_blobs(meta, meta.key_range());
            } else if sample.keys.len() < SAMPLED_KEYS {
                sample.keys.push(record[RECORD_HEADER_LENGTH..][..key_length].to_vec());
            }
            offset += length as u64;
        }
        let footer = window.read(self, meta, end, BLOB_FOOTER_LENGTH as usize)?;
        if count_in_footer(footer).is_none() {
            self.note(meta, DamageKind::BadTableIndex, end, None);
        }
        Ok(sample)
    }

    /// The lengths of a record's key and of all of it, if its header is sound and it ends by `end`.
    fn record_at(
        &self,
        meta: &TableMeta,
        offset: u64,
        end: u64,
        window: &mut Window,
    ) -> Result<Option<(usize, usize)>> {
        let header = window.read(self, meta, offset, RECORD_HEADER_LENGTH)?;
        let covered = 0..HEADER_CHECKSUM_OFFSET;
        if !self.check_part(meta, offset, header, covered, HEADER_CHECKSUM_OFFSET) {
            return Ok(None);
        }
        let [key, value] = [0, 1].map(|index| u64::from_le_bytes(header.as_chunks().0[index]));
        let length = key.saturating_add(value).saturating_add(RECORD_HEADER_LENGTH as u64);
        let fits = offset.saturating_add(length) <= end;
        Ok(if fits { Some((key as usize, length as usize)) } else { None })
    }

    fn check_body(&self, meta: &TableMeta, offset: u64, record: &mut [u8]) -> bool {
        let body = RECORD_HEADER_LENGTH..record.len();
        self.check_part(meta, offset, record, body, BODY_CHECKSUM_OFFSET)
    }

    /// Whether the `covered` bytes of a record are sound, once a flipped bit is put back and noted.
    fn check_part(
        &self,
        meta: &TableMeta,
        offset: u64,
        record: &mut [u8],
        covered: std::ops::Range<usize>,
        checksum_offset: usize,
    ) -> bool {
        let stored = u32_at(record, checksum_offset).unwrap_or_default();
        if checksum(&record[covered.clone()]) == stored {
            return true;
        }
        let flip: Flip = match find_flip(&record[covered.clone()], stored) {
            Some(Flipped::Data(flip)) => flip.moved_by(covered.start as u64),
            Some(Flipped::Checksum(flip)) => flip.moved_by(checksum_offset as u64),
            None => return false,
        };
        flip.apply(record);
        self.damage.note_flip(&meta.name(), flip.moved_by(offset));
        true
    }

    /// The blob files that a table refers to. This reads all of it.
    pub fn blob_files_of(&self, table: &TableMeta) -> Result<BTreeSet<u64>> {
        let mut files = BTreeSet::new();
        if table.oldest_blob_file.is_some() {
            scan_table(self, table, |entry| {
                if entry.trailer().kind() == kind::BLOB {
                    files.insert(Reference::decode(entry.value())?.file);
                }
                Ok(true)
            })?;
        }
        Ok(files)
    }

    /// Whether every blob file that `table` refers to has its footer.
    pub fn has_finished_blob_files(&self, table: &TableMeta) -> Result<bool> {
        for number in self.blob_files_of(table)? {
            if self.scratch().survey_blob_file(number, table)?.count == 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What a manifest would say of a blob file that `table` refers to.
    pub fn survey_blob_file(&self, number: u64, table: &TableMeta) -> Result<BlobMeta> {
        let in_family = |mut blobs: BlobMeta| {
            (blobs.file.family_id, blobs.file.prefix) = (table.family_id, table.prefix);
            blobs
        };
        let unknown = in_family(BlobMeta::new(number, 0, 0));
        let Some(file) = self.file(&unknown.file)? else { return Ok(unknown) };
        let mut footer = [0; BLOB_FOOTER_LENGTH as usize];
        file.read(file.size().saturating_sub(BLOB_FOOTER_LENGTH), &mut footer).at(file.path())?;
        let bytes = file.size().saturating_sub(BLOB_HEADER_LENGTH + BLOB_FOOTER_LENGTH);
        let count = count_in_footer(&footer);
        if count.is_none() {
            self.note_lost_blobs(&unknown.file, unknown.file.key_range());
        }
        Ok(in_family(BlobMeta::new(number, count.unwrap_or(0), bytes)))
    }
}

fn encode_header(family_id: u32, compression: u8) -> [u8; BLOB_HEADER_LENGTH as usize] {
    let mut header = [0; BLOB_HEADER_LENGTH as usize];
    header[..12].copy_from_slice([MAGIC, VERSION, family_id].map(u32::to_le_bytes).as_flattened());
    header[COMPRESSION_OFFSET] = compression;
    header
}

fn count_in_footer(footer: &[u8]) -> Option<u64> {
    let (covered, stored) = footer.split_last_chunk()?;
    let count = covered.strip_prefix(&MAGIC.to_le_bytes())?.first_chunk()?;
    let is_sound = checksum(covered) == u32::from_le_bytes(*stored);
    if is_sound { Some(u64::from_le_bytes(*count)) } else { None }
}
