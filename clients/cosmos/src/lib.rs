//! How reknit checks and mends the files of a node built on the Cosmos SDK, IAVL and CometBFT.
//!
//! The validator's keys are never opened, and `priv_validator_state.json` is only read. No repair
//! removes a block, and CometBFT resumes consensus after its newest block. So no repair lowers the
//! height at which the validator next signs.

mod app_store;
mod block;
mod block_store;
mod check;
mod client;
mod commit;
mod error;
mod explain;
mod files;
mod findings;
mod heights;
mod home;
mod inspect;
mod merkle;
mod old_versions;
mod proto;
mod quick;
mod repair;
mod sources;
mod state_store;
mod trees;
mod validators;
mod verdict;

pub use client::Cosmos;
