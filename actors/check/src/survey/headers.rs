//! Block headers, from the database or from the freezer of old blocks.

use alloy_primitives::{Address, keccak256};
use alloy_rlp::Decodable;
use reknit_trie::B256;

use crate::error::Error;
use crate::files::Files;

/// A header has under a kilobyte, or a few where it lists validators.
const MAX_HEADER_BYTES: usize = 1 << 20;
const INDEX_ENTRY_BYTES: u64 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    pub number: u64,
    pub parent: B256,
    pub root: B256,
}

/// None unless a header with that hash is stored.
pub fn read(files: &dyn Files, number: u64, hash: B256) -> Result<Option<Header>, Error> {
    let stored = match files.get(&[b"h", &number.to_be_bytes()[..], hash.as_slice()].concat())? {
        Some(stored) => Some(stored),
        None => read_frozen(files, number)?,
    };
    Ok(stored.filter(|stored| keccak256(stored) == hash).and_then(|stored| decode(number, &stored)))
}

pub fn decode(number: u64, mut stored: &[u8]) -> Option<Header> {
    let fields = &mut alloy_rlp::Header::decode_bytes(&mut stored, true).ok()?;
    let parent = B256::decode(fields).ok()?;
    let _uncles = B256::decode(fields).ok()?;
    let _coinbase = Address::decode(fields).ok()?;
    Some(Header { number, parent, root: B256::decode(fields).ok()? })
}

fn read_frozen(files: &dyn Files, number: u64) -> Result<Option<Vec<u8>>, Error> {
    let Some((file, start, end)) = locate_frozen(files, number)? else { return Ok(None) };
    let length = end.checked_sub(start).map(|length| length as usize);
    let Some(length @ ..=MAX_HEADER_BYTES) = length else { return Ok(None) };
    let mut packed = vec![0; length];
    let is_whole =
        files.read_frozen(&format!("headers.{file:04}.cdat"), start.into(), &mut packed)?;
    if !is_whole || !matches!(snap::raw::decompress_len(&packed), Ok(..=MAX_HEADER_BYTES)) {
        return Ok(None);
    }
    Ok(snap::raw::Decoder::new().decompress_vec(&packed).ok())
}

/// The data file of a header, and where in it the header starts and ends.
fn locate_frozen(files: &dyn Files, number: u64) -> Result<Option<(u16, u32, u32)>, Error> {
    // The first entry holds the count of removed items. Each later one holds an item's end.
    let Some((_, removed)) = index_entry(files, 0)? else { return Ok(None) };
    let Some(index) = number.checked_sub(removed.into()) else { return Ok(None) };
    let Some((previous_file, previous_end)) = index_entry(files, index)? else { return Ok(None) };
    let Some((file, end)) = index_entry(files, index + 1)? else { return Ok(None) };
    let start = if index > 0 && file == previous_file { previous_end } else { 0 };
    Ok(Some((file, start, end)))
}

fn index_entry(files: &dyn Files, index: u64) -> Result<Option<(u16, u32)>, Error> {
    let Ok(index) = u32::try_from(index) else { return Ok(None) };
    let mut entry = [0; INDEX_ENTRY_BYTES as usize];
    if !files.read_frozen("headers.cidx", u64::from(index) * INDEX_ENTRY_BYTES, &mut entry)? {
        return Ok(None);
    }
    let [high, low, offset @ ..] = entry;
    Ok(Some((u16::from_be_bytes([high, low]), u32::from_be_bytes(offset))))
}
