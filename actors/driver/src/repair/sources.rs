//! What a repair may draw on, and what it may give up.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::B256;
use futures::future::BoxFuture;
use reknit_devp2p::PeerTable;
use reknit_heal::NodeSource;
use url::Url;

use super::discard::Discard;
use crate::error::Error;

/// Gives a root that peers serve now. Under it they have all that is unchanged since the client
/// stopped.
pub type NewerRoot = Box<dyn Fn() -> BoxFuture<'static, Option<B256>> + Send + Sync>;

/// Where to look for what the database itself cannot give.
#[non_exhaustive]
pub struct Sources {
    /// Stopped nodes or their backups, of any engine, scheme and age, geth's folders `ancient`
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
    /// The RPC endpoints of other Cosmos nodes, which are asked last.
    pub rpc: Vec<Url>,
    /// Sets a Cosmos node's app back to this height, from which it replays its own blocks.
    pub to_height: Option<u64>,
    /// How long to keep trying a peer that does not answer. The default is 60 s.
    pub patience: Duration,
    /// Whether to take pruned bodies and receipts for lost ones.
    pub restores_pruned: bool,
    /// The kinds of readable data that it may give up, where nothing else mends the database.
    pub discard: BTreeSet<Discard>,
}

impl Sources {
    /// The same sources, for one attempt at a repair.
    pub(crate) fn share(&mut self) -> Self {
        let newer_root = self.newer_root.take().map(Arc::new);
        let boxed = || newer_root.clone().map(|ask| -> NewerRoot { Box::new(move || ask()) });
        self.newer_root = boxed();
        Self {
            folders: self.folders.clone(),
            peers: self.peers.clone(),
            peer_table: self.peer_table.clone(),
            newer_root: boxed(),
            rpc: self.rpc.clone(),
            discard: self.discard.clone(),
            ..*self
        }
    }

    /// Fails if it has a setting that only geth's files need.
    #[doc(hidden)]
    pub fn refuse_geths_flags(&self, client: &'static str) -> Result<(), Error> {
        if self.restores_pruned {
            return Err(Error::OtherClientsFlag { flag: "--restore-pruned", client });
        }
        Ok(())
    }
}

impl Default for Sources {
    fn default() -> Self {
        Self {
            folders: Vec::new(),
            peers: Vec::new(),
            peer_table: None,
            newer_root: None,
            newer_root_genesis: None,
            rpc: Vec::new(),
            to_height: None,
            patience: Duration::from_secs(60),
            restores_pruned: false,
            discard: BTreeSet::new(),
        }
    }
}
