//! Judges a block's receipts by its header. They are stored without their types and Bloom filters.

use alloy_primitives::{B256, Bloom};
use alloy_rlp::Encodable;
use reknit_trie::{ListValue, list_root};

use crate::blooms::blooms;
use crate::body::{ARBITRUM_LEGACY_TYPE, Body};
use crate::header::Header;
use crate::part::Verdict;
use crate::profile::{Profile, ReceiptForm};
use crate::rlp::{Item, write_list};

const DEPOSIT_TYPE: u8 = 0x7e;

/// The fields of a stored receipt that its hash covers.
struct Receipt<'a> {
    status: Item<'a>,
    gas: Item<'a>,
    logs: Item<'a>,
    /// A deposit's nonce and version.
    suffix: [&'a [u8]; 2],
    /// Before 2020 each log was stored with five fields that follow from its place.
    has_long_logs: bool,
}

impl<'a> Receipt<'a> {
    fn decode(form: ReceiptForm, kind: u8, stored: Item<'a>) -> Option<Self> {
        let plain =
            |status, gas, logs| Self { status, gas, logs, suffix: [&[]; 2], has_long_logs: false };
        if form != ReceiptForm::Arbitrum
            && let Some([status, gas, logs]) = stored.fields()
        {
            return Some(plain(status, gas, logs));
        }
        match (form, &stored.items()?[..]) {
            (
                ReceiptForm::Ethereum,
                &[status, gas, _, _, logs, _] | &[status, gas, _, _, _, logs, _],
            ) => Some(Self { has_long_logs: true, ..plain(status, gas, logs) }),
            (ReceiptForm::Optimism, &[status, gas, logs, nonce, version])
                if kind == DEPOSIT_TYPE =>
            {
                Some(Self { suffix: [nonce.encoded, version.encoded], ..plain(status, gas, logs) })
            }
            (ReceiptForm::Optimism, &[status, gas, logs, ..]) => Some(plain(status, gas, logs)),
            (ReceiptForm::Arbitrum, &[status, gas, _, _, _, _, logs])
                if kind == ARBITRUM_LEGACY_TYPE =>
            {
                Some(plain(status, gas, logs))
            }
            (ReceiptForm::Arbitrum, &[status, gas, _, logs, ..]) => Some(plain(status, gas, logs)),
            _ => None,
        }
    }

    /// The logs as they are hashed, if that differs from how they are stored.
    fn shortened_logs(&self) -> Option<Vec<u8>> {
        let mut logs = Vec::new();
        for log in self.logs.items()? {
            let fields = log.items()?;
            let [address, topics, data] = fields.first_chunk()?;
            write_list(&[address.encoded, topics.encoded, data.encoded], &mut logs);
        }
        let mut list = Vec::new();
        write_list(&[&logs], &mut list);
        Some(list)
    }
}

/// `topic_counts` is left with the number of topics of each log, if the verdict is sound.
pub fn judge(
    profile: &Profile,
    header: &Header,
    body: &Body,
    stored: &[u8],
    topic_counts: &mut Vec<u8>,
) -> Verdict {
    topic_counts.clear();
    let Some(receipts) = Item::whole(stored).and_then(Item::items) else { return Verdict::Damaged };
    if root(profile, &receipts, &body.types, topic_counts) == Some(header.receipts) {
        return Verdict::Sound;
    }
    // An unknown fork's receipts have further fields, and it may store more than it has
    // transactions.
    let is_well_formed = receipts.len() >= body.types.len()
        && receipts.iter().all(|receipt| receipt.items().is_some());
    if is_well_formed && !profile.can_judge(&body.types) {
        Verdict::Unjudged
    } else {
        Verdict::Damaged
    }
}

fn root(
    profile: &Profile,
    stored: &[Item<'_>],
    types: &[u8],
    topic_counts: &mut Vec<u8>,
) -> Option<B256> {
    if stored.len() != types.len() {
        return None;
    }
    let mut receipts = Vec::with_capacity(stored.len());
    for (stored, kind) in stored.iter().zip(types) {
        receipts.push(Receipt::decode(profile.receipts, *kind, *stored)?);
    }
    let mut shortened = Vec::new();
    for receipt in receipts.iter().filter(|receipt| receipt.has_long_logs) {
        shortened.push(receipt.shortened_logs()?);
    }
    let long = receipts.iter_mut().filter(|receipt| receipt.has_long_logs);
    for (receipt, logs) in long.zip(&shortened) {
        receipt.logs = Item::whole(logs)?;
    }
    let blooms = blooms(receipts.iter().map(|receipt| receipt.logs), topic_counts)?;

    let mut hashed = Vec::with_capacity(receipts.len());
    for ((receipt, bloom), kind) in receipts.iter().zip(&blooms).zip(types) {
        let is_wrapped_legacy =
            profile.receipts == ReceiptForm::Arbitrum && *kind == ARBITRUM_LEGACY_TYPE;
        let kind = if *kind == 0 || is_wrapped_legacy { None } else { Some(*kind) };
        hashed.push(Hashed::new(kind, receipt, bloom));
    }
    Some(list_root(&hashed))
}

/// A receipt as it is hashed.
struct Hashed<'a> {
    /// None for a legacy transaction.
    kind: Option<u8>,
    list: alloy_rlp::Header,
    receipt: &'a Receipt<'a>,
    bloom: &'a Bloom,
}

