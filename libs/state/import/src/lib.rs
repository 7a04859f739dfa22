//! Whole states as streams of trie nodes: from a genesis file, from a geth dump, or from a seed.
//!
//! Everything here blocks, and knows no store. Only what `reknit-heal` re-exports is a stable
//! interface.

mod chain_rules;
mod file;
mod generate;
mod import;
mod skip;
mod sort;
mod values;

pub use generate::{Generated, generate};
pub use import::{ImportError, Imported, import};
