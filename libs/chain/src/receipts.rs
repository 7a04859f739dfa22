//! Judges a block's receipts by its header. They are stored without their types and Bloom filters.

use alloy_primitives::map::HashMap;
use alloy_primitives::{B256, Bloom};
use alloy_rlp::Encodable;
use reknit_trie::{hash_each, list_root};

use crate::body::Body;
use crate::header::Header;
use crate::part::Verdict;
use crate::rlp::{Item, write_list};

/// How many addresses and topics are hashed side by side.
const BATCH: usize = 4096;

pub fn judge(header: &Header, body: &Body, stored: &[u8]) -> Verdict {
    let Some(receipts) = Item::whole(stored).and_then(Item::items) else { return Verdict::Damaged };
    if root(&receipts, &body.types) == Some(header.receipts) {
        return Verdict::Sound;
    }
    // A fork's own receipts have further fields, and it may store more than it has transactions.
    let is_well_formed = receipts.len() >= body.types.len()
        && receipts.iter().all(|receipt| receipt.items().is_some());
    if body.is_of_a_fork() && is_well_formed { Verdict::Unjudged } else { Verdict::Damaged }
}

fn root(receipts: &[Item<'_>], types: &[u8]) -> Option<B256> {
    if receipts.len() != types.len() {
        return None;
    }
    let receipts: Vec<[Item<'_>; 3]> =
        receipts.iter().map(|receipt| receipt.fields()).collect::<Option<_>>()?;
    let blooms = blooms(receipts.iter().map(|[_, _, logs]| *logs))?;

    let mut encoded =
        Vec::with_capacity(receipts.iter().map(|all| all[2].encoded.len() + 320).sum());
    let mut ends = Vec::with_capacity(receipts.len());
    let mut bloom_field = Vec::new();
    for (([status, gas, logs], bloom), kind) in receipts.iter().zip(blooms).zip(types) {
        let start = encoded.len();
        encoded.extend(Some(*kind).filter(|kind| *kind != 0));
        bloom_field.clear();
        bloom.encode(&mut bloom_field);
        write_list(&[status.encoded, gas.encoded, &bloom_field, logs.encoded], &mut encoded);
        ends.push(start..encoded.len());
    }
    Some(list_root(&ends.into_iter().map(|bytes| &encoded[bytes]).collect::<Vec<_>>()))
}

/// The filter of each list of logs.
fn blooms<'a>(all_logs: impl ExactSizeIterator<Item = Item<'a>>) -> Option<Vec<Bloom>> {
    let mut blooms = vec![Bloom::ZERO; all_logs.len()];
    let mut inputs = Vec::new();
    for (receipt, logs) in all_logs.enumerate() {
        let mut rest = logs.is_list.then_some(logs.payload)?;
        while !rest.is_empty() {
            let [address, topics, _data] = Item::take(&mut rest)?.fields()?;
            inputs.push((address.payload, receipt));
            let mut topics = topics.is_list.then_some(topics.payload)?;
            while !topics.is_empty() {
                inputs.push((Item::take(&mut topics)?.payload, receipt));
                if inputs.len() >= BATCH {
                    accrue(&mut inputs, &mut blooms);
                }
            }
        }
    }
    accrue(&mut inputs, &mut blooms);
    Some(blooms)
}

/// Takes addresses and topics, each with its receipt's index. Most recur, and are hashed once.
fn accrue(inputs: &mut Vec<(&[u8], usize)>, blooms: &mut [Bloom]) {
    let mut places: HashMap<&[u8], usize> = HashMap::default();
    places.reserve(inputs.len());
    let mut distinct = Vec::with_capacity(inputs.len());
    let mut uses = Vec::with_capacity(inputs.len());
    for (input, receipt) in inputs.drain(..) {
        let place = *places.entry(input).or_insert(distinct.len());
        distinct.extend((place == distinct.len()).then_some(input));
        uses.push((place, receipt));
    }
    let mut hashes = vec![B256::ZERO; distinct.len()];
    hash_each(distinct.into_iter(), &mut hashes);
    for (place, receipt) in uses {
        blooms[receipt].m3_2048_hashed(&hashes[place]);
    }
}

/// A block's receipts as geth stores them, from the form of eth/68 or of eth/69.
pub fn stored_receipts(sent: &[u8]) -> Option<Vec<u8>> {
    let mut receipts = Vec::new();
    for receipt in Item::whole(sent)?.items()? {
        // In eth/68 a typed receipt is a string: the type, then the list.
        let receipt =
            if receipt.is_list { receipt } else { Item::whole(receipt.payload.get(1..)?)? };
        let [first, second, third, logs] = receipt.fields()?;
        let has_bloom = third.payload.len() == Bloom::len_bytes();
        let (status, gas) = if has_bloom { (first, second) } else { (second, third) };
        write_list(&[status.encoded, gas.encoded, logs.encoded], &mut receipts);
    }
    let mut stored = Vec::new();
    write_list(&[&receipts], &mut stored);
    Some(stored)
}

#[cfg(test)]
mod tests {
    use alloy_primitives::{U256, keccak256};
    use alloy_rlp::encode;

    use super::*;

    fn list(items: &[&[u8]]) -> Vec<u8> {
        let mut out = Vec::new();
        write_list(items, &mut out);
        out
    }

    /// A block of one transaction of this type, and that transaction's receipt as it is hashed.
    fn block(kind: u8) -> (Header, Body, Vec<u8>) {
        let receipt = [&[kind][..], &list(&[&[1], &[9], &encode(Bloom::ZERO), &[0xc0]])].concat();
        let header = Header {
            hash: B256::ZERO,
            number: 1,
            parent: B256::ZERO,
            root: B256::ZERO,
            uncles: keccak256([0xc0]),
            transactions: list_root(&[&[kind, 0xc0]]),
            receipts: list_root(&[&receipt]),
            withdrawals: None,
            difficulty: U256::ZERO,
        };
        let body = list(&[&list(&[&encode(&[kind, 0xc0][..])]), &[0xc0]]);
        (header, Body::judge(&header, &body).unwrap(), receipt)
    }

    #[test]
    fn only_a_forks_own_type_excuses_receipts_that_do_not_match() {
        let plain = list(&[&list(&[&[1], &[9], &[0xc0]])]);
        let with_nonce = list(&[&list(&[&[1], &[9], &[0xc0], &[7]])]);
        for (kind, excused) in [(2, Verdict::Damaged), (0x7e, Verdict::Unjudged)] {
            let (header, body, _) = block(kind);
            assert_eq!(judge(&header, &body, &plain), Verdict::Sound);
            assert_eq!(judge(&header, &body, &with_nonce), excused);
            for broken in [&[][..], &[0xc0], &[0; 8], &plain[..3]] {
                assert_eq!(judge(&header, &body, broken), Verdict::Damaged);
            }
        }
    }

    #[test]
    fn both_forms_on_the_wire_give_the_stored_one() {
        let (header, body, typed) = block(2);
        for sent in [list(&[&encode(&typed[..])]), list(&[&list(&[&[2], &[1], &[9], &[0xc0]])])] {
            assert_eq!(judge(&header, &body, &stored_receipts(&sent).unwrap()), Verdict::Sound);
        }
    }
}
