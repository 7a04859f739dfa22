//! The messages of the base protocol and of eth that a snap client must speak.

use alloy_primitives::B512;
use alloy_rlp::{Decodable, Encodable, Header, Rlp, RlpDecodable, RlpEncodable, encode_list};
use bytes::Bytes;

use crate::error::Error;
use crate::limits;
use crate::reason::Reason;

pub const HELLO: u64 = 0;
pub const DISCONNECT: u64 = 1;
pub const PING: u64 = 2;
pub const PONG: u64 = 3;
/// The first id of eth, which is the first shared capability in name order.
pub const STATUS: u64 = 0x10;

/// The codes of eth's requests, counted from [`STATUS`].
pub const GET_HEADERS: u8 = 0x03;
pub const GET_BODIES: u8 = 0x05;
pub const GET_RECEIPTS: u8 = 0x0f;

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

/// A request for `count` adjoining headers from `origin`, which is a hash or a number.
pub fn get_headers(id: u64, origin: &dyn Encodable, count: u64, is_backwards: bool) -> Vec<u8> {
    let query = list(&[origin, &count, &0u8, &is_backwards]);
    wrap(&[alloy_rlp::encode(id), query].concat())
}

/// `[id, [item…]]`, of items that are already encoded.
pub fn reply_of_items(id: u64, items: &[&[u8]]) -> Vec<u8> {
    wrap(&[alloy_rlp::encode(id), wrap(&items.concat())].concat())
}

/// The first `limit` items of `[id, [item…]]`, still encoded.
pub fn items_of_reply(mut reply: &[u8], limit: usize) -> Result<Vec<&[u8]>, alloy_rlp::Error> {
    let fields = &mut Header::decode_bytes(&mut reply, true)?;
    u64::decode(fields)?;
    let mut rest = Header::decode_bytes(fields, true)?;
    let mut items = Vec::new();
    while !rest.is_empty() && items.len() < limit {
        let start = rest;
        Header::decode_bytes(&mut rest, true)?;
        items.push(&start[..start.len() - rest.len()]);
    }
    Ok(items)
}

/// The RLP list whose encoded items are `payload`.
pub fn wrap(payload: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    Header { list: true, payload_length: payload.len() }.encode(&mut out);
    out.extend(payload);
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
}

/// The version of snap that both sides speak.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Snap {
    V1 = 1,
    V2 = 2,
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
    pub snap: Option<Snap>,
    pub compressed: bool,
    /// Whether it is BSC, which takes no request between its Status and its UpgradeStatus.
    pub upgrades_status: bool,
}

impl Greeting {
    /// `ours` is the version of snap that we have offered.
    pub fn decode(hello: &[u8], ours: Snap) -> Result<Self, Error> {
        Error::check_size("a Hello", hello.len(), limits::GREETING)?;
        let mut fields = Rlp::new(hello)?;
        let version: u64 = field(&mut fields)?;
        let client: Bytes = field(&mut fields)?;
        let offered: Vec<Capability> = field(&mut fields)?;
        let offers =
            |name: &str, version| offered.contains(&Capability { name: name.into(), version });
        let eth = [Eth::V69, Eth::V68].into_iter().find(|eth| offers("eth", *eth as u64));
        let Some(eth) = eth else {
            let names: Vec<_> =
                offered.iter().map(|c| format!("{}/{}", c.name, c.version)).collect();
            return Err(Error::Incompatible { offered: names.join(" ") });
        };
        let snap = Some(ours).filter(|snap| offers("snap", *snap as u64));
        if snap.is_none() && offers("snap", Snap::V2 as u64) {
            return Err(Error::OnlySnap2);
        }
        Ok(Self {
            client: String::from_utf8_lossy(&client).into_owned(),
            eth,
            snap,
            compressed: version >= BASE_VERSION,
            upgrades_status: eth == Eth::V68 && offered.iter().any(|offer| offer.name == "bsc"),
        })
    }

    pub fn why_no_state(&self) -> String {
        let cure = if self.client.to_lowercase().starts_with("besu") {
            "Besu serves only with --snapsync-server-enabled"
        } else {
            "geth serves only with its snapshot on"
        };
        format!("it does not offer snap/1, which {cure}")
    }

    /// A frame's body for this peer.
    pub fn pack(&self, id: u64, payload: &[u8]) -> Vec<u8> {
        pack(id, payload, self.compressed)
    }
}

impl Reason {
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
