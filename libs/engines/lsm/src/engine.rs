//! The storage engines.

use serde::{Deserialize, Serialize};

/// The storage engine that wrote a database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Engine {
    /// Pebble, by version 1 or 2 of the library.
    Pebble,
    /// LevelDB.
    LevelDb,
    /// RocksDB.
    RocksDb,
}

impl std::fmt::Display for Engine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Pebble => "Pebble",
            Self::LevelDb => "LevelDB",
            Self::RocksDb => "RocksDB",
        })
    }
}
