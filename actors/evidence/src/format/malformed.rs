//! Why bytes are refused as evidence.

use super::kind::Kind;

/// Bytes that are not the evidence that they claim to be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Malformed {
    /// It is cut off, or is not protobuf of this schema.
    #[error("not valid evidence protobuf: {0}")]
    Protobuf(String),
    /// An amount is not a number below 2^256.
    #[error("an amount is not a whole number below 2^256")]
    Amount,
    /// An item lacks the field that says what is attested.
    #[error("an item of kind {0} has no field 1, which voids its whole batch")]
    NoSubject(Kind),
    /// It decodes, but no signature can make it acceptable.
    #[error("unacceptable evidence: {0}")]
    Unacceptable(&'static str),
}

impl From<prost::DecodeError> for Malformed {
    fn from(error: prost::DecodeError) -> Self {
        Self::Protobuf(error.to_string())
    }
}
