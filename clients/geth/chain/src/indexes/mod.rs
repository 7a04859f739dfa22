//! Proves geth's indexes from the blocks and the history that they are derived from.
//!
//! geth trusts an index, so a lost entry is a transaction or a log that it denies having. Looking
//! up each entry would take a random read. Instead the pass over the blocks sums up what the index
//! should hold, the pass over the keys sums up what it does hold, and the sums must agree.

pub mod claims;
mod downloads;
mod history;
pub mod kind;
mod logs;
pub mod sums;
mod transactions;
