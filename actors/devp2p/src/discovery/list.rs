//! The entries of a signed list of nodes in DNS (EIP-1459).

use std::fmt;
use std::str::FromStr;

use alloy_primitives::keccak256;
use data_encoding::{BASE32_NOPAD, BASE64URL_NOPAD};
use secp256k1::PublicKey;

use super::node::Node;
use crate::key;

/// geth takes no shorter one.
const MIN_HASH_BYTES: usize = 12;

/// `enrtree://KEY@DOMAIN`
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct List {
    key: PublicKey,
    pub domain: String,
}

pub enum Entry {
    /// The hashes of its children, which are also their names.
    Branch(Vec<String>),
    Node(Node),
    Link(List),
}

impl List {
    /// The hashes at the top of the links and of the records, if the list's key signed `root`.
    pub fn open(&self, root: &str) -> Option<Vec<String>> {
        let (signed, signature) = root.rsplit_once(" sig=")?;
        let signature = BASE64URL_NOPAD.decode(signature.as_bytes()).ok()?;
        if key::recover(keccak256(signed), signature.as_slice().try_into().ok()?)? != self.key {
            return None;
        }
        let fields = signed.strip_prefix("enrtree-root:v1 ")?.split(' ');
        let hashes =
            fields.filter_map(|field| field.strip_prefix("e=").or(field.strip_prefix("l=")));
        Some(hashes.map(String::from).collect())
    }
}

impl Entry {
    /// None unless `text` has this `hash`, and can be used.
    pub fn decode(hash: &str, text: &str) -> Option<Self> {
        let hash = BASE32_NOPAD.decode(hash.as_bytes()).ok()?;
        if hash.len() < MIN_HASH_BYTES || !keccak256(text).starts_with(&hash) {
            return None;
        }
        if let Some(children) = text.strip_prefix("enrtree-branch:") {
            return Some(Self::Branch(children.split_terminator(',').map(String::from).collect()));
        }
        if text.starts_with("enr:") {
            return Node::from_record(text.parse().ok()?).map(Self::Node);
        }
        text.parse().ok().map(Self::Link)
    }
}

impl FromStr for List {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let parts = text.strip_prefix("enrtree://").and_then(|rest| rest.split_once('@'));
        let (key, domain) = parts.ok_or("a list has the form enrtree://KEY@DOMAIN")?;
        let key = BASE32_NOPAD.decode(key.as_bytes()).ok();
        let key = key.and_then(|key| PublicKey::from_slice(&key).ok());
        let key = key.ok_or("the list's key is not a public key in base 32")?;
        let domain = domain.trim_end_matches('.');
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if domain.is_empty() || !domain.chars().all(is_allowed) {
            return Err("what follows the @ is not a domain");
        }
        Ok(Self { key, domain: domain.into() })
    }
}

impl fmt::Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "enrtree://{}@{}", BASE32_NOPAD.encode(&self.key.serialize()), self.domain)
    }
}
