//! Proves a header by its hash. A BFT chain leaves its seals out of that.

use alloy_primitives::{B256, keccak256};
use alloy_rlp::{EMPTY_LIST_CODE, EMPTY_STRING_CODE};
use reknit_chain::Header;
use reknit_chain::rlp::{Item, write_list};

const EXTRA_DATA: usize = 12;
/// IBFT 1.0 has this many bytes before its list.
const VANITY_LENGTH: usize = 32;

/// The header in `stored`, if `hash` is its hash by any rule of consensus.
pub fn prove(stored: &[u8], hash: B256) -> Option<Header> {
    let mut header = Header::decode(stored)?;
    if header.hash != hash {
        let fields = Item::whole(stored)?.items()?;
        let mut unsealed = unsealed_extra_data(fields.get(EXTRA_DATA)?.payload).into_iter();
        unsealed.find(|extra| hash_with(&fields, extra) == hash)?;
        header.hash = hash;
    }
    Some(header)
}

/// As QBFT, IBFT 2.0 or IBFT 1.0 would hash it.
fn unsealed_extra_data(extra: &[u8]) -> Vec<Vec<u8>> {
    let list = |before: &[u8], items: &[&[u8]]| {
        let mut encoded = before.to_vec();
        write_list(items, &mut encoded);
        encoded
    };
    let mut forms = Vec::new();
    if let Some([vanity, validators, vote, _round, _seals]) =
        Item::whole(extra).and_then(Item::fields)
    {
        let kept = [vanity.encoded, validators.encoded, vote.encoded].concat();
        forms.push(list(&[], &[&kept, &[EMPTY_STRING_CODE], &[EMPTY_LIST_CODE]]));
        forms.push(list(&[], &[&kept]));
    }
    if let Some((vanity, rest)) = extra.split_at_checked(VANITY_LENGTH)
        && let Some([validators, proposer_seal, _seals]) = Item::whole(rest).and_then(Item::fields)
    {
        forms.push(list(vanity, &[validators.encoded, proposer_seal.encoded, &[EMPTY_LIST_CODE]]));
    }
    forms
}

fn hash_with(fields: &[Item<'_>], extra: &[u8]) -> B256 {
    let (extra, mut encoded) = (alloy_rlp::encode(extra), Vec::new());
    let mut fields: Vec<&[u8]> = fields.iter().map(|field| field.encoded).collect();
    fields[EXTRA_DATA] = &extra;
    write_list(&fields, &mut encoded);
    keccak256(encoded)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(items: &[&[u8]]) -> Vec<u8> {
        let mut encoded = Vec::new();
        write_list(items, &mut encoded);
        encoded
    }

    fn header_with(extra: &[u8]) -> Vec<u8> {
        let [hash, miner, bloom, nonce] =
            [32, 20, 256, 8].map(|length| alloy_rlp::encode(&vec![7_u8; length][..]));
        let extra = alloy_rlp::encode(extra);
        list(&[
            &hash,
            &hash,
            &miner,
            &hash,
            &hash,
            &hash,
            &bloom,
            &[1, 9, 1, 1, 1],
            &extra,
            &hash,
            &nonce,
        ])
    }

    #[test]
    fn the_round_and_the_seals_do_not_count_and_the_validators_do() {
        let [vanity, address, seal] =
            [32, 20, 65].map(|length| alloy_rlp::encode(&vec![3_u8; length][..]));
        let (validators, seals) = (list(&[&address]), list(&[&seal, &seal]));
        let legacy = |validators: &[u8], seals: &[u8]| {
            [vec![0; 32], list(&[validators, &seal, seals])].concat()
        };
        // Each rule's form as it is stored, as it is hashed, and with other validators.
        let qbft = [
            list(&[&vanity, &validators, &[0xc0], &[2], &seals]),
            list(&[&vanity, &validators, &[0xc0], &[0x80], &[0xc0]]),
            list(&[&vanity, &[0xc0], &[0xc0], &[2], &seals]),
        ];
        let ibft = [
            list(&[&vanity, &validators, &[0x80], &[0x84, 0, 0, 0, 2], &seals]),
            list(&[&vanity, &validators, &[0x80]]),
            list(&[&vanity, &[0xc0], &[0x80], &[0x84, 0, 0, 0, 2], &seals]),
        ];
        let first_ibft =
            [legacy(&validators, &seals), legacy(&validators, &[0xc0]), legacy(&[0xc0], &seals)];
        for forms in [qbft, ibft, first_ibft] {
            let [stored, hashed, altered] = forms.map(|extra| header_with(&extra));
            let hash = keccak256(hashed);
            assert_eq!(
                prove(&stored, hash).map(|header| (header.hash, header.number)),
                Some((hash, 9))
            );
            assert!(prove(&altered, hash).is_none());
        }
    }
}
