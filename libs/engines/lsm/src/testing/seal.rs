//! Puts checksums into a fuzzer's input, so that what it changes reaches the parsers.
//!
//! The input has a mark where a checksum belongs: `SUM` and one more byte. If that byte is not 0,
//! it chooses a bit to flip afterwards. A mark that the fuzzer spoils is a bad checksum.

use crate::checksum::checksum;
use crate::log::file::{LEGACY_HEADER, RECYCLABLE_HEADER};

const MARK: &[u8] = b"SUM";
pub(super) const SOUND: &[u8] = b"SUM\0";

/// In a log, stands for [`FILLING`], so that a short input can span blocks.
pub(super) const FILL: &[u8] = b"FILL";
pub(super) const FILLING: &[u8] = &[b'U'; 32_000];
/// Enough for a record of three blocks, without slowing the fuzzer down.
const MAX_FILLS: usize = 3;

/// Each mark follows the bytes that it covers.
pub(super) fn table(input: &[u8]) -> Vec<u8> {
    let mut file = input.to_vec();
    let mut start = 0;
    while let Some(length) = find_mark(&file[start..]) {
        let (covered, rest) = file[start..].split_at_mut(length);
        replace_mark(rest, covered);
        start += length + SOUND.len();
    }
    file
}

/// Each mark starts a chunk's header, which says how much it covers.
pub(super) fn log(input: &[u8]) -> Vec<u8> {
    let parts: Vec<_> = split(input, FILL).take(MAX_FILLS + 1).collect();
    let mut file = parts.join(FILLING);
    let mut start = 0;
    while let Some(distance) = find_mark(&file[start..]) {
        let chunk = &mut file[start + distance..];
        let Some(length) = chunk_length(chunk) else { break };
        let (front, covered) = chunk[..length].split_at_mut(LEGACY_HEADER - 1);
        replace_mark(front, covered);
        start += distance + length;
    }
    file
}

/// With the header, and at most all of `chunk`.
pub(super) fn chunk_length(chunk: &[u8]) -> Option<usize> {
    let [.., low, high, kind] = *chunk.first_chunk::<LEGACY_HEADER>()?;
    let header = if kind > 4 { RECYCLABLE_HEADER } else { LEGACY_HEADER };
    Some(chunk.len().min(header + usize::from(u16::from_le_bytes([low, high]))))
}

pub(super) fn split<'a>(input: &'a [u8], separator: &[u8]) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = Some(input);
    std::iter::from_fn(move || {
        let bytes = rest?;
        let end = bytes.windows(separator.len()).position(|window| window == separator);
        rest = end.map(|end| &bytes[end + separator.len()..]);
        Some(&bytes[..end.unwrap_or(bytes.len())])
    })
}

fn find_mark(bytes: &[u8]) -> Option<usize> {
    bytes.windows(SOUND.len()).position(|window| window[0] == MARK[0] && window.starts_with(MARK))
}

fn replace_mark(mark: &mut [u8], covered: &mut [u8]) {
    let choice = usize::from(mark[MARK.len()]);
    mark[..SOUND.len()].copy_from_slice(&checksum(covered).to_le_bytes());
    if choice > 0 && !covered.is_empty() {
        covered[choice % covered.len()] ^= 1 << (choice % 8);
    }
}
