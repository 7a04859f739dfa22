//! What discovery knows of a node.

use std::net::{IpAddr, SocketAddr};

use alloy_rlp::{Decodable, Header, Rlp};
use bytes::Bytes;
use discv5::Enr;
use secp256k1::PublicKey;

use crate::enode::Enode;
use crate::status::ForkId;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    pub key: PublicKey,
    pub ip: IpAddr,
    /// Either port is 0 if it has none.
    pub udp: u16,
    pub tcp: u16,
    pub offer: Offer,
    /// Only if it is signed, and names this very address.
    pub record: Option<Box<Enr>>,
}

/// What a node's record says that it speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Offer {
    /// It has shown no record.
    Unknown,
    /// As a consensus client, or a node that only helps others to find each other.
    NoEth,
    Eth {
        fork: ForkId,
        has_snap: bool,
    },
}

impl Offer {
    pub fn of(record: &Enr) -> Self {
        let entry = record.get_raw_rlp("eth").and_then(|entry| Rlp::new(entry).ok());
        match entry.and_then(|mut fields| fields.get_next().ok()?) {
            Some(fork) => Self::Eth { fork, has_snap: record.get_raw_rlp("snap").is_some() },
            None => Self::NoEth,
        }
    }

    pub fn has_snap(self) -> bool {
        matches!(self, Self::Eth { has_snap: true, .. })
    }
}

impl Node {
    pub fn new(key: PublicKey, ip: IpAddr, udp: u16, tcp: u16) -> Self {
        Self { key, ip: ip.to_canonical(), udp, tcp, offer: Offer::Unknown, record: None }
    }

    pub fn from_record(record: Enr) -> Option<Self> {
        let node = Self::from_entries(|name| record.get_raw_rlp(name))?;
        Some(Self { offer: Offer::of(&record), record: Some(record.into()), ..node })
    }

    /// From geth's own files, where the record of a node that has shown none has no signature.
    pub fn from_stored(mut stored: &[u8]) -> Option<Self> {
        if let Ok(record) = Enr::decode(&mut { stored }) {
            return Self::from_record(record);
        }
        let alloy_rlp::PayloadView::List(items) = Header::decode_raw(&mut stored).ok()? else {
            return None;
        };
        let (pairs, _) = items.get(2..)?.as_chunks();
        Self::from_entries(|name| {
            let name = alloy_rlp::encode(name);
            pairs.iter().find(|[key, _]| *key == name).map(|[_, value]| *value)
        })
    }

    fn from_entries<'a>(entry: impl Fn(&str) -> Option<&'a [u8]>) -> Option<Self> {
        let port = |name: &str| u16::decode(&mut entry(name)?).ok();
        let address = |name: &str| IpAddr::decode(&mut entry(name)?).ok();
        let key = PublicKey::from_slice(&Bytes::decode(&mut entry("secp256k1")?).ok()?).ok()?;
        let (ip, udp, tcp) = match address("ip") {
            Some(ip) => (ip, port("udp"), port("tcp")),
            None => (address("ip6")?, port("udp6").or(port("udp")), port("tcp6").or(port("tcp"))),
        };
        Some(Self::new(key, ip, udp.unwrap_or(0), tcp.unwrap_or(0)))
    }

    /// Takes in the record that it has shown, if that is its own. The address at which it was
    /// reached stays, since a node behind a NAT often names another.
    pub fn learn(&mut self, record: Enr) {
        let key = record.get_decodable::<Bytes>("secp256k1").and_then(Result::ok);
        if key.is_none_or(|key| key[..] != self.key.serialize()) {
            return;
        }
        self.offer = Offer::of(&record);
        let shown = Self::from_record(record);
        if let Some(shown) = shown.filter(|shown| shown.udp_address() == self.udp_address()) {
            *self = shown;
        }
    }

    pub fn udp_address(&self) -> SocketAddr {
        SocketAddr::new(self.ip, self.udp)
    }

    pub fn enode(&self) -> Enode {
        Enode::at(self.key, self.ip, self.tcp)
    }
}
