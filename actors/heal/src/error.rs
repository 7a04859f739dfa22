//! Why a heal could not run.

use std::sync::Arc;

use reknit_kv::{CancellationToken, StoreError};
use reknit_trie::{B256, Item, Malformed};

/// A failure on this node. Progress up to the last commit is kept, and nothing is marked complete.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A read or a write failed.
    #[error("the node store failed: {0}")]
    Store(Arc<StoreError>),
    /// Another healer, or an import, is writing to the same store.
    #[error("the node store is in use by another healer or import")]
    StoreInUse,
    /// A value has the right hash but is no node of a state trie.
    #[error("{item} is not part of a state trie ({reason}): check that the root is a state root")]
    #[non_exhaustive]
    Malformed {
        /// The value's hash and place.
        item: Box<Item>,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// Stored progress proved wrong. The healer walks afresh, and fails only if that recurs.
    #[error("the stored progress cannot be trusted: {0}")]
    Untrusted(String),
    /// A temporary file for sorting failed.
    #[error("cannot use a temporary file in {0}")]
    Scratch(String),
    /// A setting is out of range.
    #[error("heal setting {0}")]
    Config(String),
    /// A heal that the healer began by itself found that the host has written another root.
    #[error("the store no longer holds {0}: ask for a heal of its present root")]
    RootReplaced(B256),
    /// Part of the healer died repeatedly, or the healer was shut down.
    #[error("the healer stopped: {0}")]
    Stopped(String),
}

impl Error {
    pub(crate) fn store(cause: impl Into<StoreError>) -> Self {
        Self::Store(Arc::new(cause.into()))
    }

    #[inline]
    pub(crate) fn malformed(item: &Item) -> impl Fn(Malformed) -> Self {
        |Malformed(reason)| Self::Malformed { item: Box::new(*item), reason }
    }

    pub(crate) fn stop_if(cancel: &CancellationToken) -> Result<(), Self> {
        if cancel.is_cancelled() { Err(Self::stopped("it was interrupted")) } else { Ok(()) }
    }

    pub(crate) fn stopped(cause: impl ToString) -> Self {
        Self::Stopped(cause.to_string())
    }
}
