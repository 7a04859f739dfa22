//! Each way of finding nodes, over loopback. tests/interop does the same with real geths.

use std::collections::{BTreeSet, HashMap};
use std::net::{Ipv4Addr, SocketAddr};

use actix::{Actor, Context, Handler};
use alloy_primitives::keccak256;
use data_encoding::{BASE32_NOPAD, BASE64URL_NOPAD};
use discv5::{ConfigBuilder, Discv5, Enr, ListenConfig};
use enr::CombinedKey;
use hickory_resolver::proto::op::{Message, ResponseCode};
use hickory_resolver::proto::rr::rdata::TXT;
use hickory_resolver::proto::rr::{RData, Record};
use reknit_supervise::Scope;
use tokio::net::UdpSocket;
use tokio::sync::{mpsc, watch};

use crate::NodeKey;
use crate::discovery::v4::packet::{MAX_BYTES, Packet, Signed};
use crate::discovery::{Discovery, Finding, Node, Offer, Outlet};
use crate::message::list;
use crate::status::ForkId;

/// Stands in for the table.
struct Inbox(mpsc::UnboundedSender<Finding>);

impl Actor for Inbox {
    type Context = Context<Self>;
}

impl Handler<Finding> for Inbox {
    type Result = ();

    fn handle(&mut self, finding: Finding, _: &mut Context<Self>) {
        let _ = self.0.send(finding);
    }
}

struct Search {
    findings: mpsc::UnboundedReceiver<Finding>,
    _demand: watch::Sender<bool>,
}

impl Search {
    fn start(bootnode: &str, dns_server: Option<SocketAddr>) -> Self {
        let (sender, findings) = mpsc::unbounded_channel();
        let (demand, wants_nodes) = watch::channel(true);
        let outlet = Outlet { table: Inbox(sender).start().recipient(), wants_nodes };
        let bootnodes = vec![bootnode.parse().unwrap()];
        Scope::default().supervise(Discovery { bootnodes, dns_server, outlet });
        Self { findings, _demand: demand }
    }

    /// The TCP ports of the first nodes whose records were read.
    async fn ports(&mut self, count: usize) -> Vec<u16> {
        let mut ports = BTreeSet::new();
        while ports.len() < count {
            if let Finding::Node(node) = self.findings.recv().await.unwrap()
                && node.offer == (Offer::Eth { fork: ForkId::default(), has_snap: true })
            {
                ports.insert(node.tcp);
            }
        }
        ports.into_iter().collect()
    }

    async fn trouble(&mut self) -> String {
        loop {
            if let Finding::Trouble(_, Some(why)) = self.findings.recv().await.unwrap() {
                return why;
            }
        }
    }
}

fn key(number: u8) -> NodeKey {
    NodeKey::from_secret([number; 32]).unwrap()
}

fn record_key(number: u8) -> CombinedKey {
    CombinedKey::secp256k1_from_bytes(&mut [number; 32]).unwrap()
}

/// Its TCP port is its number.
fn record(number: u8, udp: u16) -> Enr {
    let mut record = Enr::builder();
    record.ip4(Ipv4Addr::LOCALHOST).udp4(udp).tcp4(number.into());
    record.add_value_rlp("eth", list(&[&ForkId::default()]).into());
    record.add_value_rlp("snap", list(&[]).into()).build(&record_key(number)).unwrap()
}

fn url(number: u8, udp: u16) -> String {
    format!("enode://{:x}@127.0.0.1:{number}?discport={udp}", key(number).id())
}

async fn udp_socket() -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

/// As geth, it answers only a node that has answered its ping.
async fn v4_node(number: u8, neighbours: Vec<Node>) -> Node {
    let (socket, address) = udp_socket().await;
    let own = record(number, address.port());
    let node = Node::from_record(own.clone()).unwrap();
    actix_rt::spawn(async move {
        let mut buffer = [0; MAX_BYTES];
        let (mut ping, mut bonded) = (None, None);
        loop {
            let (length, from) = socket.recv_from(&mut buffer).await.unwrap();
            let Some(Signed { hash, packet, .. }) = Signed::decode(&buffer[..length]) else {
                continue;
            };
            let replies = match packet {
                Packet::Ping => vec![Packet::Pong(hash), Packet::Ping],
                Packet::Pong(answered) if Some(answered) == ping => {
                    bonded = Some(from);
                    continue;
                }
                _ if bonded != Some(from) => continue,
                Packet::FindNode(_) => vec![Packet::Neighbours(neighbours.clone())],
                _ => vec![Packet::EnrResponse(hash, own.clone().into())],
            };
            for reply in replies {
                let (hash, datagram) = reply.encode(&key(number), from);
                ping = if reply == Packet::Ping { Some(hash) } else { ping };
                socket.send_to(&datagram, from).await.unwrap();
            }
        }
    });
    node
}

#[actix_rt::test]
async fn discv4_goes_from_node_to_node_and_reads_their_records() {
    let far = v4_node(3, Vec::new()).await;
    let near = v4_node(2, vec![far]).await;
    let boot = v4_node(1, vec![near]).await;
    assert_eq!(Search::start(&url(1, boot.udp), None).ports(3).await, [1, 2, 3]);
}

#[actix_rt::test]
async fn a_boot_node_with_another_key_is_as_silent_as_none() {
    let boot = v4_node(1, Vec::new()).await;
    let trouble = Search::start(&url(2, boot.udp), None).trouble().await;
    assert_eq!(
        trouble,
        format!("no boot node answers over UDP ({} is silent)", boot.udp_address())
    );
}

