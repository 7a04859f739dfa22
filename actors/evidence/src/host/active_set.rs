//! The active validators, as the host reports them.

use std::collections::{BTreeMap, BTreeSet};

use reknit_net::{PeerAddr, PeerId};

use crate::format::signer::Signer;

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
