//! A log's record is a batch: a sequence number, a count, and that many operations.

use super::file::{LogFile, Position};
use super::records::Record;
use crate::coding::{take_bytes, take_length, take_varint, u32_at};
use crate::engine::Engine;
use crate::error::Result;
use crate::key::{MAX_SEQUENCE, Trailer, kind, unsupported_kind};

const HEADER_LENGTH: usize = 12;
/// RocksDB begins a transaction with this byte, which has no key.
const NOTHING: u8 = 13;

/// geth writes batches of hundreds of MB. They are read in pieces of this size.
pub(crate) const PIECE: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub sequence: u64,
    pub count: u64,
}

impl Header {
    pub fn parse(payload: &[u8]) -> Option<Self> {
        let sequence = u64::from_le_bytes(*payload.first_chunk()?);
        let count = u32_at(payload, 8)?.into();
        if sequence < MAX_SEQUENCE - count { Some(Self { sequence, count }) } else { None }
    }
}

/// An operation as it is encoded: a kind, a key and, for some kinds, a value.
pub(crate) struct Encoded<'a> {
    pub kind: u8,
    /// The id of its column family.
    pub family: u32,
    pub key: &'a [u8],
    /// Where the value starts. It runs to `length`, which may lie beyond the bytes at hand.
    pub value_start: usize,
    pub length: usize,
}

impl<'a> Encoded<'a> {
    /// `None` if `bytes` end before the value starts.
    pub fn parse(engine: Engine, bytes: &'a [u8]) -> Option<Self> {
        let (&(mut kind), mut rest) = bytes.split_first()?;
        let mut family = 0;
        if engine == Engine::RocksDb {
            if kind == NOTHING {
                return Some(Self {
                    kind: kind::LOG_DATA,
                    family,
                    key: &[],
                    value_start: 1,
                    length: 1,
                });
            }
            if let Some(plain) = without_family(kind) {
                (kind, family) = (plain, take_varint(&mut rest)?.try_into().ok()?);
            }
        }
        let key = take_bytes(&mut rest)?;
        let has_value =
            matches!(kind, kind::SET | kind::MERGE | kind::RANGE_DELETE | kind::DELETE_SIZED);
        let value_length = if has_value { take_length(&mut rest)? } else { 0 };
        let value_start = bytes.len() - rest.len();
        Some(Self {
            kind,
            family,
            key,
            value_start,
            length: value_start.checked_add(value_length)?,
        })
    }
}

/// RocksDB has a second form of each kind, which a family's id follows.
fn without_family(kind: u8) -> Option<u8> {
    match kind {
        4 => Some(kind::DELETE),
        5 => Some(kind::SET),
        6 => Some(kind::MERGE),
        8 => Some(kind::SINGLE_DELETE),
        14 => Some(kind::RANGE_DELETE),
        _ => None,
    }
}

pub(crate) enum Operation<'a> {
    /// A value or a deletion, encoded in `length` bytes at `position`.
    Point {
        key: &'a [u8],
        trailer: Trailer,
        position: Position,
        length: u32,
    },
    RangeDeletion {
        start: &'a [u8],
        end: &'a [u8],
        sequence: u64,
    },
}

/// Visits a batch's operations, each with its family's id, and tells whether it is well formed. `start` is as much of the
/// payload as is at hand.
pub(crate) fn for_each(
    file: &LogFile,
    record: Record,
    header: Header,
    start: &[u8],
    mut visit: impl FnMut(u32, Operation<'_>),
) -> Result<bool> {
    let mut buffer = Vec::new();
    let mut piece = &start[HEADER_LENGTH..];
    let mut done = HEADER_LENGTH as u64;
    let mut seen = 0;
    while done < record.length {
        let remaining = (record.length - done) as usize;
        let position = record.payload.advanced_by(done);
        let is_at_hand = |encoded: &Encoded<'_>| {
            encoded.kind != kind::RANGE_DELETE || encoded.length <= piece.len()
        };
        let Some(encoded) = Encoded::parse(file.engine, piece).filter(is_at_hand) else {
            if piece.len() >= remaining {
                return Ok(false);
            }
            let wanted = (2 * piece.len()).max(PIECE).min(remaining);
            file.read_payload(position, wanted, &mut buffer)?;
            piece = &buffer;
            continue;
        };
        let length = match u32::try_from(encoded.length) {
            Ok(length) if encoded.length <= remaining => length,
            _ => return Ok(false),
        };
        let sequence = header.sequence + seen;
        seen += u64::from(encoded.kind != kind::LOG_DATA);
        if seen > header.count {
            return Ok(false);
        }
        match encoded.kind {
            kind::LOG_DATA => {}
            kind::RANGE_DELETE => {
                let end = &piece[encoded.value_start..encoded.length];
                visit(
                    encoded.family,
                    Operation::RangeDeletion { start: encoded.key, end, sequence },
                );
            }
            // A merge is refused only when its key is read, so that the files can still be checked.
            kind::SET | kind::DELETE | kind::SINGLE_DELETE | kind::DELETE_SIZED | kind::MERGE => {
                let trailer = Trailer::new(sequence, encoded.kind);
                visit(
                    encoded.family,
                    Operation::Point { key: encoded.key, trailer, position, length },
                );
            }
            other => return Err(unsupported_kind(other)),
        }
        piece = piece.get(encoded.length..).unwrap_or_default();
        done += u64::from(length);
    }
    Ok(seen == header.count)
}
