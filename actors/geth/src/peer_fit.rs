//! Tells a peer that cannot help at all from one that lacks a few nodes.

use std::sync::Arc;

use alloy_primitives::{B256, keccak256};
use futures::future::join_all;
use reknit_heal::{Item, NodeSource, Request};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use url::Url;

use crate::rpc::Rpc;
use crate::salvage::PEER_TIME;

/// How much use a peer is to a repair, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PeerFit {
    /// It cannot be reached, or does not answer.
    Silent,
    /// It answers, and has neither the state on disk nor the followed one.
    OtherState,
    /// It has one of them.
    Serving,
}

/// The fit of the best of `peers`, by whether it has the top node of any of `roots`.
pub(crate) async fn best(peers: &[Arc<dyn NodeSource>], roots: &[B256]) -> Option<PeerFit> {
    let probes = peers.iter().flat_map(|peer| roots.iter().map(|root| probe(&**peer, *root)));
    join_all(probes).await.into_iter().max()
}

async fn probe(peer: &dyn NodeSource, root: B256) -> PeerFit {
    match timeout(PEER_TIME, peer.fetch(Request::new(root, vec![Item::root(root)]))).await {
        Ok(Ok(nodes)) if nodes.iter().any(|node| keccak256(node) == root) => PeerFit::Serving,
        Ok(Ok(_)) => PeerFit::OtherState,
        _ => PeerFit::Silent,
    }
}

/// Whether two JSON-RPC endpoints name different genesis blocks. One that names none does not.
pub async fn are_on_different_chains(first: &Url, second: &Url) -> bool {
    match futures::join!(genesis(first), genesis(second)) {
        (Some(first), Some(second)) => first != second,
        _ => false,
    }
}

async fn genesis(url: &Url) -> Option<B256> {
    #[derive(Deserialize)]
    struct Block {
        hash: B256,
    }
    let block: Block =
        Rpc::new(url).ok()?.call("eth_getBlockByNumber", ("0x0", false)).await.ok()??;
    Some(block.hash)
}
