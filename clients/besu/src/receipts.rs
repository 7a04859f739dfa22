//! Proves a block's receipts, in any of the forms that Besu stores or geth and peers supply.

use std::borrow::Cow;

use alloy_primitives::{BLOOM_SIZE_BYTES, Bloom};
use alloy_rlp::{Encodable, decode_exact};
use reknit_chain::rlp::{Item, write_list};
use reknit_chain::{Header, blooms};
use reknit_trie::list_root;

/// The zeros that the logs of one block may have left out. Its gas pays for far fewer.
const MAX_ZEROS: usize = 64 << 20;

struct Receipt<'a> {
    kind: u8,
    /// The status and the gas, encoded.
    outcome: [&'a [u8]; 2],
    bloom: Option<Bloom>,
    /// As they are hashed.
    logs: Cow<'a, [u8]>,
    /// Encoded, or empty. No hash covers it.
    revert_reason: &'a [u8],
}

impl<'a> Receipt<'a> {
    fn decode(mut stored: Item<'a>, zeros: &mut usize) -> Option<Self> {
        let mut kind = 0;
        if !stored.is_list {
            let list;
            (kind, list) = stored.payload.split_first().map(|(kind, list)| (*kind, list))?;
            stored = Item::whole(list)?;
        }
        let fields = stored.items()?;
        let (status, gas, bloom, rest) = match &fields[..] {
            [status, gas, rest @ ..] if rest.first()?.is_list => (status, gas, None, rest),
            [status, gas, bloom, rest @ ..] if bloom.payload.len() == BLOOM_SIZE_BYTES => {
                (status, gas, Some(Bloom::from_slice(bloom.payload)), rest)
            }
            // As eth/69 sends it.
            [own_kind, status, gas, rest @ ..] => {
                kind = own_kind.payload.first().copied().unwrap_or(0);
                (status, gas, None, rest)
            }
            _ => return None,
        };
        let (logs, revert_reason) = match rest {
            [logs] => (logs, &[][..]),
            [logs, reason] if !reason.is_list => (logs, reason.encoded),
            _ => return None,
        };
        let logs =
            if bloom.is_some() { logs.encoded.into() } else { expand_logs(*logs, zeros)?.into() };
        Some(Self { kind, outcome: [status.encoded, gas.encoded], bloom, logs, revert_reason })
    }

    /// As it is hashed, but for `suffix`.
    fn encode(&self, suffix: &[u8]) -> Vec<u8> {
        let mut encoded = Vec::from_iter(Some(self.kind).filter(|kind| *kind != 0));
        let ([status, gas], bloom) =
            (self.outcome, alloy_rlp::encode(self.bloom.unwrap_or_default()));
        write_list(&[status, gas, &bloom, &self.logs, suffix], &mut encoded);
        encoded
    }
}

fn expand_logs(logs: Item<'_>, zeros: &mut usize) -> Option<Vec<u8>> {
    let (mut all, mut topics, mut topic_list, mut data) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for log in logs.items()? {
        let [address, own_topics, own_data] = log.fields()?;
        [&mut topics, &mut topic_list, &mut data].into_iter().for_each(Vec::clear);
        own_topics.items()?.into_iter().try_for_each(|topic| expand(topic, zeros, &mut topics))?;
        write_list(&[&topics], &mut topic_list);
        expand(own_data, zeros, &mut data)?;
        write_list(&[address.encoded, &topic_list, &data], &mut all);
    }
    let mut list = Vec::new();
    write_list(&[&all], &mut list);
    Some(list)
}

/// A compact topic or data is a list of the count of its leading zeros, and the rest.
fn expand(stored: Item<'_>, zeros: &mut usize, out: &mut Vec<u8>) -> Option<()> {
    if !stored.is_list {
        out.extend_from_slice(stored.encoded);
        return Some(());
    }
    let [count, rest] = stored.fields()?;
    let count: usize = decode_exact(count.encoded).ok()?;
    *zeros = zeros.checked_add(count).filter(|zeros| *zeros <= MAX_ZEROS)?;
    let mut whole = vec![0; count];
    whole.extend_from_slice(rest.payload);
    whole.as_slice().encode(out);
    Some(())
}

