//! Works out which state a database holds, from the few records and journals in which geth notes that.

pub mod by_hash;
pub mod by_path;
pub mod flat_journal;
pub mod obstacles;
pub mod records;
pub mod state;
pub mod trie_journal;
