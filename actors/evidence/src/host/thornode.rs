//! A host that reads THORNode's REST API.

use std::future::ready;
use std::net::IpAddr;
use std::time::Duration;

use futures::FutureExt;
use reknit_net::{Multiaddr, PeerAddr};
use reknit_supervise::text::innermost_cause;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::Instant;
use url::Url;

use super::active_set::ActiveSet;
use super::interface::{Answer, Host, HostError};
use crate::error::Error;
use crate::format::network::ThorNetwork;
use crate::format::signer::Signer;
use crate::pool::bucket::Holding;

/// Caps what a broken server can make the node buffer.
const MAX_REPLY: usize = 32 << 20;
/// The node list is costly to THORNode and changes only with a block, so it is reused this long.
const LIST_LIFETIME: Duration = Duration::from_secs(5);
const ACTIVE: &str = "Active";
const NOT_ACTIVE: [&str; 5] = ["Unknown", "Whitelisted", "Standby", "Ready", "Disabled"];

/// Takes status and the active set from a THORNode. It admits everything, and leaves evidence in
/// the pool, undelivered; a host that wants more wraps it.
pub struct Thornode {
    client: reqwest::Client,
    base: Url,
    address: String,
    peer_port: u16,
    peers: Vec<PeerAddr>,
    list: watch::Sender<Option<(Instant, ActiveSet)>>,
}

#[derive(Deserialize)]
struct Node {
    status: String,
    pub_key_set: Option<PubKeySet>,
    ip_address: Option<String>,
}

#[derive(Deserialize)]
struct PubKeySet {
    secp256k1: Option<String>,
}

impl Thornode {
    /// The port on which Bifrost listens.
    pub const PEER_PORT: u16 = 5040;

    /// Asks the API at `url`, such as `http://127.0.0.1:1317`, about the node with this key.
    pub fn new(url: Url, node: Signer, network: ThorNetwork) -> Result<Self, Error> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Error::Host("THORNode's URL must begin with http:// or https://".into()));
        }
        let client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .build()
            .map_err(|error| Error::Host(innermost_cause(&error)))?;
        Ok(Self {
            client,
            base: url,
            address: node.address(network),
            peer_port: Self::PEER_PORT,
            peers: Vec::new(),
            list: watch::Sender::new(None),
        })
    }

    /// Dials validators on this port. THORNode lists only their IP addresses.
    pub fn with_peer_port(self, peer_port: u16) -> Self {
        Self { peer_port, ..self }
    }

    /// Dials these peers, while they are active, here and not at their listed addresses.
    pub fn with_addresses(self, peers: Vec<PeerAddr>) -> Self {
        Self { peers, ..self }
    }

    /// Errors name the path and never the URL, which may hold a token.
    async fn get<T: DeserializeOwned + Send + 'static>(&self, path: &str) -> Result<T, HostError> {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        let fetch = async {
            let failed = |error: reqwest::Error| innermost_cause(&error.without_url());
            let mut reply = self.client.get(url).send().await.map_err(failed)?;
            if !reply.status().is_success() {
                return Err(format!("HTTP {}", reply.status()));
            }
            let mut body = Vec::new();
            while let Some(piece) = reply.chunk().await.map_err(failed)? {
                if body.len() + piece.len() > MAX_REPLY {
                    return Err("the reply is over 32 MiB".into());
                }
                body.extend_from_slice(&piece);
            }
            let parsed = tokio::task::spawn_blocking(move || serde_json::from_slice(&body)).await;
            parsed.map_err(|error| error.to_string())?.map_err(|error| {
                let line = error.line();
                let column = error.column();
                format!("the reply is not the expected JSON, at line {line}, column {column}")
            })
        };
        fetch.await.map_err(|cause| format!("THORNode's {path}: {cause}").into())
    }

    /// As in Bifrost, a peer's id comes from its key and not from its `peer_id` field.
    fn validator(&self, node: Node) -> Option<(Signer, Option<PeerAddr>)> {
        let signer: Signer = node.pub_key_set?.secp256k1?.parse().ok()?;
        let id = signer.peer_id();
        let listed = || {
            let ip: IpAddr = node.ip_address?.trim().parse().ok()?;
            let address = format!("{}/tcp/{}", Multiaddr::from(ip), self.peer_port).parse().ok()?;
            (!ip.is_unspecified()).then(|| PeerAddr::new(id, address))
        };
        Some((signer, self.peers.iter().find(|peer| peer.id() == id).cloned().or_else(listed)))
    }
}

impl Host for Thornode {
    fn is_active(&self) -> Answer<'_, bool> {
        Box::pin(async {
            let node: Node = self.get(&format!("/thorchain/node/{}", self.address)).await?;
            match node.status.as_str() {
                ACTIVE => Ok(true),
                status if NOT_ACTIVE.contains(&status) => Ok(false),
                // Rubbish must not cancel a collection.
                status => {
                    let status: String = status.chars().take(32).collect();
                    Err(format!("THORNode gives this node the unknown status {status:?}").into())
                }
            }
        })
    }

    fn active_set(&self) -> Answer<'_, ActiveSet> {
        Box::pin(async {
            let recent = self.list.borrow().clone().filter(|(at, _)| at.elapsed() < LIST_LIFETIME);
            if let Some((_, set)) = recent {
                return Ok(set);
            }
            let nodes: Vec<Node> = self.get("/thorchain/nodes").await?;
            let active = nodes.into_iter().filter(|node| node.status == ACTIVE);
            let (signers, peers): (Vec<_>, Vec<_>) =
                active.filter_map(|node| self.validator(node)).unzip();
            let set =
                ActiveSet::default().with_peers(peers.into_iter().flatten()).with_signers(signers);
            self.list.send_replace(Some((Instant::now(), set.clone())));
            Ok(set)
        })
    }

    fn deliver(&self, _: Holding) -> Answer<'_, ()> {
        ready(Err("THORNode's REST API takes no delivery".into())).boxed()
    }

    fn takes_delivery(&self) -> bool {
        false
    }
}
