//! Where geth keeps a block that is not frozen, and its own metadata.

use std::ops::Range;

use alloy_primitives::B256;
use reknit_kv::KeyRange;

use crate::part::{BlockId, Part};

/// The prefix of a chain's configuration. The hash of the genesis follows.
pub const CONFIG_PREFIX: &[u8] = b"ethereum-config-";
/// The prefix of the genesis file's `alloc`. The hash of the genesis follows.
pub const GENESIS_STATE_PREFIX: &[u8] = b"ethereum-genesis-";
/// The hash of the newest finalized block.
pub const FINALIZED: &[u8] = b"LastFinalized";
/// The id of the state on disk, in the path scheme.
pub const DISK_STATE_ID: &[u8] = b"LastStateID";
/// 1 while a snap sync runs, and 2 afterwards, in the path scheme.
pub const SNAP_SYNC_STATUS: &[u8] = b"SnapSyncStatus";
/// The root of the flat state on disk.
pub const FLAT_ROOT: &[u8] = b"SnapshotRoot";

/// The key of a chain's configuration.
pub fn config(genesis: B256) -> Vec<u8> {
    [CONFIG_PREFIX, genesis.as_slice()].concat()
}

/// The key of the id of the state with this root.
pub fn state_id(root: B256) -> Vec<u8> {
    [b"L", root.as_slice()].concat()
}

/// A number of up to eight bytes.
pub(crate) fn big_endian(bytes: &[u8]) -> Option<u64> {
    let mut padded = [0; 8];
    padded[8_usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(u64::from_be_bytes(padded))
}

/// The height in the key of a header or a canonical hash. A total difficulty does not count, since
/// an upgrade across v1.15 leaves those behind for ever.
pub(crate) fn height_in(key: &[u8]) -> Option<u64> {
    match key {
        [b'h', rest @ ..] if rest.len() == 40 => big_endian(&rest[..8]),
        [b'h', number @ .., b'n'] if number.len() == 8 => big_endian(number),
        _ => None,
    }
}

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
        Part::Blobs => key(b"blobs", b""),
        Part::BorReceipts => key(b"matic-bor-receipt-", b""),
    }
}

/// The keys that a part has at these heights, whatever the blocks' hashes. Those of headers include
/// the canonical hashes and the total difficulties.
pub fn of_heights(part: Part, numbers: Range<u64>) -> KeyRange {
    let first_key = |number: u64| {
        let mut key = of(part, BlockId { number, hash: B256::ZERO });
        key.truncate(key.len() - B256::len_bytes());
        key
    };
    KeyRange { from: first_key(numbers.start), to: first_key(numbers.end) }
}
