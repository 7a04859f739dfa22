//! Evidence as bytes: protobuf, signing payloads, bucket keys and signatures. No I/O.

pub(crate) mod attestation;
pub(crate) mod batch;
pub(crate) mod details;
mod fields;
pub(crate) mod item;
pub(crate) mod kind;
pub(crate) mod malformed;
pub(crate) mod network;
pub(crate) mod proto;
pub(crate) mod signer;
mod signing;
pub(crate) mod subject;
mod text;
