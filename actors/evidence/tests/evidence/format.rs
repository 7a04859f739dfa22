//! Signing payloads, bucket keys and signatures.

use std::time::{Duration, SystemTime};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use reknit_evidence::testing::{fuzz, samples};
use reknit_evidence::{Amount, Details, Item, Kind, Malformed, Signer, Subject, ThorNetwork, U256};
use sha2::{Digest, Sha256};

use crate::rig::*;

const MAINNET: ThorNetwork = ThorNetwork::Mainnet;

/// A length-delimited field, with its contents in parts.
fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    let mut field = vec![number << 3 | 2];
    prost::encode_length_delimiter(parts.concat().len(), &mut field).unwrap();
    [field, parts.concat()].concat()
}

fn observed(chain: &str, rest: &[u8]) -> Vec<u8> {
    [&field(1, &[&field(2, &[chain.as_bytes()])]), rest].concat()
}

fn tx(observed: &[u8], flags: &[u8]) -> Subject {
    Subject::decode(Kind::ObservedTx, &[&field(1, &[observed]), flags].concat(), MAINNET).unwrap()
}

fn assert_signs(subject: &Subject, payload: &[&[u8]]) {
    assert_eq!(subject.digest()[..], Sha256::digest(payload.concat())[..]);
}

#[actix_rt::test]
#[ignore = "needs the shared data"]
async fn mainnet_vectors_verify_and_any_changed_byte_is_rejected() {
    let data = std::path::PathBuf::from(std::env::var("REKNIT_DATA").unwrap()).join("attestations");
    let read = |name| std::fs::read(data.join(name)).unwrap();
    let vectors: serde_json::Value = serde_json::from_slice(&read("mainnet.json")).unwrap();
    let rig = Rig::new().await;
    for vector in vectors["items"].as_array().unwrap() {
        let bytes = |key: &str| hex::decode(vector[key].as_str().unwrap()).unwrap();
        let kind = serde_json::from_value(vector["kind"].clone()).unwrap();
        let wire = bytes("wire_item_hex");
        let item = Item::decode(kind, &wire, MAINNET).unwrap();
        assert_signs(&item.subject, &[&bytes("signing_payload_hex")]);
        assert_eq!(item.encode(), wire);

        let body = item.subject.body();
        for at in 0..body.len() {
            let mut changed = body.to_vec();
            changed[at] ^= 1;
            let inbound: &[u8] = if item.subject.inbound() { &[0x18, 1] } else { &[] };
            if let Ok(subject) =
                Subject::decode(kind, &[&field(1, &[&changed]), inbound].concat(), MAINNET)
            {
                let changed = Item::new(subject, item.attestations.clone());
                assert_eq!(rig.import(&[changed]).await, [0, 0, 2], "{kind}, byte {at}");
            }
        }
        for at in 0..64 {
            let mut changed = item.clone();
            changed.attestations.iter_mut().for_each(|one| one.signature[at] ^= 1);
            assert_eq!(rig.import(&[changed]).await, [0, 0, 2]);
        }
        if kind == Kind::Solvency {
            // Its id, the first 66 bytes, is its bucket's key, which fills a blank one.
            let blank = Subject::decode(kind, &field(1, &[&body[66..]]), MAINNET);
            assert_eq!(blank.unwrap(), item.subject);
        }
    }
    assert_eq!(rig.held().await, []);
    assert_eq!(counts(rig.evidence.archive().import(read("mainnet.pb")).await.unwrap()), [6, 0, 0]);
    assert_eq!(rig.evidence.archive().export().await.unwrap().state, read("mainnet.pb"));
}

#[actix_rt::test]
async fn a_high_s_is_rejected() {
    let mut item = samples::signed(samples::fee(1), 0..1);
    let s = &mut item.attestations[0].signature[32..];
    let negated =
        secp256k1::SecretKey::from_secret_bytes((&*s).try_into().unwrap()).unwrap().negate();
    s.copy_from_slice(&negated.to_secret_bytes());
    assert_eq!(Rig::new().await.import(&[item]).await, [0, 0, 1]);
}

