//! A discv5 client, on the `discv5` crate.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use discv5::{ConfigBuilder, Discv5, Enr, ListenConfig};
use enr::CombinedKey;
use libp2p_identity::{PublicKey, secp256k1};
use rand::seq::SliceRandom;
use tokio::time::timeout;

use super::node::Node;

/// Beyond the crate's own limits, for a handshake and a request.
const REQUEST_TIME: Duration = Duration::from_secs(5);

/// It stops when dropped.
pub struct Client(Discv5);

impl Client {
    pub async fn bind(ip: IpAddr) -> io::Result<Self> {
        // Our record names no address, so nobody takes us into a table.
        let key = CombinedKey::generate_secp256k1();
        let record = Enr::empty(&key).map_err(io::Error::other)?;
        let mut config = ConfigBuilder::new(ListenConfig::from_ip(ip, 0));
        // The crate must not go to an address on hearsay: we choose the nodes to visit.
        config.table_filter(|_| false).disable_enr_update();
        let mut service = Discv5::new(record, key, config.build()).map_err(io::Error::other)?;
        service.start().await.map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(service))
    }

    /// Learns the node's record if need be, and gives some of its neighbours. None if it does not
    /// answer.
    pub async fn visit(&self, node: &mut Node) -> Option<Vec<Node>> {
        if node.record.is_none() {
            let request = self.0.request_enr(multiaddr(node)?);
            node.learn(timeout(REQUEST_TIME, request).await.ok()?.ok()?);
        }
        let Some(record) = node.record.clone() else { return Some(Vec::new()) };
        // The crate gives only an answer's first packet, so the order decides what is heard.
        let mut distances: Vec<u64> = (247..=256).collect();
        distances.shuffle(&mut rand::rng());
        let request = self.0.find_node_designated_peer(*record, distances);
        let records = timeout(REQUEST_TIME, request).await.ok()?.ok()?;
        Some(records.into_iter().filter_map(Node::from_record).collect())
    }
}

fn multiaddr(node: &Node) -> Option<String> {
    let key = secp256k1::PublicKey::try_from_bytes(&node.key.serialize()).ok()?;
    let id = PublicKey::from(key).to_peer_id();
    let family = if node.ip.is_ipv4() { "ip4" } else { "ip6" };
    Some(format!("/{family}/{}/udp/{}/p2p/{id}", node.ip, node.udp))
}
