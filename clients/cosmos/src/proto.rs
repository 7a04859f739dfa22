//! The protobuf messages that CometBFT and the SDK store.
//!
//! A `required` field is one that Go always writes, so that these encode to the same bytes.

use prost::Message;
pub use reknit_cometbft::{
    BlockId, CanonicalVote, CanonicalVoteExtension, PartSetHeader, Timestamp,
};
use reknit_driver::Error;
use reknit_lsm::Database;

/// The message under `key`, unless it is absent or malformed.
pub fn load<T: Message + Default>(database: &Database, key: &[u8]) -> Result<Option<T>, Error> {
    Ok(database.get(key)?.and_then(|bytes| T::decode(&*bytes).ok()))
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct ProtocolVersion {
    #[prost(uint64, tag = "1")]
    pub block: u64,
    #[prost(uint64, tag = "2")]
    pub app: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Header {
    #[prost(message, required, tag = "1")]
    pub version: ProtocolVersion,
    #[prost(string, tag = "2")]
    pub chain_id: String,
    #[prost(uint64, tag = "3")]
    pub height: u64,
    #[prost(message, required, tag = "4")]
    pub time: Timestamp,
    #[prost(message, required, tag = "5")]
    pub last_block_id: BlockId,
    #[prost(bytes, tag = "6")]
    pub last_commit_hash: Vec<u8>,
    #[prost(bytes, tag = "7")]
    pub data_hash: Vec<u8>,
    #[prost(bytes, tag = "8")]
    pub validators_hash: Vec<u8>,
    #[prost(bytes, tag = "9")]
    pub next_validators_hash: Vec<u8>,
    #[prost(bytes, tag = "10")]
    pub consensus_hash: Vec<u8>,
    #[prost(bytes, tag = "11")]
    pub app_hash: Vec<u8>,
    #[prost(bytes, tag = "12")]
    pub last_results_hash: Vec<u8>,
    #[prost(bytes, tag = "13")]
    pub evidence_hash: Vec<u8>,
    #[prost(bytes, tag = "14")]
    pub proposer_address: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Data {
    #[prost(bytes, repeated, tag = "1")]
    pub txs: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct EvidenceList {
    #[prost(bytes, repeated, tag = "1")]
    pub evidence: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Block {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, required, tag = "2")]
    pub data: Data,
    #[prost(message, required, tag = "3")]
    pub evidence: EvidenceList,
    #[prost(message, optional, tag = "4")]
    pub last_commit: Option<Commit>,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlockMeta {
    #[prost(message, required, tag = "1")]
    pub block_id: BlockId,
    #[prost(uint64, tag = "2")]
    pub block_size: u64,
    #[prost(message, required, tag = "3")]
    pub header: Header,
    #[prost(uint64, tag = "4")]
    pub num_txs: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Proof {
    #[prost(uint64, tag = "1")]
    pub total: u64,
    #[prost(uint64, tag = "2")]
    pub index: u64,
    #[prost(bytes, tag = "3")]
    pub leaf_hash: Vec<u8>,
    #[prost(bytes, repeated, tag = "4")]
    pub aunts: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Part {
    #[prost(uint32, tag = "1")]
    pub index: u32,
    #[prost(bytes, tag = "2")]
    pub bytes: Vec<u8>,
    #[prost(message, required, tag = "3")]
    pub proof: Proof,
}

/// The record `blockStore`: the oldest and the newest block.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Extent {
    #[prost(uint64, tag = "1")]
    pub base: u64,
    #[prost(uint64, tag = "2")]
    pub height: u64,
}

/// The last two fields are set only in an extended commit.
#[derive(Clone, PartialEq, Message)]
pub struct CommitSig {
    #[prost(int32, tag = "1")]
    pub block_id_flag: i32,
    #[prost(bytes, tag = "2")]
    pub validator_address: Vec<u8>,
    #[prost(message, required, tag = "3")]
    pub timestamp: Timestamp,
    #[prost(bytes, tag = "4")]
    pub signature: Vec<u8>,
    #[prost(bytes, tag = "5")]
    pub extension: Vec<u8>,
    #[prost(bytes, tag = "6")]
    pub extension_signature: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Commit {
    #[prost(uint64, tag = "1")]
    pub height: u64,
    #[prost(int32, tag = "2")]
    pub round: i32,
    #[prost(message, required, tag = "3")]
    pub block_id: BlockId,
    #[prost(message, repeated, tag = "4")]
    pub signatures: Vec<CommitSig>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Vote {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint64, tag = "2")]
    pub height: u64,
    #[prost(int32, tag = "3")]
    pub round: i32,
    #[prost(message, required, tag = "4")]
    pub block_id: BlockId,
    #[prost(message, required, tag = "5")]
    pub timestamp: Timestamp,
    #[prost(bytes, tag = "6")]
    pub validator_address: Vec<u8>,
    #[prost(bytes, tag = "8")]
    pub signature: Vec<u8>,
    #[prost(bytes, tag = "9")]
    pub extension: Vec<u8>,
    #[prost(bytes, tag = "10")]
    pub extension_signature: Vec<u8>,
}

/// `pub_key` is an encoded [`PublicKey`], which may be of a kind that reknit does not know.
#[derive(Clone, PartialEq, Message)]
pub struct Validator {
    #[prost(bytes, tag = "1")]
    pub address: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub pub_key: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub voting_power: i64,
    #[prost(int64, tag = "4")]
    pub proposer_priority: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct PublicKey {
    #[prost(bytes, tag = "1")]
    pub ed25519: Vec<u8>,
}

/// A validator as the set's hash covers it, and as the app updates it.
#[derive(Clone, PartialEq, Message)]
pub struct ValidatorPower {
    #[prost(bytes, tag = "1")]
    pub pub_key: Vec<u8>,
    #[prost(int64, tag = "2")]
    pub power: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct ValidatorSet {
    #[prost(message, repeated, tag = "1")]
    pub validators: Vec<Validator>,
    #[prost(message, optional, tag = "2")]
    pub proposer: Option<Validator>,
    #[prost(int64, tag = "3")]
    pub total_voting_power: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct ValidatorsInfo {
    #[prost(message, optional, tag = "1")]
    pub validator_set: Option<ValidatorSet>,
    #[prost(uint64, tag = "2")]
    pub last_height_changed: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlockParams {
    #[prost(int64, tag = "1")]
    pub max_bytes: i64,
    #[prost(int64, tag = "2")]
    pub max_gas: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct EvidenceParams {
    #[prost(int64, tag = "1")]
    pub max_age_num_blocks: i64,
    #[prost(message, required, tag = "2")]
    pub max_age_duration: Timestamp,
    #[prost(int64, tag = "3")]
    pub max_bytes: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct ValidatorParams {
    #[prost(string, repeated, tag = "1")]
    pub pub_key_types: Vec<String>,
}

/// A message of one number: the app's version, or the height from which votes are extended.
#[derive(Clone, PartialEq, Message)]
pub struct Number {
    #[prost(uint64, tag = "1")]
    pub value: u64,
}

/// The last two fields are CometBFT v1's, and are kept as they are.
#[derive(Clone, PartialEq, Message)]
pub struct Params {
    #[prost(message, optional, tag = "1")]
    pub block: Option<BlockParams>,
    #[prost(message, optional, tag = "2")]
    pub evidence: Option<EvidenceParams>,
    #[prost(message, optional, tag = "3")]
    pub validator: Option<ValidatorParams>,
    #[prost(message, optional, tag = "4")]
    pub version: Option<Number>,
    #[prost(message, optional, tag = "5")]
    pub abci: Option<Number>,
    #[prost(bytes, optional, tag = "6")]
    pub synchrony: Option<Vec<u8>>,
    #[prost(bytes, optional, tag = "7")]
    pub feature: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ParamsInfo {
    #[prost(message, required, tag = "1")]
    pub consensus_params: Params,
    #[prost(uint64, tag = "2")]
    pub last_height_changed: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct StateVersion {
    #[prost(message, required, tag = "1")]
    pub consensus: ProtocolVersion,
    #[prost(string, tag = "2")]
    pub software: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct State {
    #[prost(message, required, tag = "1")]
    pub version: StateVersion,
    #[prost(string, tag = "2")]
    pub chain_id: String,
    #[prost(uint64, tag = "3")]
    pub last_block_height: u64,
    #[prost(message, required, tag = "4")]
    pub last_block_id: BlockId,
    #[prost(message, required, tag = "5")]
    pub last_block_time: Timestamp,
    #[prost(message, required, tag = "6")]
    pub next_validators: ValidatorSet,
    #[prost(message, required, tag = "7")]
    pub validators: ValidatorSet,
    #[prost(message, required, tag = "8")]
    pub last_validators: ValidatorSet,
    #[prost(uint64, tag = "9")]
    pub last_height_validators_changed: u64,
    #[prost(message, required, tag = "10")]
    pub consensus_params: Params,
    #[prost(uint64, tag = "11")]
    pub last_height_params_changed: u64,
    #[prost(bytes, tag = "12")]
    pub last_results_hash: Vec<u8>,
    #[prost(bytes, tag = "13")]
    pub app_hash: Vec<u8>,
    #[prost(uint64, tag = "14")]
    pub initial_height: u64,
}

/// The fields of a transaction's result that the next header covers.
#[derive(Clone, PartialEq, Message)]
pub struct TxResult {
    #[prost(uint32, tag = "1")]
    pub code: u32,
    #[prost(bytes, tag = "2")]
    pub data: Vec<u8>,
    #[prost(int64, tag = "5")]
    pub gas_wanted: i64,
    #[prost(int64, tag = "6")]
    pub gas_used: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlockResponse {
    #[prost(message, repeated, tag = "2")]
    pub tx_results: Vec<TxResult>,
    #[prost(message, repeated, tag = "3")]
    pub validator_updates: Vec<ValidatorPower>,
    #[prost(message, optional, tag = "4")]
    pub consensus_param_updates: Option<Params>,
    #[prost(bytes, tag = "5")]
    pub app_hash: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LastResponse {
    #[prost(uint64, tag = "2")]
    pub height: u64,
    #[prost(message, optional, tag = "3")]
    pub response: Option<BlockResponse>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CommitId {
    #[prost(int64, tag = "1")]
    pub version: i64,
    #[prost(bytes, tag = "2")]
    pub hash: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StoreInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub commit_id: CommitId,
}

#[derive(Clone, PartialEq, Message)]
pub struct CommitInfo {
    #[prost(uint64, tag = "1")]
    pub version: u64,
    #[prost(message, repeated, tag = "2")]
    pub stores: Vec<StoreInfo>,
    #[prost(message, required, tag = "3")]
    pub timestamp: Timestamp,
}
