//! The bodies of range requests and their replies. snap/1 and snap/2 have the same.

use alloy_primitives::B256;
use alloy_rlp::{Decodable, Encodable, Error, Header, RlpEncodable};
use bytes::Bytes;

use super::nodes::MAX_ITEMS;
use crate::source::{RangeReply, RangeRequest};

/// The message id of `GetAccountRange`.
pub const GET_ACCOUNT_RANGE: u8 = 0x00;
/// The message id of `GetStorageRanges`.
pub const GET_STORAGE_RANGES: u8 = 0x02;
/// More than fit in the 2 MiB at which servers stop. Each costs memory once it is built.
const MAX_LEAVES: usize = 1 << 16;
/// Two paths of the greatest depth.
const MAX_PROOF_NODES: usize = 130;

impl RangeRequest {
    /// [`GET_ACCOUNT_RANGE`] or [`GET_STORAGE_RANGES`].
    pub fn message_id(&self) -> u8 {
        if self.accounts.is_empty() { GET_ACCOUNT_RANGE } else { GET_STORAGE_RANGES }
    }
}

/// The message id and the body of `request`.
pub fn encode_range_request(request_id: u64, request: &RangeRequest) -> (u8, Vec<u8>) {
    #[derive(RlpEncodable)]
    struct GetAccountRange(u64, B256, B256, B256, u64);
    #[derive(RlpEncodable)]
    struct GetStorageRanges(u64, B256, Vec<B256>, B256, B256, u64);

    let RangeRequest { root, accounts, first, last, max_bytes } = request.clone();
    if accounts.is_empty() {
        let body = GetAccountRange(request_id, root, first, last, max_bytes);
        return (GET_ACCOUNT_RANGE, alloy_rlp::encode(body));
    }
    let body = GetStorageRanges(request_id, root, accounts, first, last, max_bytes);
    (GET_STORAGE_RANGES, alloy_rlp::encode(body))
}

/// The request id and the contents of the reply to a request whose message id was `asked`. The
/// values share the body's memory.
pub fn decode_range_reply(asked: u8, body: &Bytes) -> Result<(u64, RangeReply), Error> {
    let mut fields = Header::decode_bytes(&mut &body[..], true)?;
    let request_id = u64::decode(&mut fields)?;
    let mut contents = Header::decode_bytes(&mut fields, true)?;
    let mut reply = RangeReply::default();
    let mut room = MAX_LEAVES;
    while !contents.is_empty() {
        if reply.tries.len() == MAX_ITEMS {
            return Err(Error::Custom("more tries than any request asks for"));
        }
        let list = match asked {
            GET_ACCOUNT_RANGE => std::mem::take(&mut contents),
            _ => Header::decode_bytes(&mut contents, true)?,
        };
        let leaves = decode_leaves(asked, body, list, room)?;
        room -= leaves.len();
        reply.tries.push(leaves);
    }
    let mut proof = Header::decode_bytes(&mut fields, true)?;
    while !proof.is_empty() {
        if reply.proof.len() == MAX_PROOF_NODES {
            return Err(Error::Custom("a longer proof than any range needs"));
        }
        reply.proof.push(body.slice_ref(Header::decode_bytes(&mut proof, false)?));
    }
    Ok((request_id, reply))
}

fn decode_leaves(
    asked: u8,
    body: &Bytes,
    mut list: &[u8],
    room: usize,
) -> Result<Vec<(B256, Bytes)>, Error> {
    let mut leaves = Vec::new();
    while !list.is_empty() {
        if leaves.len() == room {
            return Err(Error::Custom("more leaves than any request asks for"));
        }
        let mut leaf = Header::decode_bytes(&mut list, true)?;
        let key = B256::decode(&mut leaf)?;
        // An account is a nested list, and a slot is a string.
        let value = match asked {
            GET_ACCOUNT_RANGE => leaf,
            _ => Header::decode_bytes(&mut leaf, false)?,
        };
        leaves.push((key, body.slice_ref(value)));
    }
    Ok(leaves)
}

/// The request id and the request, cut to [`MAX_ITEMS`] accounts.
pub(crate) fn decode_range_request(
    message_id: u8,
    mut body: &[u8],
) -> Result<(u64, RangeRequest), Error> {
    let mut fields = Header::decode_bytes(&mut body, true)?;
    let request_id = u64::decode(&mut fields)?;
    let root = B256::decode(&mut fields)?;
    let mut accounts = Vec::new();
    if message_id == GET_STORAGE_RANGES {
        accounts = Vec::<B256>::decode(&mut fields)?;
        accounts.truncate(MAX_ITEMS);
        if accounts.is_empty() {
            return Err(Error::Custom("it names no account"));
        }
    }
    let first = decode_bound(&mut fields)?.unwrap_or(B256::ZERO);
    let last = decode_bound(&mut fields)?.unwrap_or(B256::repeat_byte(0xff));
    let max_bytes = u64::decode(&mut fields)?;
    Ok((request_id, RangeRequest { root, accounts, first, last, max_bytes }))
}

/// An empty string leaves that end of the range open.
fn decode_bound(fields: &mut &[u8]) -> Result<Option<B256>, Error> {
    match Header::decode_bytes(fields, false)? {
        [] => Ok(None),
        key => B256::try_from(key).map(Some).map_err(|_| Error::UnexpectedLength),
    }
}

pub(crate) fn encode_range_reply(asked: u8, request_id: u64, reply: &RangeReply) -> Vec<u8> {
    #[derive(RlpEncodable)]
    struct Account<'a>(&'a B256, Encoded<'a>);
    #[derive(RlpEncodable)]
    struct AccountRange<'a>(u64, Vec<Account<'a>>, &'a Vec<Bytes>);
    #[derive(RlpEncodable)]
    struct Slot<'a>(&'a B256, &'a Bytes);
    #[derive(RlpEncodable)]
    struct StorageRanges<'a>(u64, Vec<Vec<Slot<'a>>>, &'a Vec<Bytes>);

    let tries = reply.tries.iter();
    if asked == GET_ACCOUNT_RANGE {
        let accounts = tries.flatten().map(|(key, value)| Account(key, Encoded(value)));
        return alloy_rlp::encode(AccountRange(request_id, accounts.collect(), &reply.proof));
    }
    let slots = tries.map(|leaves| leaves.iter().map(|(key, value)| Slot(key, value)).collect());
    alloy_rlp::encode(StorageRanges(request_id, slots.collect(), &reply.proof))
}

/// A value that is RLP already.
struct Encoded<'a>(&'a [u8]);

impl Encodable for Encoded<'_> {
    fn encode(&self, out: &mut dyn alloy_rlp::BufMut) {
        out.put_slice(self.0);
    }

    fn length(&self) -> usize {
        self.0.len()
    }
}
