//! The index of transactions: under `l` and a transaction's hash, the number of its block.

use std::ops::Range;

use alloy_primitives::{B256, keccak256};
use reknit_kv::{CancellationToken, ReadError, Snapshot, StoreError};
use reknit_trie::hash_each;

use super::kind::Index;
use super::sums::{IndexSums, add, spread, subtract};
use crate::blocks::Blocks;
use crate::body::Body;
use crate::chain::Chain;
use crate::keys::big_endian;
use crate::part::{BlockId, Part};

/// The blocks that share a sum. Where it does not come out, each of their transactions is looked
/// up.
const GROUP_BLOCKS: u64 = 256;

pub fn group_of(number: u64) -> u64 {
    number / GROUP_BLOCKS
}

/// The blocks from the index's tail to the head.
pub fn claimed(store: &dyn Snapshot, chain: &Chain) -> Result<Range<u64>, StoreError> {
    let marker = Index::Transactions.marker(store)?;
    let Some(tail) = marker.and_then(|tail| tail.try_into().ok()).map(u64::from_be_bytes) else {
        return Ok(0..0);
    };
    Ok(tail.max(chain.tail).max(chain.first).min(chain.head.number + 1)..chain.head.number + 1)
}

fn term(hash: &[u8], number: u64) -> u64 {
    spread(big_endian(&hash[..8]).unwrap_or(0) ^ number)
}

pub fn sum_of_block(number: u64, body: &[u8]) -> u64 {
    let transactions = Body::transactions(body).unwrap_or_default();
    let mut hashes = vec![B256::ZERO; transactions.len()];
    hash_each(transactions.iter().copied(), &mut hashes);
    let mut sum = 0;
    hashes.iter().for_each(|hash| add(&mut sum, term(hash.as_slice(), number)));
    sum
}

pub fn add_entry(claimed: &Range<u64>, key: &[u8], value: &[u8], sums: &mut IndexSums) {
    if let Some(number) = big_endian(value).filter(|number| claimed.contains(number)) {
        subtract(sums.transactions.entry(group_of(number)).or_default(), term(&key[1..], number));
    }
}

/// Whether a transaction of a sound block has no entry, or one that names a block without it.
pub fn lacks_any(
    store: &dyn Snapshot,
    chain: &Chain,
    claimed: &Range<u64>,
    sums: &IndexSums,
    cancel: &CancellationToken,
) -> Result<bool, ReadError> {
    let blocks = &mut Blocks::in_place(store, chain, 0);
    for (group, _) in sums.transactions.iter().filter(|(_, sum)| **sum != 0) {
        let numbers = group * GROUP_BLOCKS..(group + 1) * GROUP_BLOCKS;
        for number in numbers.filter(|own| claimed.contains(own) && sums.blocks.contains(*own)) {
            if cancel.is_cancelled() {
                return Err(ReadError::Cancelled);
            }
            for hash in hashes_in(blocks, number)? {
                let Some(entry) = store.get(&[b"l", hash.as_slice()].concat())? else {
                    return Ok(true);
                };
                // Before 2019 an entry held the block's hash, or more, which is too long for a
                // number.
                let Some(named) = big_endian(&entry) else { continue };
                // OP Mainnet has some transactions in several blocks, and one entry for each.
                if named != number && !hashes_in(blocks, named)?.contains(&hash) {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}

fn hashes_in(blocks: &mut Blocks<'_>, number: u64) -> Result<Vec<B256>, StoreError> {
    let Some(hash) = blocks.canonical(number)? else { return Ok(Vec::new()) };
    let body = blocks.get(Part::Body, BlockId { number, hash })?.unwrap_or_default();
    Ok(Body::transactions(body).unwrap_or_default().into_iter().map(keccak256).collect())
}
