//! geth's indexes, and the markers that say how far each is built.

use reknit_kv::{Snapshot, StoreError};
use serde::{Deserialize, Serialize};

use crate::history_item::HistoryKind;

/// What geth derives from other data, and builds again once its marker is reset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Index {
    /// Transactions by their hashes.
    Transactions,
    /// The index of logs.
    Logs,
    /// The index of an archive node's state history.
    History,
    /// The index of an archive node's history of trie nodes.
    TrieNodeHistory,
    /// The flat state, where there is no trie to mend it from.
    FlatState,
    /// The headers that a sync has downloaded and not yet imported.
    Downloads,
}

impl Index {
    /// The key of its marker, and the value that resets it. An empty one deletes the marker.
    pub fn reset(self) -> (&'static [u8], &'static [u8]) {
        // Without its marker, geth would add to the old index of a history. One that it cannot
        // decode makes it clear that index first.
        const UNDECODABLE: &[u8] = &[0];
        match self {
            Self::Transactions => (b"TransactionIndexTail", &[]),
            Self::Logs => (b"fm-R", &[]),
            Self::History => (b"LastStateHistoryIndex", UNDECODABLE),
            Self::TrieNodeHistory => (b"LastTrienodeHistoryIndex", UNDECODABLE),
            Self::FlatState => (crate::keys::FLAT_ROOT, &[]),
            Self::Downloads => (b"SkeletonSyncStatus", &[]),
        }
    }

    /// The index of a history.
    pub fn of_history(kind: HistoryKind) -> Self {
        match kind {
            HistoryKind::State => Self::History,
            HistoryKind::TrieNode => Self::TrieNodeHistory,
        }
    }

    pub(super) fn marker(self, store: &dyn Snapshot) -> Result<Option<Vec<u8>>, StoreError> {
        store.get(self.reset().0)
    }
}
