//! discv4's packets: a hash, a signature, a type and an RLP list.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::{Duration, SystemTime};

use alloy_primitives::{B256, B512, keccak256};
use alloy_rlp::{Decodable, Header, Rlp, RlpEncodable};
use discv5::Enr;
use secp256k1::PublicKey;

use crate::discovery::node::Node;
use crate::key::{self, NodeKey};
use crate::message::{field, list, wrap};

pub const MAX_BYTES: usize = 1280;
/// As geth sets it.
const LIFETIME: Duration = Duration::from_secs(20);

const PING: u8 = 1;
const PONG: u8 = 2;
const FIND_NODE: u8 = 3;
const NEIGHBOURS: u8 = 4;
const ENR_REQUEST: u8 = 5;
const ENR_RESPONSE: u8 = 6;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Packet {
    Ping,
    /// With the hash of the ping.
    Pong(B256),
    FindNode(B512),
    Neighbours(Vec<Node>),
    EnrRequest,
    /// With the hash of the request.
    EnrResponse(B256, Box<Enr>),
}

/// A packet that its sender has signed.
pub struct Signed {
    pub hash: B256,
    pub sender: PublicKey,
    pub packet: Packet,
}

#[derive(RlpEncodable)]
struct Endpoint {
    ip: IpAddr,
    udp: u16,
    tcp: u16,
}

impl Packet {
    /// Its hash and its bytes.
    pub fn encode(&self, key: &NodeKey, to: SocketAddr) -> (B256, Vec<u8>) {
        let (kind, fields) = self.fields(to);
        seal(key, &[&[kind], &fields[..]].concat())
    }

    fn fields(&self, to: SocketAddr) -> (u8, Vec<u8>) {
        let expiry = (SystemTime::now() + LIFETIME).duration_since(SystemTime::UNIX_EPOCH);
        let expiry = expiry.unwrap_or_default().as_secs();
        let to = Endpoint { ip: to.ip(), udp: to.port(), tcp: 0 };
        // A node takes our address from the datagram. With no TCP port, it does not dial us.
        let from = Endpoint { ip: Ipv4Addr::UNSPECIFIED.into(), udp: 0, tcp: 0 };
        match self {
            Self::Ping => (PING, list(&[&4u8, &from, &to, &expiry])),
            Self::Pong(ping) => (PONG, list(&[&to, ping, &expiry])),
            Self::FindNode(target) => (FIND_NODE, list(&[target, &expiry])),
            Self::Neighbours(nodes) => {
                let encode =
                    |node: &Node| list(&[&node.ip, &node.udp, &node.tcp, &key::to_wire(&node.key)]);
                let nodes: Vec<u8> = nodes.iter().flat_map(encode).collect();
                (NEIGHBOURS, wrap(&[wrap(&nodes), alloy_rlp::encode(expiry)].concat()))
            }
            Self::EnrRequest => (ENR_REQUEST, list(&[&expiry])),
            Self::EnrResponse(request, record) => (ENR_RESPONSE, list(&[request, &**record])),
        }
    }

    /// The expiry is not read: only a node under visit is heard, and a replay would gain nothing.
    fn decode(kind: u8, mut body: &[u8]) -> Result<Self, alloy_rlp::Error> {
        let fields = &mut Header::decode_bytes(&mut body, true)?;
        Ok(match kind {
            PING => Self::Ping,
            PONG => {
                let _to = Header::decode_bytes(fields, true)?;
                Self::Pong(B256::decode(fields)?)
            }
            FIND_NODE => Self::FindNode(B512::decode(fields)?),
            NEIGHBOURS => Self::Neighbours(decode_nodes(Header::decode_bytes(fields, true)?)?),
            ENR_REQUEST => Self::EnrRequest,
            ENR_RESPONSE => Self::EnrResponse(B256::decode(fields)?, Enr::decode(fields)?.into()),
            _ => return Err(alloy_rlp::Error::Custom("an unknown type")),
        })
    }
}

/// Puts the hash and the signature before a type and its fields.
pub fn seal(key: &NodeKey, body: &[u8]) -> (B256, Vec<u8>) {
    let signed = [&key.sign(keccak256(body))[..], body].concat();
    let hash = keccak256(&signed);
    (hash, [hash.as_slice(), &signed].concat())
}

impl Signed {
    pub fn decode(datagram: &[u8]) -> Option<Self> {
        let (hash, signed) = datagram.split_first_chunk::<32>()?;
        let (signature, body) = signed.split_first_chunk()?;
        let (kind, fields) = body.split_first()?;
        if keccak256(signed) != hash {
            return None;
        }
        let sender = key::recover(keccak256(body), signature)?;
        Some(Self { hash: hash.into(), sender, packet: Packet::decode(*kind, fields).ok()? })
    }
}

/// One unusable entry does not spoil the others.
fn decode_nodes(mut entries: &[u8]) -> Result<Vec<Node>, alloy_rlp::Error> {
    let mut nodes = Vec::new();
    while !entries.is_empty() {
        let entry = entries;
        Header::decode_bytes(&mut entries, true)?;
        nodes.extend(decode_node(entry));
    }
    Ok(nodes)
}

fn decode_node(entry: &[u8]) -> Option<Node> {
    let fields = &mut Rlp::new(entry).ok()?;
    let ip = field(fields).ok()?;
    let udp = field(fields).ok()?;
    let tcp = field(fields).ok()?;
    Some(Node::new(key::from_wire(&field(fields).ok()?)?, ip, udp, tcp))
}
