//! The protobuf messages that a CometBFT validator signs, each after its length.
//!
//! A `required` field is one that Go always writes, so that these encode to the same bytes.
//!
//! This crate serves reknit's other crates, and is no stable interface.

#![expect(missing_docs, reason = "the fields have the names of CometBFT's canonical.proto")]

use prost::Message;

#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct Timestamp {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct PartSetHeader {
    #[prost(uint32, tag = "1")]
    pub total: u32,
    #[prost(bytes, tag = "2")]
    pub hash: Vec<u8>,
}

/// Its canonical form has the same fields.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct BlockId {
    #[prost(bytes, tag = "1")]
    pub hash: Vec<u8>,
    #[prost(message, required, tag = "2")]
    pub parts: PartSetHeader,
}

#[derive(Clone, PartialEq, Message)]
pub struct CanonicalProposal {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(sfixed64, tag = "2")]
    pub height: i64,
    #[prost(sfixed64, tag = "3")]
    pub round: i64,
    #[prost(int64, tag = "4")]
    pub pol_round: i64,
    #[prost(message, optional, tag = "5")]
    pub block_id: Option<BlockId>,
    #[prost(message, required, tag = "6")]
    pub timestamp: Timestamp,
    #[prost(string, tag = "7")]
    pub chain_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct CanonicalVote {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(sfixed64, tag = "2")]
    pub height: i64,
    #[prost(sfixed64, tag = "3")]
    pub round: i64,
    #[prost(message, optional, tag = "4")]
    pub block_id: Option<BlockId>,
    #[prost(message, required, tag = "5")]
    pub timestamp: Timestamp,
    #[prost(string, tag = "6")]
    pub chain_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct CanonicalVoteExtension {
    #[prost(bytes, tag = "1")]
    pub extension: Vec<u8>,
    #[prost(sfixed64, tag = "2")]
    pub height: i64,
    #[prost(sfixed64, tag = "3")]
    pub round: i64,
    #[prost(string, tag = "4")]
    pub chain_id: String,
}
