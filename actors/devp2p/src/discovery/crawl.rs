//! Goes from node to node over discv4 and discv5, and offers each to the table.
//!
//! Any node of the chain will do, so there is no lookup of a target and no routing table.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use lru::LruCache;
use reknit_supervise::Scope;
use reknit_supervise::backoff::Backoff;
use secp256k1::PublicKey;
use tokio::time::sleep;

use super::bootnode::Start;
use super::node::{Node, Offer};
use super::outlet::{Finder, Outlet};
use super::{v4, v5};
use crate::key::NodeKey;
use crate::reach::may_relay;

/// A visit takes from a third of a second to two, so this is 15 to 100 nodes a second.
const VISITS_AT_ONCE: usize = 32;
const MAX_QUEUED: usize = 4096;
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(65_536).unwrap();
/// Between rounds. Only on a small network does a round ever end.
const PAUSE: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// Lower ports belong to other services.
const FIRST_PORT: u16 = 1025;

pub struct Crawler {
    scope: Scope,
    outlet: Outlet,
    /// By the address that they are bound to. None is opened beyond loopback until it is needed.
    clients: HashMap<IpAddr, Rc<Clients>>,
}

struct Clients {
    v4: Rc<v4::Client>,
    v5: v5::Client,
}

/// What is left of one round.
struct Frontier {
    /// Each with whether the operator or geth named it.
    queue: VecDeque<(Node, bool)>,
    seen: LruCache<(PublicKey, SocketAddr), ()>,
}

impl Frontier {
    fn push(&mut self, node: Node, is_seed: bool) {
        let has_room = self.queue.len() < MAX_QUEUED;
        if has_room && self.seen.put((node.key, node.udp_address()), ()).is_none() {
            self.queue.push_back((node, is_seed));
        }
    }
}

impl Crawler {
    pub fn new(scope: Scope, outlet: Outlet) -> Self {
        Self { scope, outlet, clients: HashMap::new() }
    }

    pub async fn run(mut self, starts: Vec<Start>) {
        for round in 1.. {
            self.outlet.wanted().await;
            if let Err(trouble) = self.round(&starts).await {
                self.outlet.report(Finder::Crawl, Some(trouble)).await;
            }
            sleep(PAUSE.after(round)).await;
        }
    }

    /// Visits all that can be reached from `starts`. It fails if nobody answers.
    async fn round(&mut self, starts: &[Start]) -> Result<(), String> {
        let mut frontier = Frontier { queue: VecDeque::new(), seen: LruCache::sparse(REMEMBERED) };
        let mut silence = None;
        for start in starts {
            match seed(start).await {
                Ok(node) => frontier.push(node, true),
                Err(why) => silence = Some(why),
            }
        }
        let mut visits = FuturesUnordered::new();
        let mut is_answered = false;
        loop {
            if visits.is_empty() {
                self.outlet.wanted().await;
            }
            while visits.len() < VISITS_AT_ONCE
                && (visits.is_empty() || self.outlet.is_wanted())
                && let Some((node, is_seed)) = frontier.queue.pop_front()
            {
                match self.clients_for(node.ip).await {
                    Ok(clients) => visits.push(visit(clients, node, is_seed)),
                    Err(error) => silence = Some(format!("cannot open a UDP socket: {error}")),
                }
            }
            let Some((node, is_seed, neighbours)) = visits.next().await else { break };
            if neighbours.is_some() && !is_answered {
                is_answered = true;
                self.outlet.report(Finder::Crawl, None).await;
            }
            silence.get_or_insert_with(|| format!("{} is silent", node.udp_address()));
            // A seed may still take connections if a firewall drops UDP.
            if neighbours.is_some() || is_seed {
                self.outlet.offer(node.clone()).await;
            }
            self.hear(&node, neighbours.unwrap_or_default(), &mut frontier).await;
        }
        match silence.filter(|_| !is_answered) {
            Some(why) => Err(format!("no boot node answers over UDP ({why})")),
            None => Ok(()),
        }
    }

    async fn hear(&self, sender: &Node, neighbours: Vec<Node>, frontier: &mut Frontier) {
        for node in neighbours {
            if !may_relay(sender.ip, node.ip) || node.udp < FIRST_PORT {
                continue;
            }
            if node.record.is_some() {
                self.outlet.offer(node.clone()).await;
            }
            frontier.push(node, false);
        }
    }

    async fn clients_for(&mut self, peer: IpAddr) -> io::Result<Rc<Clients>> {
        let own: IpAddr = match (peer, peer.is_loopback()) {
            (IpAddr::V4(_), true) => Ipv4Addr::LOCALHOST.into(),
            (IpAddr::V4(_), false) => Ipv4Addr::UNSPECIFIED.into(),
            (IpAddr::V6(_), true) => Ipv6Addr::LOCALHOST.into(),
            (IpAddr::V6(_), false) => Ipv6Addr::UNSPECIFIED.into(),
        };
        match self.clients.entry(own) {
            Entry::Occupied(entry) => Ok(entry.get().clone()),
            Entry::Vacant(entry) => {
                let v5 = v5::Client::bind(own).await?;
                // The node's own key may be a validator's, which discovery would spread.
                let v4 = v4::Client::bind(&self.scope, own, NodeKey::generate()).await?;
                Ok(entry.insert(Rc::new(Clients { v4, v5 })).clone())
            }
        }
    }
}

async fn seed(start: &Start) -> Result<Node, String> {
    match start {
        Start::Record(node) => Ok(node.clone()),
        Start::Url(enode, udp) => {
            let unknown = |why: String| format!("cannot resolve {}: {why}", enode.address());
            let found = tokio::net::lookup_host(enode.address()).await;
            let found = found.map_err(|error| unknown(error.to_string()))?;
            let address = found.min_by_key(SocketAddr::is_ipv6);
            let address = address.ok_or_else(|| unknown("it has no address".into()))?;
            Ok(Node::new(enode.key, address.ip(), *udp, enode.port))
        }
        Start::List(list) => Err(format!("{list} is not a node")),
    }
}

/// Gives the node as it is now known, and its neighbours unless it was silent.
async fn visit(
    clients: Rc<Clients>,
    mut node: Node,
    is_seed: bool,
) -> (Node, bool, Option<Vec<Node>>) {
    let mut twin = node.clone();
    let over_v5 = async {
        // A node with no record was named over discv4.
        if is_seed || twin.record.is_some() { clients.v5.visit(&mut twin).await } else { None }
    };
    let (old, new) = futures::join!(clients.v4.visit(&mut node), over_v5);
    if node.offer == Offer::Unknown {
        node = twin;
    }
    let neighbours = [old, new].into_iter().flatten().reduce(|old, new| [old, new].concat());
    (node, is_seed, neighbours)
}
