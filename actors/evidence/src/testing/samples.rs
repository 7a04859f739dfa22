//! Reproducible evidence, with real signatures.

use reknit_net::Identity;
use sha2::{Digest, Sha256};

use crate::format::attestation::Attestation;
use crate::format::item::Item;
use crate::format::kind::Kind;
use crate::format::proto::*;
use crate::format::subject::Subject;

/// The key of validator `number`.
pub fn validator(number: u64) -> Identity {
    Identity::from_secret(Sha256::digest(number.to_le_bytes()).into()).expect("a hash is in range")
}

/// `subject`, attested by these validators.
pub fn signed(subject: Subject, validators: impl IntoIterator<Item = u64>) -> Item {
    let sign = |number| Attestation::sign(&subject, &validator(number));
    let attestations = validators.into_iter().map(sign).collect();
    Item::new(subject, attestations)
}

/// A Bitcoin fee at this height.
pub fn fee(height: i64) -> Subject {
    Subject::network_fee("BTC", height, 250, 12).expect("the height is positive")
}

/// Transaction `number` on a chain. The memo is signed, but is no part of the bucket's key.
pub fn tx(chain: &str, number: u64, memo: &[u8]) -> Subject {
    let tx = Tx {
        id: hex::encode_upper(Sha256::digest(number.to_le_bytes())).into(),
        chain: chain.into(),
        from_address: "sender".into(),
        to_address: "vault".into(),
        coins: vec![coin(chain)],
        gas: vec![coin(chain)],
        memo: memo.into(),
    };
    let observed = ObservedTx { tx, block_height: 7, finalise_height: 7, ..ObservedTx::default() };
    Subject::of(Kind::ObservedTx, &observed).expect("it is well formed")
}

/// Prices at this time.
pub fn feed(time: i64) -> Subject {
    let rates = vec![OraclePrice { amount: 5, decimals: 2 }];
    let feed = PriceFeed { version: vec![1; 8], time, rates };
    Subject::of(Kind::PriceFeed, &feed).expect("the time is positive")
}

/// One subject of each kind, in field order.
pub fn of_each_kind() -> [Subject; 5] {
    let chain = b"ETH".to_vec();
    let pub_key = "vault".into();
    let coins = vec![coin("ETH")];
    let solvency = Solvency { id: Vec::new(), chain: chain.clone(), pub_key, coins, height: 9 };
    let errata = ErrataTx { id: "AB".into(), chain };
    [
        tx("ETH", 0, b"not UTF-8: \xff"),
        fee(1),
        Subject::of(Kind::Solvency, &solvency).expect("it is well formed"),
        Subject::of(Kind::Errata, &errata).expect("it is well formed"),
        feed(1),
    ]
}

/// A `QuorumState` of one fee at this height, attested by validators 0 and 1.
pub fn batch(height: i64) -> Vec<u8> {
    Item::encode_state([&signed(fee(height), 0..2)])
}

/// As [`batch`], with both signatures spoilt.
pub fn forged_batch(height: i64) -> Vec<u8> {
    let mut item = signed(fee(height), 0..2);
    item.attestations.iter_mut().for_each(|attestation| attestation.signature[9] ^= 1);
    Item::encode_state([&item])
}

fn coin(chain: &str) -> Coin {
    let (chain, symbol, ticker) = (chain.into(), chain.into(), chain.into());
    let asset = Asset { chain, symbol, ticker, ..Asset::default() };
    Coin { asset, amount: "100000".into(), decimals: 0 }
}
