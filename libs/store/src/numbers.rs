//! A series of little-endian u64, and then their XXH3-64.

use xxhash_rust::xxh3::xxh3_64;

pub fn encode(numbers: impl Iterator<Item = u64>) -> Vec<u8> {
    let mut bytes: Vec<u8> = numbers.flat_map(u64::to_le_bytes).collect();
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes
}

/// None if the checksum is wrong.
pub fn decode(bytes: &[u8]) -> Option<impl Iterator<Item = u64>> {
    let (body, checksum) = bytes.split_last_chunk()?;
    if u64::from_le_bytes(*checksum) != xxh3_64(body) {
        return None;
    }
    Some(body.as_chunks().0.iter().map(|number| u64::from_le_bytes(*number)))
}