impl<'a> Hashed<'a> {
    fn new(kind: Option<u8>, receipt: &'a Receipt<'a>, bloom: &'a Bloom) -> Self {
        let Receipt { status, gas, logs, suffix: [nonce, version], .. } = receipt;
        let stored = [status.encoded, gas.encoded, logs.encoded, nonce, version];
        let payload_length = bloom.length() + stored.iter().map(|own| own.len()).sum::<usize>();
        Self { kind, list: alloy_rlp::Header { list: true, payload_length }, receipt, bloom }
    }
}

impl ListValue for Hashed<'_> {
    fn length(&self) -> usize {
        usize::from(self.kind.is_some()) + self.list.length_with_payload()
    }

    fn write(&self, out: &mut Vec<u8>) {
        let Receipt { status, gas, logs, suffix: [nonce, version], .. } = self.receipt;
        out.extend(self.kind);
        self.list.encode(out);
        out.extend_from_slice(status.encoded);
        out.extend_from_slice(gas.encoded);
        self.bloom.encode(out);
        for field in [logs.encoded, nonce, version] {
            out.extend_from_slice(field);
        }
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
    use crate::profile::named;

    fn list(items: &[&[u8]]) -> Vec<u8> {
        let mut out = Vec::new();
        write_list(items, &mut out);
        out
    }

    fn log(extra: &[&[u8]]) -> Vec<u8> {
        let (address, topics) = (encode([7_u8; 20]), list(&[&encode([8_u8; 32])]));
        list(&[&[&address[..], &topics, &[5]], extra].concat())
    }

    /// A receipt with one log as it is hashed, between a type and further fields.
    fn hashed(prefix: &[u8], status: u8, suffix: &[u8]) -> Vec<u8> {
        let mut bloom = Bloom::ZERO;
        bloom.m3_2048(&[7; 20]);
        bloom.m3_2048(&[8; 32]);
        [prefix, &list(&[&[status], &[9], &encode(bloom), &list(&[&log(&[])]), suffix])].concat()
    }

    /// Judges one stored receipt, of a transaction of this type.
    fn verdict(client: &str, kind: u8, hashed: &[u8], fields: &[&[u8]]) -> Verdict {
        let header = Header {
            hash: B256::ZERO,
            number: 1,
            parent: B256::ZERO,
            root: B256::ZERO,
            uncles: keccak256([0xc0]),
            transactions: B256::ZERO,
            receipts: list_root(&[hashed]),
            withdrawals: None,
            difficulty: U256::ZERO,
            time: 0,
            field_count: 15,
        };
        let body = Body { verdict: Verdict::Sound, types: vec![kind] };
        judge(named(client), &header, &body, &list(&[&list(fields)]), &mut Vec::new())
    }

    #[test]
    fn each_clients_stored_forms_are_sound_and_a_changed_field_is_not() {
        let (logs, long_logs) =
            (list(&[&log(&[])]), list(&[&log(&[&[1], &[2], &[3], &[4], &[5]])]));
        let (any, bloom): (&[u8], _) = (&[3], encode(Bloom::ZERO));
        let cases: [(_, _, _, Vec<&[u8]>); 8] = [
            ("geth", 2, hashed(&[2], 1, &[]), vec![&[1], &[9], &logs]),
            ("geth", 0, hashed(&[], 1, &[]), vec![&[1], &[9], any, any, &logs, any]),
            ("geth", 0, hashed(&[], 1, &[]), vec![&[1], &[9], &bloom, any, any, &long_logs, any]),
            ("op-geth", 0x7e, hashed(&[0x7e], 1, &[]), vec![&[1], &[9], &logs, &[6]]),
            ("op-geth", 0x7e, hashed(&[0x7e], 1, &[6, 1]), vec![&[1], &[9], &logs, &[6], &[1]]),
            ("op-geth", 0, hashed(&[], 1, &[]), vec![&[1], &[9], &logs, any, any, any, any]),
            ("nitro", 0x6a, hashed(&[0x6a], 1, &[]), vec![&[1], &[9], any, &logs, any]),
            ("nitro", 2, hashed(&[2], 1, &[]), vec![&[1], &[9], any, &logs]),
        ];
        for (client, kind, hashed, mut fields) in cases {
            assert_eq!(verdict(client, kind, &hashed, &fields), Verdict::Sound, "{client} {kind}");
            fields[1] = &[10];
            assert_eq!(
                verdict(client, kind, &hashed, &fields),
                Verdict::Damaged,
                "{client} {kind}"
            );
        }
        let classic: [&[u8]; 7] = [&[0], &[9], any, any, &[1], any, &logs];
        assert_eq!(verdict("nitro", 0x78, &hashed(&[], 0, &[]), &classic), Verdict::Sound);
    }

    #[test]
    fn only_an_unknown_type_excuses_receipts_that_do_not_match() {
        let longer: [&[u8]; 4] = [&[1], &[9], &list(&[&log(&[])]), &[7]];
        assert_eq!(verdict("geth", 2, &hashed(&[2], 1, &[]), &longer), Verdict::Damaged);
        assert_eq!(verdict("geth", 0x55, &hashed(&[0x55], 1, &[]), &longer), Verdict::Unjudged);
    }

    #[test]
    fn both_forms_on_the_wire_give_the_stored_one() {
        let logs = list(&[&log(&[])]);
        let stored = list(&[&list(&[&[1], &[9], &logs])]);
        let eth68 = list(&[&encode(&hashed(&[2], 1, &[])[..])]);
        for sent in [eth68, list(&[&list(&[&[2], &[1], &[9], &logs])])] {
            assert_eq!(stored_receipts(&sent).unwrap(), stored);
        }
    }
}