async fn v5_node(number: u8, known: &[&Discv5]) -> Discv5 {
    let (socket, address) = udp_socket().await;
    let listen = ListenConfig::FromSockets { ipv4: Some(socket.into()), ipv6: None };
    let config = ConfigBuilder::new(listen).build();
    let mut node = Discv5::new(record(number, address.port()), record_key(number), config).unwrap();
    node.start().await.unwrap();
    known.iter().for_each(|other| node.add_enr(other.local_enr()).unwrap());
    node
}

#[actix_rt::test]
async fn discv5_starts_from_a_record_or_a_url() {
    let near = v5_node(2, &[]).await;
    let boot = v5_node(1, &[&near]).await;
    let record = boot.local_enr();
    let mut searches =
        [record.to_base64(), url(1, record.udp4().unwrap())].map(|it| Search::start(&it, None));
    for search in &mut searches {
        assert_eq!(search.ports(2).await, [1, 2]);
    }
}

/// TXT records by name.
#[derive(Default)]
struct Zone(HashMap<String, String>);

impl Zone {
    fn add(&mut self, domain: &str, text: String) -> String {
        let hash = BASE32_NOPAD.encode(&keccak256(&text)[..16]);
        self.0.insert(format!("{hash}.{domain}.").to_lowercase(), text);
        hash
    }

    fn add_branch(&mut self, domain: &str, texts: Vec<String>) -> String {
        let hashes: Vec<String> = texts.into_iter().map(|text| self.add(domain, text)).collect();
        self.add(domain, format!("enrtree-branch:{}", hashes.join(",")))
    }

    /// Gives the list's URL.
    fn add_list(&mut self, signer: u8, domain: &str, nodes: &[u8], links: Vec<String>) -> String {
        let records = nodes.iter().map(|number| record(*number, 2000).to_base64()).collect();
        let (records, links) = (self.add_branch(domain, records), self.add_branch(domain, links));
        let root = format!("enrtree-root:v1 e={records} l={links} seq=1");
        let signature = BASE64URL_NOPAD.encode(&key(signer).sign(keccak256(&root)));
        self.0.insert(format!("{domain}."), format!("{root} sig={signature}"));
        list_url(signer, domain)
    }

    async fn serve(self) -> Option<SocketAddr> {
        let (socket, address) = udp_socket().await;
        actix_rt::spawn(async move {
            let mut buffer = [0; 1500];
            loop {
                let (length, from) = socket.recv_from(&mut buffer).await.unwrap();
                let mut reply = Message::from_vec(&buffer[..length]).unwrap().into_response();
                let name = reply.queries[0].name().clone();
                match self.0.get(&name.to_ascii().to_lowercase()) {
                    Some(text) => {
                        let text = TXT::try_new(text.as_bytes().chunks(100)).unwrap();
                        reply.add_answer(Record::from_rdata(name, 60, RData::TXT(text)));
                    }
                    None => reply.metadata.response_code = ResponseCode::NXDomain,
                }
                socket.send_to(&reply.to_vec().unwrap(), from).await.unwrap();
            }
        });
        Some(address)
    }
}

fn list_url(signer: u8, domain: &str) -> String {
    format!("enrtree://{}@{domain}", BASE32_NOPAD.encode(&key(signer).0.public_key().serialize()))
}

#[actix_rt::test]
async fn a_list_in_dns_gives_its_nodes_and_its_links_but_no_altered_entry() {
    let mut zone = Zone::default();
    let link = zone.add_list(8, "more.example.org", &[4], vec![list_url(9, "all.example.org")]);
    let list = zone.add_list(9, "all.example.org", &[1, 2, 3], vec![link]);
    let is_third = |text: &&mut String| text.parse().is_ok_and(|it: Enr| it.tcp4() == Some(3));
    let third = zone.0.values_mut().find(is_third).unwrap();
    *third = record(5, 2000).to_base64();

    let mut search = Search::start(&list, zone.serve().await);
    assert_eq!(search.ports(3).await, [1, 2, 4]);
    assert!(matches!(search.findings.recv().await, Some(Finding::Trouble(_, None))));
}

#[actix_rt::test]
async fn a_list_with_another_key_or_a_mistyped_domain_is_explained() {
    let mut zone = Zone::default();
    zone.add_list(9, "all.example.org", &[1], Vec::new());
    let server = zone.serve().await;
    for (list, cause) in [
        (list_url(8, "all.example.org"), "no root that is signed by the key in its URL"),
        (list_url(9, "al.example.org"), "al.example.org cannot be read: DNS has no such name"),
    ] {
        let trouble = Search::start(&list, server).trouble().await;
        assert!(trouble.contains(cause), "{trouble}");
    }
}

#[test]
fn no_cut_or_altered_packet_panics_and_none_passes_for_the_senders() {
    let own = record(1, 2000);
    let node = Node::from_record(own.clone()).unwrap();
    let bare = Node::new(node.key, node.ip, node.udp, node.tcp);
    for packet in
        [Packet::Neighbours(vec![bare; 3]), Packet::EnrResponse([1; 32].into(), own.into())]
    {
        let (_, datagram) = packet.encode(&key(1), node.udp_address());
        assert_eq!(Signed::decode(&datagram).unwrap().packet, packet);
        for at in 0..datagram.len() {
            let mut altered = datagram.clone();
            altered[at] ^= 0x81;
            assert!(Signed::decode(&altered).is_none());
            // Signed anew, so that it reaches the parser.
            for body in [&altered[97..], &datagram[97..at.max(97)]] {
                crate::testing::fuzz(&[&[0], body].concat());
            }
        }
    }
}