/// Each with its Bloom filter.
fn decode_all(stored: &[u8]) -> Option<Vec<Receipt<'_>>> {
    let (items, zeros) = (Item::whole(stored)?.items()?, &mut 0);
    let mut receipts: Vec<_> =
        items.into_iter().map(|own| Receipt::decode(own, zeros)).collect::<Option<_>>()?;
    if receipts.iter().any(|receipt| receipt.bloom.is_none()) {
        let logs: Vec<Item<'_>> =
            receipts.iter().map(|own| Item::whole(&own.logs)).collect::<Option<_>>()?;
        let computed = blooms(logs.into_iter(), &mut Vec::new())?;
        for (receipt, bloom) in receipts.iter_mut().zip(computed) {
            receipt.bloom.get_or_insert(bloom);
        }
    }
    Some(receipts)
}

fn have_root(receipts: &[Receipt<'_>], header: &Header) -> bool {
    let hashed: Vec<Vec<u8>> = receipts.iter().map(|receipt| receipt.encode(&[])).collect();
    list_root(&hashed.iter().map(Vec::as_slice).collect::<Vec<_>>()) == header.receipts
}

/// Whether Besu would read from `stored` the receipts that `header` names.
pub fn are_sound(header: &Header, stored: &[u8]) -> bool {
    decode_all(stored).is_some_and(|receipts| have_root(&receipts, header))
}

/// `offered` in the form that every Besu reads, if they are the right ones. geth stores them
/// without the `kinds` of their transactions.
pub fn to_stored(header: &Header, kinds: &[u8], offered: &[u8]) -> Option<Vec<u8>> {
    let mut receipts = decode_all(offered)?;
    for (receipt, kind) in receipts.iter_mut().zip(kinds) {
        receipt.kind = *kind;
    }
    if !have_root(&receipts, header) {
        return None;
    }
    let (mut all, mut stored) = (Vec::new(), Vec::new());
    for receipt in &receipts {
        let encoded = receipt.encode(receipt.revert_reason);
        if receipt.kind == 0 {
            all.extend(encoded);
        } else {
            encoded.as_slice().encode(&mut all);
        }
    }
    write_list(&[&all], &mut stored);
    Some(stored)
}

#[cfg(test)]
mod tests {
    use alloy_primitives::{Address, B256, Bytes, Log, logs_bloom};

    use super::*;

    fn list(items: &[&[u8]]) -> Vec<u8> {
        let mut encoded = Vec::new();
        write_list(items, &mut encoded);
        encoded
    }

    fn hashed_form(stored: &[u8]) -> Option<Vec<u8>> {
        Some(decode_all(&list(&[stored]))?[0].encode(&[]))
    }

    #[test]
    fn every_form_is_hashed_alike() {
        let log = Log::new_unchecked(
            Address::repeat_byte(1),
            vec![B256::with_last_byte(5)],
            Bytes::from([0, 0, 6]),
        );
        let (logs, bloom) =
            (list(&[&alloy_rlp::encode(&log)]), alloy_rlp::encode(logs_bloom([&log])));
        let compact_log =
            [alloy_rlp::encode(log.address), list(&[&list(&[&[31, 5]])]), list(&[&[2, 6]])];
        let compact_logs = list(&[&list(&[&compact_log.concat()])]);
        let typed = |fields: &[&[u8]]| [vec![2], list(fields)].concat();
        let (outcome, reason) = (&[1, 100][..], &[0x82, b'n', b'o'][..]);
        let hashed = typed(&[outcome, &bloom, &logs]);
        let forms = [
            alloy_rlp::encode(&hashed[..]),
            alloy_rlp::encode(&typed(&[outcome, &bloom, &logs, reason])[..]),
            alloy_rlp::encode(&typed(&[outcome, &compact_logs])[..]),
            alloy_rlp::encode(&typed(&[outcome, &compact_logs, reason])[..]),
            list(&[&[2], outcome, &logs]),
        ];
        for stored in forms {
            assert_eq!(hashed_form(&stored).as_ref(), Some(&hashed));
        }
    }

    #[test]
    fn a_false_count_of_zeros_takes_no_memory() {
        let data = list(&[&alloy_rlp::encode(u64::MAX >> 8), &[6]]);
        let log = list(&[&alloy_rlp::encode(Address::ZERO), &[0xc0], &data]);
        assert_eq!(hashed_form(&list(&[&[1, 100], &list(&[&log])])), None);
    }
}
