//! The fields of a subject as Rust types, so that a host needs no protobuf of its own.

use std::time::{Duration, SystemTime};

use prost::Message;
use ruint::aliases::U256;

use super::kind::Kind;
use super::{proto, text};

/// What a [`Subject`](crate::Subject) says, by its kind.
///
/// Ids and addresses are as the validators signed them, with any unprintable byte escaped.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Details {
    /// A transaction seen on another chain.
    #[non_exhaustive]
    ObservedTx {
        /// The transaction's id.
        tx_id: String,
        /// The height of its block on that chain.
        height: i64,
        /// The height at which it counts as final.
        finalise_height: i64,
        /// The sender's address.
        from_address: String,
        /// The recipient's address.
        to_address: String,
        /// The public key of the vault that it pays into or out of.
        vault: String,
        /// What it transfers.
        coins: Vec<Amount>,
        /// What it pays in fees.
        gas: Vec<Amount>,
        /// Its memo, which need not be UTF-8.
        memo: Vec<u8>,
    },
    /// A chain's fee.
    #[non_exhaustive]
    NetworkFee {
        /// The height at which it was seen.
        height: i64,
        /// The size of a typical transaction, in the chain's own unit.
        transaction_size: u64,
        /// The fee for each unit of size.
        transaction_rate: u64,
    },
    /// A vault's balance.
    #[non_exhaustive]
    Solvency {
        /// The height at which it was read.
        height: i64,
        /// The vault's public key.
        vault: String,
        /// What the vault holds.
        coins: Vec<Amount>,
    },
    /// A transaction lost in a reorganisation.
    #[non_exhaustive]
    Errata {
        /// The transaction's id.
        tx_id: String,
    },
    /// One validator's prices.
    #[non_exhaustive]
    PriceFeed {
        /// The feed's version, which is 8 bytes.
        version: Vec<u8>,
        /// When the feed was made.
        time: SystemTime,
        /// The prices, in the feed's order.
        rates: Vec<Price>,
    },
}

/// An amount of one asset.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Amount {
    /// The asset in THORChain's notation, such as `BTC.BTC`.
    pub asset: String,
    /// The amount as it was signed. It is not scaled by `decimals`.
    pub value: U256,
    /// The coin's field of that name, or 0 if it is not set.
    pub decimals: i64,
}

/// One price in a feed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Price {
    /// The price's digits.
    pub amount: u64,
    /// How many of them come after the decimal point.
    pub decimals: u32,
}

impl Details {
    /// Decodes the body of a subject, which has been checked and normalised.
    pub(super) fn of(kind: Kind, body: &[u8]) -> Self {
        match kind {
            Kind::ObservedTx => {
                let observed: proto::ObservedTx = decode(body);
                Self::ObservedTx {
                    tx_id: escaped(&observed.tx.id),
                    height: observed.block_height,
                    finalise_height: observed.finalise_height,
                    from_address: escaped(&observed.tx.from_address),
                    to_address: escaped(&observed.tx.to_address),
                    vault: escaped(&observed.observed_pub_key),
                    coins: amounts(&observed.tx.coins),
                    gas: amounts(&observed.tx.gas),
                    memo: observed.tx.memo,
                }
            }
            Kind::NetworkFee => {
                let proto::NetworkFee { height, transaction_size, transaction_rate, .. } =
                    decode(body);
                Self::NetworkFee { height, transaction_size, transaction_rate }
            }
            Kind::Solvency => {
                let proto::Solvency { height, pub_key, coins, .. } = decode(body);
                Self::Solvency { height, vault: escaped(&pub_key), coins: amounts(&coins) }
            }
            Kind::Errata => {
                let proto::ErrataTx { id, .. } = decode(body);
                Self::Errata { tx_id: escaped(&id) }
            }
            Kind::PriceFeed => {
                let proto::PriceFeed { version, time, rates } = decode(body);
                let price = |proto::OraclePrice { amount, decimals }| Price { amount, decimals };
                Self::PriceFeed {
                    version,
                    time: SystemTime::UNIX_EPOCH + Duration::from_millis(time.unsigned_abs()),
                    rates: rates.into_iter().map(price).collect(),
                }
            }
        }
    }
}

fn decode<M: Message + Default>(body: &[u8]) -> M {
    M::decode(body).expect("a subject's body is our own encoding")
}

fn escaped(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string()
}

fn amounts(coins: &[proto::Coin]) -> Vec<Amount> {
    let amount = |coin: &proto::Coin| Amount {
        asset: escaped(&text::asset(&coin.asset)),
        value: text::parse_amount(&coin.amount).expect("a subject's amounts are normalised"),
        decimals: coin.decimals,
    };
    coins.iter().map(amount).collect()
}
