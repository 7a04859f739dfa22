//! What reknit asks of the node that hosts it.

mod fixed;
mod thornode;

use std::collections::{BTreeMap, BTreeSet};
use std::future::ready;
use std::time::{Duration, SystemTime};

pub use fixed::StaticHost;
use futures::FutureExt;
use futures::future::BoxFuture;
use reknit_net::{PeerAddr, PeerId};
pub use thornode::Thornode;

use crate::{Error, Holding, Signer, Subject};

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

/// The active validators: those that can be asked, and those whose signatures count.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ActiveSet {
    pub(crate) peers: BTreeMap<PeerId, Option<PeerAddr>>,
    pub(crate) signers: Option<BTreeSet<Signer>>,
    /// Whether `signers` is the chain's whole set, rather than a guess.
    pub(crate) knows_signers: bool,
}

impl ActiveSet {
    /// Adds active peers to ask, with their addresses.
    pub fn with_peers(mut self, peers: impl IntoIterator<Item = PeerAddr>) -> Self {
        self.peers.extend(peers.into_iter().map(|peer| (peer.id(), Some(peer))));
        self
    }

    /// Adds active peers to ask, which the transport can already reach.
    pub fn with_known_peers(mut self, peers: impl IntoIterator<Item = PeerId>) -> Self {
        for peer in peers {
            self.peers.entry(peer).or_default();
        }
        self
    }

    /// Names every active validator's key. Without this, the active signers are unknown.
    pub fn with_signers(self, signers: impl IntoIterator<Item = Signer>) -> Self {
        Self { knows_signers: true, ..self.with_assumed_signers(signers) }
    }

    /// Names the keys to count towards quorum and to evict last, where the chain may have others.
    /// Any key's attestation can then end a collection.
    pub fn with_assumed_signers(self, signers: impl IntoIterator<Item = Signer>) -> Self {
        Self { signers: Some(signers.into_iter().collect()), knows_signers: false, ..self }
    }

    /// Whether `peer` is active.
    pub fn contains(&self, peer: PeerId) -> bool {
        let signs = |signer| self.signers.as_ref().is_some_and(|all| all.contains(&signer));
        self.peers.contains_key(&peer) || Signer::of_peer(peer).is_some_and(signs)
    }

    /// Whether `signer` is known not to be active.
    pub(crate) fn excludes(&self, signer: &Signer) -> bool {
        self.signers.as_ref().is_some_and(|signers| !signers.contains(signer))
    }
}

/// Awaits one call to the host, for no longer than `limit`.
pub(crate) async fn ask<T>(limit: Duration, answer: Answer<'_, T>) -> Result<T, Error> {
    match tokio::time::timeout(limit, answer).await {
        Ok(answer) => answer.map_err(|error| Error::Host(error.to_string())),
        Err(_) => Err(Error::Host("no answer within evidence.host_timeout".into())),
    }
}
