//! Where geth keeps a block that is not frozen.

use crate::part::{BlockId, Part};

/// The start of the keys of all headers, canonical hashes and total difficulties at a height.
pub fn height(number: u64) -> Vec<u8> {
    [b"h", &number.to_be_bytes()[..]].concat()
}

/// The key of the canonical hash at a height.
pub fn canonical(number: u64) -> Vec<u8> {
    [&height(number)[..], b"n"].concat()
}

/// The key of one part of a block.
pub fn of(part: Part, BlockId { number, hash }: BlockId) -> Vec<u8> {
    let key = |prefix: &[u8], suffix: &[u8]| {
        [prefix, &number.to_be_bytes(), hash.as_slice(), suffix].concat()
    };
    match part {
        Part::Hash => canonical(number),
        Part::Header => key(b"h", b""),
        Part::Body => key(b"b", b""),
        Part::Receipts => key(b"r", b""),
        Part::Number => [b"H", hash.as_slice()].concat(),
        Part::Difficulty => key(b"h", b"t"),
        Part::AccessList => key(b"j", b""),
    }
}
