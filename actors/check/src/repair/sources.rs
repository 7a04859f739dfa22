//! What a repair may draw on, and what it may give up.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use reknit_devp2p::PeerTable;
use reknit_heal::NodeSource;
use reknit_trie::B256;

use super::discard::Discard;
use super::peers::NewerRoot;

/// Where to look for what the database itself cannot give.
#[derive(Default)]
#[non_exhaustive]
pub struct Sources {
    /// Stopped geths or their backups, of any engine, scheme and age, their folders `ancient`
    /// alone, folders of era1 files, a genesis file, or reknit's data directories.
    pub folders: Vec<PathBuf>,
    /// Asked last, for nodes and code.
    pub peers: Vec<Arc<dyn NodeSource>>,
    /// Ethereum clients, asked last for blocks too. The repair keeps them to the database's chain.
    pub peer_table: Option<PeerTable>,
    /// For when `peers` no longer serve the database's own roots. The table finds its own.
    pub newer_root: Option<NewerRoot>,
    /// The first block of the chain that gives `newer_root`. Another chain than the database's is
    /// an error.
    pub newer_root_genesis: Option<B256>,
    /// How long to keep trying a peer that does not answer.
    pub patience: Duration,
    /// Whether to take pruned bodies and receipts for lost ones.
    pub restores_pruned: bool,
    /// The kinds of readable data that it may give up, where nothing else mends the database.
    pub discard: BTreeSet<Discard>,
}

/// Which kinds of source a repair had, so that its advice names one that it had not.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Tried {
    pub folders: bool,
    pub peers: bool,
    /// Only those have blocks.
    pub ethereum_peers: bool,
    /// Whether anything named a state that peers still serve.
    pub newer_root: bool,
}

impl Sources {
    pub(crate) fn tried(&self) -> Tried {
        let ethereum_peers = self.peer_table.is_some();
        Tried {
            folders: !self.folders.is_empty(),
            peers: ethereum_peers || !self.peers.is_empty(),
            ethereum_peers,
            newer_root: ethereum_peers || self.newer_root.is_some(),
        }
    }
}
