//! CometBFT's protobuf messages, as far as a remote signer needs them. The field numbers are the same
//! in v0.38 to v0.40 and in v1, and each version skips the fields of the other.

use prost::{Message, Oneof};
pub(crate) use reknit_cometbft::{
    BlockId, CanonicalProposal, CanonicalVote, CanonicalVoteExtension, Timestamp,
};

pub(crate) const PREVOTE: i32 = 1;
pub(crate) const PRECOMMIT: i32 = 2;
pub(crate) const PROPOSAL: i32 = 32;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Envelope {
    #[prost(oneof = "Body", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10")]
    pub body: Option<Body>,
}

/// Each body stays encoded, so that a malformed request still gets the reply of its kind.
#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum Body {
    #[prost(bytes, tag = "1")]
    PubKeyRequest(Vec<u8>),
    #[prost(bytes, tag = "2")]
    PubKeyResponse(Vec<u8>),
    #[prost(bytes, tag = "3")]
    SignVoteRequest(Vec<u8>),
    #[prost(bytes, tag = "4")]
    SignedVoteResponse(Vec<u8>),
    #[prost(bytes, tag = "5")]
    SignProposalRequest(Vec<u8>),
    #[prost(bytes, tag = "6")]
    SignedProposalResponse(Vec<u8>),
    #[prost(bytes, tag = "7")]
    PingRequest(Vec<u8>),
    #[prost(bytes, tag = "8")]
    PingResponse(Vec<u8>),
    #[prost(bytes, tag = "9")]
    SignBytesRequest(Vec<u8>),
    #[prost(bytes, tag = "10")]
    SignBytesResponse(Vec<u8>),
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct PubKeyRequest {
    #[prost(string, tag = "1")]
    pub chain_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct PubKeyResponse {
    /// Before v1.
    #[prost(message, optional, tag = "1")]
    pub pub_key: Option<PubKey>,
    #[prost(bytes, tag = "3")]
    pub pub_key_bytes: Vec<u8>,
    #[prost(string, tag = "4")]
    pub pub_key_type: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct PubKey {
    #[prost(bytes, tag = "1")]
    pub ed25519: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SignVoteRequest {
    #[prost(message, optional, tag = "1")]
    pub vote: Option<Vote>,
    #[prost(string, tag = "2")]
    pub chain_id: String,
    /// Since v1.
    #[prost(bool, tag = "3")]
    pub skip_extension_signing: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SignedVoteResponse {
    #[prost(message, optional, tag = "1")]
    pub vote: Option<Vote>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SignProposalRequest {
    #[prost(message, optional, tag = "1")]
    pub proposal: Option<Proposal>,
    #[prost(string, tag = "2")]
    pub chain_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SignedProposalResponse {
    #[prost(message, optional, tag = "1")]
    pub proposal: Option<Proposal>,
}

/// A response of any kind that has only its error, which all keep in the same field.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct ErrorResponse {
    #[prost(message, optional, tag = "2")]
    pub error: Option<RemoteSignerError>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RemoteSignerError {
    #[prost(string, tag = "2")]
    pub description: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Vote {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(int64, tag = "2")]
    pub height: i64,
    #[prost(int32, tag = "3")]
    pub round: i32,
    #[prost(message, optional, tag = "4")]
    pub block_id: Option<BlockId>,
    #[prost(message, optional, tag = "5")]
    pub timestamp: Option<Timestamp>,
    #[prost(bytes, tag = "6")]
    pub validator_address: Vec<u8>,
    #[prost(int32, tag = "7")]
    pub validator_index: i32,
    #[prost(bytes, tag = "8")]
    pub signature: Vec<u8>,
    #[prost(bytes, tag = "9")]
    pub extension: Vec<u8>,
    #[prost(bytes, tag = "10")]
    pub extension_signature: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Proposal {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(int64, tag = "2")]
    pub height: i64,
    #[prost(int32, tag = "3")]
    pub round: i32,
    #[prost(int32, tag = "4")]
    pub pol_round: i32,
    #[prost(message, optional, tag = "5")]
    pub block_id: Option<BlockId>,
    #[prost(message, optional, tag = "6")]
    pub timestamp: Option<Timestamp>,
    #[prost(bytes, tag = "7")]
    pub signature: Vec<u8>,
}
