//! What can go wrong with a geth, in words for its operator.

use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::B256;

/// Why following or repairing failed. A repair keeps its progress.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The URL has another scheme than `http` or `https`.
    #[error("a JSON-RPC URL must start with http:// or https://, not {0:?}")]
    NotHttp(String),
    /// The endpoint is down, refuses us, or is no Ethereum client.
    #[error("cannot use the JSON-RPC endpoint {origin}: {cause}")]
    #[non_exhaustive]
    Endpoint {
        /// Its scheme, host and port.
        origin: String,
        /// What it did.
        cause: String,
        /// Set if it may work later, though no sooner than this.
        retry_after: Option<Duration>,
    },
    /// The endpoint does not offer this method.
    #[error("the JSON-RPC endpoint has no {0}: start geth with --http --http.api eth,debug")]
    NoMethod(&'static str),
    /// geth answered a read with an error other than "not found".
    #[error("geth could not read its database: {0:?}")]
    Read(String),
    /// geth's storage engine found its own files damaged.
    #[error(
        "geth's database files are damaged below the trie ({0:?}): stop geth, and run \
         `reknit repair` on its data directory"
    )]
    Engine(String),
    /// geth is downloading the chain, or has not finished its first sync.
    #[error(
        "geth is still syncing, so its state is expected to have holes. If it had finished, stop \
         its consensus client, restart it with --maxpeers 0 --nodiscover, and run this again"
    )]
    Syncing,
    /// geth wrote another state while it was being read.
    #[error(
        "geth moved on from the state {0} while it was being read. Stop its consensus client, \
         restart it with --maxpeers 0 --nodiscover, and run this again"
    )]
    Moved(B256),
    /// In the hash scheme, the head's state is only in geth's memory.
    #[error(
        "geth's latest state {0} is not on disk. Stop its consensus client, restart it with \
         --maxpeers 0 --nodiscover so that it writes the state out, and run this again"
    )]
    NotOnDisk(B256),
    /// In the path scheme, the node that names the state on disk is missing or altered.
    #[error(
        "geth has lost the root node of its state, and with it its journal: stop geth, and run \
         `reknit repair` on its data directory"
    )]
    RootLost,
    /// The text is none of geth's messages about its state.
    #[error(
        "this is not an error that reknit knows. Paste the whole line that holds \"missing trie \
         node\", \"Unexpected trie node\" or \"code is not found\", or leave it out to check all"
    )]
    UnknownLine,
    /// reknit's own data directory, or the patch file, failed.
    #[error(transparent)]
    Store(Arc<reknit_store::Error>),
    /// The healer failed.
    #[error(transparent)]
    Heal(reknit_heal::Error),
    /// A job on the data directory or the patch file died.
    #[error("a repair job {0}")]
    Died(reknit_supervise::Died),
    /// The scope was cancelled.
    #[error("it was stopped")]
    Stopped,
}

impl Error {
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Endpoint { retry_after, .. } => *retry_after,
            _ => None,
        }
    }
}

impl From<reknit_store::Error> for Error {
    fn from(error: reknit_store::Error) -> Self {
        Self::Store(Arc::new(error))
    }
}

impl From<reknit_heal::Error> for Error {
    /// Our own errors come back from the healer as failures of its store.
    fn from(error: reknit_heal::Error) -> Self {
        if let reknit_heal::Error::Store(cause) = &error
            && let Some(ours) = cause.downcast_ref::<Self>()
        {
            return ours.clone();
        }
        Self::Heal(error)
    }
}
