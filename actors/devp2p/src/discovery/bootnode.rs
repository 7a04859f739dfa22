//! The places from which discovery starts.

use std::fmt;
use std::str::FromStr;

use discv5::Enr;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::list::List;
use super::node::Node;
use crate::enode::Enode;

/// Where discovery starts: an `enode://` URL, an `enr:` record, or an `enrtree://` list in DNS.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Bootnode(pub(crate) Start);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Start {
    /// With its UDP port.
    Url(Enode, u16),
    Record(Node),
    List(List),
}

/// Text that names no boot node.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a boot node: {cause}")]
pub struct BootnodeError {
    text: String,
    cause: String,
}

impl Bootnode {
    /// A few of the nodes that a client has kept, each as the RLP of its record. Those that serve
    /// state come first, since a client keeps the nodes of all chains alike.
    pub fn choose_among(records: &[Vec<u8>]) -> Vec<Self> {
        // A few that answer are enough to find all others.
        const MAX_NODES: usize = 256;
        let mut nodes: Vec<Node> =
            records.iter().filter_map(|record| Node::from_stored(record)).collect();
        nodes.shuffle(&mut rand::rng());
        nodes.sort_by_key(|node| !node.offer.has_snap());
        nodes.truncate(MAX_NODES);
        nodes.into_iter().map(|node| Self(Start::Record(node))).collect()
    }
}

impl FromStr for Bootnode {
    type Err = BootnodeError;

    fn from_str(text: &str) -> Result<Self, BootnodeError> {
        // geth's console prints them in quotes.
        let bare = text.trim().trim_matches('"');
        let start = match bare.split(':').next().unwrap_or_default().to_lowercase().as_str() {
            "enode" => parse_url(bare),
            "enr" => parse_record(bare),
            "enrtree" => bare.parse().map(Start::List).map_err(String::from),
            _ => Err("it starts with none of enode://, enr: and enrtree://".into()),
        };
        start.map(Self).map_err(|cause| BootnodeError { text: text.into(), cause })
    }
}

fn parse_url(text: &str) -> Result<Start, String> {
    let (enode, udp) = Enode::parse_with_udp(text)?;
    if udp == 0 {
        return Err("its discovery is off, as discport=0 says; give it as a peer".into());
    }
    Ok(Start::Url(enode, udp))
}

fn parse_record(text: &str) -> Result<Start, String> {
    let record: Enr = text.parse().map_err(|_| "the record is cut short or altered")?;
    let node = Node::from_record(record).filter(|node| node.udp != 0);
    Ok(Start::Record(node.ok_or("the record lacks an IP address, a UDP port or a secp256k1 key")?))
}

impl fmt::Display for Bootnode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Start::Url(enode, udp) if enode.port == *udp => enode.fmt(f),
            Start::Url(enode, udp) => write!(f, "{enode}?discport={udp}"),
            Start::Record(Node { record: Some(record), .. }) => f.write_str(&record.to_base64()),
            Start::Record(node) => Self(Start::Url(node.enode(), node.udp)).fmt(f),
            Start::List(list) => list.fmt(f),
        }
    }
}

impl TryFrom<String> for Bootnode {
    type Error = BootnodeError;

    fn try_from(text: String) -> Result<Self, BootnodeError> {
        text.parse()
    }
}

impl From<Bootnode> for String {
    fn from(bootnode: Bootnode) -> Self {
        bootnode.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The examples of EIP-778 and EIP-1459.
    const RECORD: &str = "enr:-IS4QHCYrYZbAKWCBRlAy5zzaDZXJBGkcnh4MHcBFZntXNFrdvJjX04jRzjzCBOonrkTfj499SZuOh8R33Ls8RRcy5wBgmlkgnY0gmlwhH8AAAGJc2VjcDI1NmsxoQPKY0yuDUmstAHYpMa2_oxVtw0RW_QAdpzBQA8yWM0xOIN1ZHCCdl8";
    const LIST: &str =
        "enrtree://AM5FCQLWIZX2QFPNJAP7VUERCCRNGRHWZG3YYHIUV7BVDQ5FDPRT2@nodes.example.org";

    fn url(address: &str) -> String {
        let key = crate::NodeKey::from_secret([7; 32]).unwrap().id();
        format!("enode://{key:x}@{address}")
    }

    #[test]
    fn prints_each_form_as_it_was_given() {
        for text in [&url("[::1]:30303"), &url("127.0.0.1:0?discport=30301"), RECORD, LIST] {
            assert_eq!(text.parse::<Bootnode>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn names_what_is_wrong() {
        for (text, cause) in [
            ("127.0.0.1:30303", "none of enode://"),
            (&url("127.0.0.1"), "no port"),
            (&url("127.0.0.1:1?discport=0"), "give it as a peer"),
            (&url("127.0.0.1:1?discport=x"), "discport is not a port"),
            (&RECORD[..80], "cut short or altered"),
            (&RECORD.replace("HCYr", "HCYs"), "cut short or altered"),
            ("enrtree://nodes.example.org", "enrtree://KEY@DOMAIN"),
            (&LIST.replace("AM5F", "AM"), "not a public key"),
        ] {
            let error = text.parse::<Bootnode>().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