#[test]
fn what_is_signed_is_gos_encoding_and_not_the_bytes_received() {
    // Out of order, a long varint, an unknown field, a zero, and keysign_ms.
    let untidy = [&[0x20, 0x85, 0x00, 0xf8, 0x07, 1, 0x10, 0, 0x38, 9], &observed("BTC", &[])[..]];
    let subject = tx(&untidy.concat(), &[0x18, 1, 0x20, 1]);
    assert_signs(&subject, &[&observed("BTC", &[0x20, 5]), &[1]]);
    assert_eq!(subject.body(), observed("BTC", &[0x20, 5, 0x38, 9]));

    // A tx, an asset and an amount are always written; the target limit only if present.
    assert_signs(&tx(&[], &[]), &[&[0x0a, 0, 0]]);
    let coin = field(1, &[&field(5, &[&field(1, &[]), &field(2, &[b"0"])])]);
    assert_signs(&tx(&field(1, &[&field(5, &[])]), &[]), &[&coin, &[0]]);
    assert_signs(&tx(&field(11, &[]), &[]), &[&[0x0a, 0], &field(11, &[b"0"]), &[0]]);
}

#[test]
fn monero_is_normalised_and_signs_its_network() {
    let output = |hash: &[u8], index| field(12, &[&field(1, &[hash]), &[0x10, index]]);
    let received = [output(b" AA", 2), output(b"aa ", 10), field(13, &[b" KEY\n"])].concat();
    let signed =
        observed("xmr", &[output(b"aa", 10), output(b"aa", 2), field(13, &[b"key"])].concat());
    let item = field(1, &[&observed("xmr", &received)]);
    let subject = Subject::decode(Kind::ObservedTx, &item, ThorNetwork::Stagenet).unwrap();
    let domain = "domain=thorchain-xmr-observed-tx-v2\nnetwork=stagenet\npayload_length=28\n";
    assert_signs(&subject, &[domain.as_bytes(), &signed, &[0]]);
}

#[test]
fn padding_that_no_signature_covers_is_unacceptable() {
    type Place = fn(&[u8]) -> Vec<u8>;
    let places: [Place; 2] = [|text| field(13, &[text]), |text| field(12, &[&field(3, &[text])])];
    for place in places {
        let decode = |spaces| {
            let text = format!("key{}", " ".repeat(spaces));
            let item = field(1, &[&observed("ETH", &place(text.as_bytes()))]);
            Subject::decode(Kind::ObservedTx, &item, MAINNET)
        };
        assert_eq!(decode(1000).unwrap().digest(), decode(0).unwrap().digest());
        assert!(matches!(decode(1100), Err(Malformed::Unacceptable(_))));
    }
}

#[test]
fn a_transactions_bucket_follows_bifrosts_key() {
    let signer = signers(0..1).next().unwrap();
    let moves = |chain, rest: &[u8], flags: &[u8]| {
        tx(&observed(chain, &[]), &[]).bucket(&signer)
            != tx(&observed(chain, rest), flags).bucket(&signer)
    };
    let (key, nonce) = (field(13, &[b"key"]), field(14, &[]));
    assert!(moves("BTC", &[], &[0x18, 1]) && moves("BTC", &[], &[0x20, 1]));
    assert!(moves("BTC", &[0x40, 1], &[]) && moves("BTC", &[0x20, 1, 0x40, 1], &[]));
    assert!(moves("XMR", &key, &[]) && moves("XMR", &[0x78, 1], &[]) && moves("SOL", &nonce, &[]));
    assert!(
        !moves("BTC", &key, &[]) && !moves("BTC", &nonce, &[]) && !moves("BTC", &[0x10, 1], &[])
    );
}

#[test]
fn fields_out_of_range_are_unacceptable() {
    let feed = |parts: &[&[u8]]| Subject::decode(Kind::PriceFeed, &field(1, parts), MAINNET);
    let (version, time, rate) = (&field(1, &[&[1; 8]])[..], &[0x10, 1][..], &field(3, &[])[..]);
    assert!(feed(&[version, time, rate]).is_ok());
    for refused in [
        Subject::network_fee(" ", 1, 1, 1),
        Subject::network_fee("BTC", 0, 1, 1),
        Subject::network_fee("BTC", 1, 0, 1),
        Subject::network_fee("BTC", 1, 1, 1 << 63),
        feed(&[time, rate]),
        feed(&[version, rate]),
        feed(&[version, time]),
        feed(&[version, time, &rate.repeat(65_535)]),
        Subject::decode(
            Kind::ObservedTx,
            &field(1, &[&field(1, &[&[0x2a, 0].repeat(70_000)])]),
            MAINNET,
        ),
    ] {
        assert!(matches!(refused, Err(Malformed::Unacceptable(_))));
    }
}

