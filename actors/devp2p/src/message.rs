//! The messages of the base protocol and of eth that a snap client must speak.

use std::fmt;

use alloy_primitives::{B256, B512, FixedBytes, U256};
use alloy_rlp::{Decodable, Encodable, Header, Rlp, RlpDecodable, RlpEncodable, encode_list};
use bytes::Bytes;

use crate::error::Error;
use crate::limits;

pub const HELLO: u64 = 0;
pub const DISCONNECT: u64 = 1;
pub const PING: u64 = 2;
pub const PONG: u64 = 3;
/// The first id of eth, which is the first shared capability in name order.
pub const STATUS: u64 = 0x10;

pub const EMPTY_LIST: &[u8] = &[alloy_rlp::EMPTY_LIST_CODE];
/// The version of the base protocol that brought compression.
const BASE_VERSION: u64 = 5;

/// A frame's body: the id, then the payload.
pub fn pack(id: u64, payload: &[u8], compressed: bool) -> Vec<u8> {
    let mut body = alloy_rlp::encode(id);
    if compressed {
        body.extend(snap::raw::Encoder::new().compress_vec(payload).expect("it is under 4 GiB"));
    } else {
        body.extend(payload);
    }
    body
}

/// A compressed payload, unless it declares more than `limit` bytes.
pub fn inflate(payload: &[u8], limit: usize) -> Result<Vec<u8>, Error> {
    let broken = |_| Error::Breach("a message does not decompress");
    Error::check_size("a message", snap::raw::decompress_len(payload).map_err(broken)?, limit)?;
    snap::raw::Decoder::new().decompress_vec(payload).map_err(broken)
}

/// The next field of a list. Later versions may add fields, so the rest is never checked.
pub fn field<T: Decodable>(fields: &mut Rlp) -> Result<T, alloy_rlp::Error> {
    fields.get_next()?.ok_or(alloy_rlp::Error::InputTooShort)
}

/// An RLP list of items of different types.
pub fn list(items: &[&dyn Encodable]) -> Vec<u8> {
    let mut out = Vec::new();
    encode_list::<_, dyn Encodable>(items, &mut out);
    out
}

/// The version of eth that both sides speak.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Eth {
    V68 = 68,
    V69 = 69,
}

impl Eth {
    /// The id of snap's first message, which follows eth's last.
    pub fn snap_offset(self) -> u64 {
        match self {
            Self::V68 => STATUS + 17,
            Self::V69 => STATUS + 18,
        }
    }

    /// Our answer to the peer's Status: its own chain, of which we hold only the genesis block.
    pub fn echo_status(self, theirs: &[u8]) -> Result<Vec<u8>, Error> {
        let mut fields = Rlp::new(theirs)?;
        let (version, network): (u64, u64) = (field(&mut fields)?, field(&mut fields)?);
        if version != self as u64 {
            return Err(Error::Breach("its Status names another version than was agreed"));
        }
        if self == Self::V68 {
            let _difficulty_and_head: (U256, B256) = (field(&mut fields)?, field(&mut fields)?);
        }
        let (genesis, fork): (B256, ForkId) = (field(&mut fields)?, field(&mut fields)?);
        Ok(match self {
            Self::V68 => list(&[&version, &network, &0u8, &genesis, &genesis, &fork]),
            Self::V69 => list(&[&version, &network, &genesis, &fork, &0u8, &0u8, &genesis]),
        })
    }
}

#[derive(Default, RlpEncodable, RlpDecodable)]
pub struct ForkId {
    checksum: FixedBytes<4>,
    next: u64,
}

#[derive(PartialEq, RlpEncodable, RlpDecodable)]
struct Capability {
    name: String,
    version: u64,
}

/// A Hello that offers `capabilities`.
pub fn hello(id: B512, capabilities: &[(&str, u64)]) -> Vec<u8> {
    let offered: Vec<_> = capabilities
        .iter()
        .map(|&(name, version)| Capability { name: name.into(), version })
        .collect();
    list(&[&BASE_VERSION, &concat!("reknit/v", env!("CARGO_PKG_VERSION")), &offered, &0u8, &id])
}

/// What we take from the peer's Hello.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Greeting {
    pub client: String,
    pub eth: Eth,
    pub compressed: bool,
}

impl Greeting {
    /// The highest shared version wins, and snap/2 cannot fetch trie nodes, so it is not offered.
    pub const CAPABILITIES: [(&str, u64); 3] = [("eth", 68), ("eth", 69), ("snap", 1)];

    pub fn decode(hello: &[u8]) -> Result<Self, Error> {
        Error::check_size("a Hello", hello.len(), limits::GREETING)?;
        let mut fields = Rlp::new(hello)?;
        let version: u64 = field(&mut fields)?;
        let client: Bytes = field(&mut fields)?;
        let offered: Vec<Capability> = field(&mut fields)?;
        let offers =
            |name: &str, version| offered.contains(&Capability { name: name.into(), version });
        let lacks = |wanted| {
            let names: Vec<_> =
                offered.iter().map(|c| format!("{}/{}", c.name, c.version)).collect();
            Error::Incompatible { wanted, offered: names.join(" ") }
        };
        let eth = [Eth::V69, Eth::V68].into_iter().find(|eth| offers("eth", *eth as u64));
        let eth = eth.ok_or_else(|| lacks("eth/68 or eth/69"))?;
        if !offers("snap", 1) {
            return Err(lacks("snap/1, which geth serves only with its snapshot on"));
        }
        let client = String::from_utf8_lossy(&client).into_owned();
        Ok(Self { client, eth, compressed: version >= BASE_VERSION })
    }

    /// A frame's body for this peer.
    pub fn pack(&self, id: u64, payload: &[u8]) -> Vec<u8> {
        pack(id, payload, self.compressed)
    }
}

/// Why a peer disconnected, if it said.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reason(Option<u8>);

impl Reason {
    pub const TOO_MANY_PEERS: Self = Self(Some(4));

    /// Clients send `[reason]` or a bare reason, compressed or not, whatever was agreed.
    pub fn decode(payload: &[u8]) -> Self {
        let inflated = inflate(payload, 16).ok().filter(|inflated| !inflated.is_empty());
        let plain = inflated.as_deref().unwrap_or(payload);
        let code = Header::decode_bytes(&mut &*plain, true).unwrap_or(plain);
        Self(match code {
            [alloy_rlp::EMPTY_STRING_CODE] => Some(0),
            [code] => Some(*code),
            _ => None,
        })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            None => "it gave no reason",
            Some(0) => "it chose to drop us",
            Some(1) => "it had a network error",
            Some(2) => "it says that we broke the protocol",
            Some(3) => "it has no use for us",
            Some(4) => "it has too many peers",
            Some(5) => "it is already connected to our key",
            Some(6) => "it speaks another version of RLPx",
            Some(7) => "it finds our key invalid",
            Some(8) => "it is shutting down",
            Some(9) => "it expected another key",
            Some(10) => "it has the same key as we do",
            Some(11) => "it waited too long for us",
            Some(16) => "it objects to our eth or snap messages",
            Some(other) => return write!(f, "reason {other}"),
        })
    }
}
