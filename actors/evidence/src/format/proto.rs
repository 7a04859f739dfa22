//! THORNode's messages, declared so that prost encodes them exactly as gogoproto does.
//!
//! Strings are bytes, because Go checks no UTF-8. `required` marks what Go writes even when empty.
//! Attestations are left out: they are read lazily, and prost skips them as unknown fields.

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct QuorumTx {
    #[prost(message, required, tag = "1")]
    pub obs_tx: ObservedTx,
    #[prost(bool, tag = "3")]
    pub inbound: bool,
    #[prost(bool, tag = "4")]
    pub allow_future_observation: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct ObservedTx {
    #[prost(message, required, tag = "1")]
    pub tx: Tx,
    #[prost(int32, tag = "2")]
    pub status: i32,
    #[prost(bytes = "vec", repeated, tag = "3")]
    pub out_hashes: Vec<Vec<u8>>,
    #[prost(int64, tag = "4")]
    pub block_height: i64,
    #[prost(bytes = "vec", repeated, tag = "5")]
    pub signers: Vec<Vec<u8>>,
    #[prost(bytes = "vec", tag = "6")]
    pub observed_pub_key: Vec<u8>,
    #[prost(int64, tag = "7")]
    pub keysign_ms: i64,
    #[prost(int64, tag = "8")]
    pub finalise_height: i64,
    #[prost(bytes = "vec", tag = "9")]
    pub aggregator: Vec<u8>,
    #[prost(bytes = "vec", tag = "10")]
    pub aggregator_target: Vec<u8>,
    #[prost(bytes = "vec", optional, tag = "11")]
    pub aggregator_target_limit: Option<Vec<u8>>,
    #[prost(message, repeated, tag = "12")]
    pub spent_output_refs: Vec<OutputRef>,
    #[prost(bytes = "vec", tag = "13")]
    pub xmr_tx_key: Vec<u8>,
    #[prost(message, optional, tag = "14")]
    pub sol_nonce: Option<SolNonceUpdate>,
    #[prost(int64, tag = "15")]
    pub xmr_mined_height: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Tx {
    #[prost(bytes = "vec", tag = "1")]
    pub id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub chain: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub from_address: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    pub to_address: Vec<u8>,
    #[prost(message, repeated, tag = "5")]
    pub coins: Vec<Coin>,
    #[prost(message, repeated, tag = "6")]
    pub gas: Vec<Coin>,
    #[prost(bytes = "vec", tag = "7")]
    pub memo: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Coin {
    #[prost(message, required, tag = "1")]
    pub asset: Asset,
    #[prost(bytes = "vec", required, tag = "2")]
    pub amount: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub decimals: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Asset {
    #[prost(bytes = "vec", tag = "1")]
    pub chain: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub symbol: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub ticker: Vec<u8>,
    #[prost(bool, tag = "4")]
    pub synth: bool,
    #[prost(bool, tag = "5")]
    pub trade: bool,
    #[prost(bool, tag = "6")]
    pub secured: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct OutputRef {
    #[prost(bytes = "vec", tag = "1")]
    pub tx_hash: Vec<u8>,
    #[prost(uint32, tag = "2")]
    pub output_index: u32,
    #[prost(bytes = "vec", tag = "3")]
    pub key_image: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    pub spend_tx_hash: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SolNonceUpdate {
    #[prost(bytes = "vec", tag = "1")]
    pub nonce_account: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub nonce: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub slot: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct NetworkFee {
    #[prost(int64, tag = "1")]
    pub height: i64,
    #[prost(bytes = "vec", tag = "2")]
    pub chain: Vec<u8>,
    #[prost(uint64, tag = "3")]
    pub transaction_size: u64,
    #[prost(uint64, tag = "4")]
    pub transaction_rate: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Solvency {
    #[prost(bytes = "vec", tag = "1")]
    pub id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub chain: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub pub_key: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    pub coins: Vec<Coin>,
    #[prost(int64, tag = "5")]
    pub height: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct ErrataTx {
    #[prost(bytes = "vec", tag = "1")]
    pub id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub chain: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PriceFeed {
    #[prost(bytes = "vec", tag = "1")]
    pub version: Vec<u8>,
    #[prost(int64, tag = "2")]
    pub time: i64,
    #[prost(message, repeated, tag = "3")]
    pub rates: Vec<OraclePrice>,
}

#[derive(Clone, PartialEq, Message)]
pub struct OraclePrice {
    #[prost(uint64, tag = "1")]
    pub amount: u64,
    #[prost(uint32, tag = "2")]
    pub decimals: u32,
}
