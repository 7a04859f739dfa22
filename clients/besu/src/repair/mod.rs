//! The repair: blocks first, since they name the state; then the state; then its trie logs.

mod blocks;
pub mod copies;
mod difficulty;
mod draft;
mod head;
mod index;
mod outcome;
pub mod planner;
mod state;
mod trie_logs;
