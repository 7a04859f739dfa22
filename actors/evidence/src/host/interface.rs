//! The trait that a host implements.

use std::future::ready;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use futures::future::BoxFuture;

use super::active_set::ActiveSet;
use crate::error::Error;
use crate::format::subject::Subject;
use crate::pool::bucket::Holding;

/// Why the host could not answer just now. It is always taken as temporary.
pub type HostError = Box<dyn std::error::Error + Send + Sync>;

/// The host's answer. It is polled on the actors' thread, so it must not block, and it is dropped
/// after `host_timeout`.
pub type Answer<'a, T> = BoxFuture<'a, Result<T, HostError>>;

/// The validator's own knowledge. Live gossip and submitting to the chain stay with it.
pub trait Host: Send + Sync + 'static {
    /// Whether this node is an active validator. Becoming one arms a collection.
    fn is_active(&self) -> Answer<'_, bool>;

    /// The active validators. It is read at each tick, just before [`Self::is_active`].
    fn active_set(&self) -> Answer<'_, ActiveSet>;

    /// Whether evidence of `subject` may be kept. It is asked before any signature is verified,
    /// maybe more than once, and again before a Monero transaction is served.
    fn admit<'a>(&'a self, _subject: &'a Subject) -> Answer<'a, bool> {
        ready(Ok(true)).boxed()
    }

    /// Takes a bucket that has gained attestations. Until this succeeds it is called again, after
    /// a restart too, so the same attestation may come twice.
    fn deliver(&self, holding: Holding) -> Answer<'_, ()>;

    /// If false, [`Self::deliver`] is never called, and evidence waits for a host that takes it.
    fn takes_delivery(&self) -> bool {
        true
    }

    /// The wall time by which evidence expires.
    fn now(&self) -> SystemTime {
        SystemTime::now()
    }
}

/// Awaits one call to the host, for no longer than `limit`.
pub(crate) async fn ask<T>(limit: Duration, answer: Answer<'_, T>) -> Result<T, Error> {
    match tokio::time::timeout(limit, answer).await {
        Ok(answer) => answer.map_err(|error| Error::Host(error.to_string())),
        Err(_) => Err(Error::Host("no answer within evidence.host_timeout".into())),
    }
}