#[test]
fn a_key_is_read_in_each_of_its_forms() {
    let bech32 = "thorpub1addwnpepqf8q4hqnlw9ghvqxgf8hy7q0awan4h268fr44q7ps3lq7ajll8lvj82fe8s";
    let peer = "16Uiu2HAkzgKPGfLqcmPoRXs5Wk3aXpM1Zr1WeTBnVzRBTU5t6FtC";
    let signer: Signer = bech32.parse().unwrap();
    assert_eq!(signer.peer_id().to_string(), peer);
    for form in
        [peer, &bech32.to_uppercase(), &signer.to_string().to_uppercase(), &signer.to_string()[2..]]
    {
        assert_eq!(form.parse::<Signer>().unwrap(), signer);
    }
    assert!(bech32.replace("e8s", "e8t").parse::<Signer>().is_err());
}

#[test]
fn mutated_batches_never_panic_the_parsers() {
    let items = samples::of_each_kind().map(|subject| samples::signed(subject, 0..1));
    let state = Item::encode_state(&items);
    for seed in 0..3000 {
        let (mut rng, mut bytes) = (Xoshiro256PlusPlus::seed_from_u64(seed), state.clone());
        for _ in 0..rng.random_range(1..4) {
            bytes[rng.random_range(0..state.len())] = rng.random();
        }
        assert!(std::panic::catch_unwind(|| fuzz(&bytes)).is_ok(), "seed {seed}");
    }
    // Groups nested past any stack.
    fuzz(&[0x7b; 100_000]);
}

fn amounts(coins: &[Amount]) -> Vec<(&str, U256, i64)> {
    coins.iter().map(|coin| (&coin.asset[..], coin.value, coin.decimals)).collect()
}

#[test]
fn a_transactions_details_are_its_fields() {
    let coin = |number, flags: &[u8], amount: &[u8], decimals| {
        let asset = field(1, &[&field(1, &[b"eth"]), &field(2, &[b"usdc"]), flags]);
        field(number, &[&asset, &field(2, &[amount]), &[0x18, decimals]])
    };
    let transfer = [
        field(1, &[b"AB\n"]),
        field(3, &[b"alice"]),
        field(4, &[b"bob"]),
        coin(5, &[], U256::MAX.to_string().as_bytes(), 6),
        coin(6, &[0x20, 1], b"0x10", 0),
        field(7, &[b"\xff"]),
    ];
    let rest = [&[0x20, 5][..], &field(6, &[b"thorpub"]), &[0x40, 9]].concat();
    let subject = tx(&[field(1, &[&transfer.concat()]), rest].concat(), &[]);
    let Details::ObservedTx {
        tx_id,
        height,
        finalise_height,
        from_address,
        to_address,
        vault,
        coins,
        gas,
        memo,
        ..
    } = subject.details()
    else {
        panic!("{subject:?}")
    };
    assert_eq!([tx_id, from_address, to_address, vault], ["AB\\n", "alice", "bob", "thorpub"]);
    assert_eq!((height, finalise_height, memo), (5, 9, vec![0xff]));
    assert_eq!(amounts(&coins), [("ETH.USDC", U256::MAX, 6)]);
    assert_eq!(amounts(&gas), [("ETH/USDC", U256::from(16), 0)]);
}

#[test]
fn every_other_kind_has_its_details() {
    let [_, fee, solvency, errata, _] = samples::of_each_kind().map(|subject| subject.details());
    assert!(matches!(
        fee,
        Details::NetworkFee { height: 1, transaction_size: 250, transaction_rate: 12, .. }
    ));
    let Details::Solvency { height: 9, vault, coins, .. } = &solvency else {
        panic!("{solvency:?}")
    };
    assert_eq!((&vault[..], amounts(coins)), ("vault", vec![("ETH.ETH", U256::from(100_000), 0)]));
    assert!(matches!(errata, Details::Errata { tx_id, .. } if tx_id == "AB"));
    let feed = samples::feed(i64::MAX).details();
    let Details::PriceFeed { version, time, rates, .. } = feed else { panic!("{feed:?}") };
    assert_eq!(time, SystemTime::UNIX_EPOCH + Duration::from_millis(i64::MAX as u64));
    assert_eq!((version, rates.len(), rates[0].amount, rates[0].decimals), (vec![1; 8], 1, 5, 2));
}
