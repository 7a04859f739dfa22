//! Turns the JSON of CometBFT's RPC into the messages that it stores. None means malformed.

use std::str::FromStr;
use std::time::UNIX_EPOCH;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost::Message;
use reknit_iavl::{Path, Step, take_bytes, take_number};
use serde_json::Value;

use super::messages::{CommitmentProof, InnerOp};
use crate::commit::YEAR_ONE_SECONDS;
use crate::proto::{
    Block, BlockId, BlockParams, Commit, CommitSig, Data, EvidenceParams, Header, Number, Params,
    PartSetHeader, ProtocolVersion, PublicKey, Timestamp, Validator, ValidatorParams,
};

const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// A proof of empty steps takes 24 times its size once it is decoded.
const MAX_PROOF_BYTES: usize = 2 << 20;

/// Wide numbers come as strings, and some zeros not at all.
pub fn number<T: FromStr>(json: &Value) -> Option<T> {
    match json {
        Value::String(text) => text.parse().ok(),
        Value::Null => "0".parse().ok(),
        other => other.to_string().parse().ok(),
    }
}

fn from_hex(json: &Value) -> Option<Vec<u8>> {
    hex::decode(json.as_str()?).ok()
}

fn from_base64(json: &Value) -> Option<Vec<u8>> {
    STANDARD.decode(json.as_str().unwrap_or_default()).ok()
}

pub fn list<T>(json: &Value, read: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    json.as_array().into_iter().flatten().map(read).collect()
}

fn time(json: &Value) -> Option<Timestamp> {
    if json == "0001-01-01T00:00:00Z" {
        return Some(Timestamp { seconds: YEAR_ONE_SECONDS, nanos: 0 });
    }
    let since = humantime::parse_rfc3339(json.as_str()?).ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(Timestamp { seconds: since.as_secs() as i64, nanos: since.subsec_nanos() as i32 })
}

fn block_id(json: &Value) -> Option<BlockId> {
    let parts = PartSetHeader {
        total: number(&json["parts"]["total"])?,
        hash: from_hex(&json["parts"]["hash"])?,
    };
    Some(BlockId { hash: from_hex(&json["hash"])?, parts })
}

pub fn commit(json: &Value) -> Option<Commit> {
    let vote = |json: &Value| {
        Some(CommitSig {
            block_id_flag: number(&json["block_id_flag"])?,
            validator_address: from_hex(&json["validator_address"])?,
            timestamp: time(&json["timestamp"])?,
            signature: from_base64(&json["signature"])?,
            ..CommitSig::default()
        })
    };
    Some(Commit {
        height: number(&json["height"])?,
        round: number(&json["round"])?,
        block_id: block_id(&json["block_id"])?,
        signatures: list(&json["signatures"], vote)?,
    })
}

/// Evidence is left out, so a block that has any fails its hash.
pub fn block(json: &Value) -> Option<Block> {
    let fields = &json["header"];
    let hash = |name: &str| from_hex(&fields[name]);
    let header = Header {
        version: ProtocolVersion {
            block: number(&fields["version"]["block"])?,
            app: number(&fields["version"]["app"])?,
        },
        chain_id: fields["chain_id"].as_str()?.into(),
        height: number(&fields["height"])?,
        time: time(&fields["time"])?,
        last_block_id: block_id(&fields["last_block_id"])?,
        last_commit_hash: hash("last_commit_hash")?,
        data_hash: hash("data_hash")?,
        validators_hash: hash("validators_hash")?,
        next_validators_hash: hash("next_validators_hash")?,
        consensus_hash: hash("consensus_hash")?,
        app_hash: hash("app_hash")?,
        last_results_hash: hash("last_results_hash")?,
        evidence_hash: hash("evidence_hash")?,
        proposer_address: hash("proposer_address")?,
    };
    let data = Data { txs: list(&json["data"]["txs"], from_base64)? };
    Some(Block {
        header,
        data,
        last_commit: Some(commit(&json["last_commit"])?),
        ..Block::default()
    })
}

pub fn validator(json: &Value) -> Option<Validator> {
    let key = PublicKey { ed25519: from_base64(&json["pub_key"]["value"])? };
    let validator = Validator::new(key.encode_to_vec(), number(&json["voting_power"])?)?;
    Some(Validator { proposer_priority: number(&json["proposer_priority"])?, ..validator })
}

pub fn params(json: &Value) -> Option<Params> {
    let (block, evidence) = (&json["block"], &json["evidence"]);
    let age: i64 = number(&evidence["max_age_duration"])?;
    let key_types = list(&json["validator"]["pub_key_types"], |kind| Some(kind.as_str()?.into()))?;
    Some(Params {
        block: Some(BlockParams {
            max_bytes: number(&block["max_bytes"])?,
            max_gas: number(&block["max_gas"])?,
        }),
        evidence: Some(EvidenceParams {
            max_age_num_blocks: number(&evidence["max_age_num_blocks"])?,
            max_age_duration: Timestamp {
                seconds: age / NANOS_PER_SECOND,
                nanos: (age % NANOS_PER_SECOND) as i32,
            },
            max_bytes: number(&evidence["max_bytes"])?,
        }),
        validator: Some(ValidatorParams { pub_key_types: key_types }),
        version: Some(Number { value: number(&json["version"]["app"])? }),
        abci: Some(Number { value: number(&json["abci"]["vote_extensions_enable_height"])? }),
        ..Params::default()
    })
}

/// The path to the queried key or, if the store lacks that, to the next one.
pub fn path(response: &Value) -> Option<Path> {
    let proof = from_base64(&response["proofOps"]["ops"][0]["data"])?;
    if proof.len() > MAX_PROOF_BYTES {
        return None;
    }
    let proof = CommitmentProof::decode(&*proof).ok()?;
    let leaf = proof.exist.or_else(|| proof.nonexist?.right)?;
    let [_, _, version] = node_header(&mut &*leaf.leaf.prefix)?;
    let steps = leaf.path.iter().map(step).collect::<Option<_>>()?;
    Some(Path { key: leaf.key, value: leaf.value, version, steps })
}

/// Height, size and version.
fn node_header(bytes: &mut &[u8]) -> Option<[u64; 3]> {
    Some([take_number(bytes)?, take_number(bytes)?, take_number(bytes)?])
}

/// A proof has the bytes that a node hashes before and after the child on the way.
fn step(operation: &InnerOp) -> Option<Step> {
    let mut before = &*operation.prefix;
    let [height, size, version] = node_header(&mut before)?;
    let goes_left = !operation.suffix.is_empty();
    let sibling = take_bytes(&mut if goes_left { &operation.suffix } else { before })?;
    Some(Step {
        height: height.try_into().ok()?,
        size,
        version,
        sibling: sibling.try_into().ok()?,
        goes_left,
    })
}
