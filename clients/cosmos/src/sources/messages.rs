//! The protobuf messages of the consensus WAL and of ICS 23 proofs, as far as reknit reads them.

use prost::Message;

use crate::proto::{Part, Vote};

#[derive(Clone, PartialEq, Message)]
pub struct TimedMessage {
    #[prost(message, required, tag = "2")]
    pub message: WalMessage,
}

#[derive(Clone, PartialEq, Message)]
pub struct WalMessage {
    #[prost(message, required, tag = "2")]
    pub info: MessageInfo,
}

#[derive(Clone, PartialEq, Message)]
pub struct MessageInfo {
    #[prost(message, required, tag = "1")]
    pub message: ConsensusMessage,
}

#[derive(Clone, PartialEq, Message)]
pub struct ConsensusMessage {
    #[prost(message, optional, tag = "5")]
    pub block_part: Option<BlockPartMessage>,
    #[prost(message, optional, tag = "6")]
    pub vote: Option<VoteMessage>,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlockPartMessage {
    #[prost(uint64, tag = "1")]
    pub height: u64,
    #[prost(int32, tag = "2")]
    pub round: i32,
    #[prost(message, required, tag = "3")]
    pub part: Part,
}

#[derive(Clone, PartialEq, Message)]
pub struct VoteMessage {
    #[prost(message, required, tag = "1")]
    pub vote: Vote,
}

#[derive(Clone, PartialEq, Message)]
pub struct CommitmentProof {
    #[prost(message, optional, tag = "1")]
    pub exist: Option<ExistenceProof>,
    #[prost(message, optional, tag = "2")]
    pub nonexist: Option<NonExistenceProof>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NonExistenceProof {
    #[prost(message, optional, tag = "3")]
    pub right: Option<ExistenceProof>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ExistenceProof {
    #[prost(bytes, tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub value: Vec<u8>,
    #[prost(message, required, tag = "3")]
    pub leaf: LeafOp,
    #[prost(message, repeated, tag = "4")]
    pub path: Vec<InnerOp>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LeafOp {
    #[prost(bytes, tag = "5")]
    pub prefix: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct InnerOp {
    #[prost(bytes, tag = "2")]
    pub prefix: Vec<u8>,
    #[prost(bytes, tag = "3")]
    pub suffix: Vec<u8>,
}
