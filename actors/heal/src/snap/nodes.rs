//! The bodies of `GetTrieNodes`, `GetByteCodes` and their replies.

use alloy_primitives::B256;
use alloy_rlp::{Decodable, Header, RlpEncodable};
use alloy_trie::nodes::encode_path_leaf;
use bytes::Bytes;
use reknit_trie::Kind;

use crate::source::Request;

/// The message id of `GetByteCodes`. A reply's id is its request's plus one.
pub const GET_BYTE_CODES: u8 = 0x04;
/// The message id of `GetTrieNodes`.
pub const GET_TRIE_NODES: u8 = 0x06;
/// The most items in a request that are looked at, and in a reply that are accepted.
pub const MAX_ITEMS: usize = 1024;

/// The message id and the body of `request`.
pub fn encode_request(request_id: u64, request: &Request) -> (u8, Vec<u8>) {
    #[derive(RlpEncodable)]
    struct GetByteCodes(u64, Vec<B256>, u64);
    #[derive(RlpEncodable)]
    struct GetTrieNodes(u64, B256, Vec<Vec<Bytes>>, u64);

    let Request { root, items, max_bytes } = request;
    if request.kind() == Kind::Code {
        let hashes = items.iter().map(|item| item.hash).collect();
        return (GET_BYTE_CODES, alloy_rlp::encode(GetByteCodes(request_id, hashes, *max_bytes)));
    }
    let path_sets = items.chunk_by(|a, b| a.owner.is_some() && a.owner == b.owner).map(|set| {
        let owner = set[0].owner.map(|owner| Bytes::copy_from_slice(owner.as_slice()));
        let paths =
            set.iter().map(|item| Bytes::copy_from_slice(&encode_path_leaf(&item.path, false)));
        owner.into_iter().chain(paths).collect()
    });
    let body = GetTrieNodes(request_id, *root, path_sets.collect(), *max_bytes);
    (GET_TRIE_NODES, alloy_rlp::encode(body))
}

/// The request id and the values in a `TrieNodes` or `ByteCodes` body. The values share its memory.
pub fn decode_reply(body: &Bytes) -> Result<(u64, Vec<Bytes>), alloy_rlp::Error> {
    let mut fields = Header::decode_bytes(&mut &body[..], true)?;
    let request_id = u64::decode(&mut fields)?;
    let mut list = Header::decode_bytes(&mut fields, true)?;
    let mut values = Vec::new();
    while !list.is_empty() {
        if values.len() == MAX_ITEMS {
            return Err(alloy_rlp::Error::Custom("more items than any request asks for"));
        }
        values.push(body.slice_ref(Header::decode_bytes(&mut list, false)?));
    }
    Ok((request_id, values))
}

pub(crate) fn encode_reply(request_id: u64, values: &[Vec<u8>]) -> Vec<u8> {
    #[derive(RlpEncodable)]
    struct Reply<'a>(u64, Vec<&'a [u8]>);

    alloy_rlp::encode(Reply(request_id, values.iter().map(Vec::as_slice).collect()))
}

/// A request as a server reads it, cut to [`MAX_ITEMS`].
pub(crate) struct Query<'a> {
    pub request_id: u64,
    pub max_bytes: u64,
    pub wanted: Wanted<'a>,
}

/// An account's hash, if the node is in a storage trie, and a compact path.
pub(crate) type RawPath<'a> = (Option<&'a [u8]>, &'a [u8]);

pub(crate) enum Wanted<'a> {
    Code(Vec<B256>),
    Nodes(B256, Vec<RawPath<'a>>),
}

pub(crate) fn decode_request(message_id: u8, mut body: &[u8]) -> alloy_rlp::Result<Query<'_>> {
    let mut fields = Header::decode_bytes(&mut body, true)?;
    let request_id = u64::decode(&mut fields)?;
    let wanted = match message_id {
        GET_BYTE_CODES => {
            let mut hashes = Vec::<B256>::decode(&mut fields)?;
            hashes.truncate(MAX_ITEMS);
            Wanted::Code(hashes)
        }
        GET_TRIE_NODES => {
            let root = B256::decode(&mut fields)?;
            Wanted::Nodes(root, decode_paths(Header::decode_bytes(&mut fields, true)?)?)
        }
        _ => return Err(alloy_rlp::Error::Custom("unknown message id")),
    };
    Ok(Query { request_id, wanted, max_bytes: u64::decode(&mut fields)? })
}

fn decode_paths(mut sets: &[u8]) -> alloy_rlp::Result<Vec<RawPath<'_>>> {
    let mut paths = Vec::new();
    while !sets.is_empty() && paths.len() < MAX_ITEMS {
        let mut set = Header::decode_bytes(&mut sets, true)?;
        // An empty set fails here, as it does in geth.
        let first = Header::decode_bytes(&mut set, false)?;
        if set.is_empty() {
            paths.push((None, first));
        }
        while !set.is_empty() && paths.len() < MAX_ITEMS {
            paths.push((Some(first), Header::decode_bytes(&mut set, false)?));
        }
    }
    Ok(paths)
}
