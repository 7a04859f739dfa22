//! An entry point for fuzzers. It is no part of the stable API.

use alloy_primitives::{B256, keccak256};
use bytes::BytesMut;
use data_encoding::BASE32_NOPAD;
use reknit_heal::snap;
use tokio_util::codec::{Decoder, Encoder};

use crate::discovery::v4::packet::{self, Signed};
use crate::discovery::{Entry, Node};
use crate::error::Error;
use crate::frame::{Cipher, Receiver, Sender};
use crate::handshake::Initiator;
use crate::message::{self, Eth, HELLO, STATUS, Snap, list};
use crate::session::{Session, Step};
use crate::status::ForkId;
use crate::{Bootnode, Chain, Enode, NodeKey, ecies};

/// Feeds `data` to the parsers of discovery, the handshake, frames and messages. It must never panic.
///
/// The first byte picks the layer. The rest is encrypted, authenticated and compressed as that
/// layer needs, so that it reaches the parser behind the checks.
pub fn fuzz(data: &[u8]) {
    let _ = feed(data);
}

/// How many messages were accepted.
pub(crate) fn feed(data: &[u8]) -> Result<usize, Error> {
    let Some((&mode, data)) = data.split_first() else { return Ok(0) };
    let key = NodeKey::from_secret([1; 32]).expect("it is in range");
    let finish = |ack| Initiator::new(&key, &key.0.public_key()).finish(ack).map(|_| 1);
    let cipher = || Cipher::new(B256::ZERO, B256::ZERO, B256::ZERO, &[]);
    let mut sender = Sender::new(cipher());
    let mut frames = BytesMut::new();
    match mode % 8 {
        0 => return Ok(feed_discovery(&key, data)),
        1 => return finish(data.to_vec()),
        2 => return finish(ecies::seal(&key.0.public_key(), data)),
        3 => {
            let (size, rest) = data.split_first_chunk().unwrap_or((&[0; 4], data));
            sender.header(u32::from_be_bytes(*size), &mut frames);
            frames.extend(rest);
        }
        stage => {
            let eth = if mode & 8 == 0 { Eth::V69 } else { Eth::V68 };
            let mut bodies = vec![hello(&[("eth", eth as u64), ("snap", 1)]), status(eth)];
            bodies.truncate(usize::from(stage - 4));
            let compress = !bodies.is_empty() && mode & 16 == 0;
            // Each message is its id, its length and its payload.
            let mut rest = data;
            while let [id, length, tail @ ..] = rest {
                let (payload, tail) = tail.split_at(tail.len().min((*length).into()));
                bodies.push(message::pack((*id).into(), payload, compress));
                rest = tail;
            }
            bodies.into_iter().try_for_each(|body| sender.encode(body, &mut frames))?;
        }
    }
    let mut receiver = Receiver::new(cipher());
    let mut session = Session::new(Snap::V1);
    let mut accepted = 0;
    while let Some(body) = receiver.decode(&mut frames)? {
        if let Step::Reply(_, reply) = session.receive(&body)? {
            snap::decode_reply(&reply.into()).map_err(Error::BadReply)?;
        }
        accepted += 1;
    }
    Ok(accepted)
}

/// How many of the parsers of addresses, records and packets took it.
fn feed_discovery(key: &NodeKey, data: &[u8]) -> usize {
    let text = String::from_utf8_lossy(data);
    let hash = BASE32_NOPAD.encode(keccak256(&*text).as_slice());
    let taken = [
        text.parse::<Enode>().is_ok(),
        text.parse::<Bootnode>().is_ok(),
        Entry::decode(&hash, &text).is_some(),
        Node::from_stored(data).is_some(),
        Signed::decode(&packet::seal(key, data).1).is_some(),
        !Chain::with_config(B256::ZERO, data).checksums.is_empty(),
    ];
    taken.into_iter().filter(|is_taken| *is_taken).count()
}

/// The frame body of a peer's Hello.
pub(crate) fn hello(capabilities: &[(&str, u64)]) -> Vec<u8> {
    message::pack(HELLO, &message::hello(Default::default(), capabilities), false)
}

/// The frame body of a peer's Status, on network 7 with the genesis hash `0101…` and a later head.
pub(crate) fn status(eth: Eth) -> Vec<u8> {
    let genesis = B256::repeat_byte(1);
    let head = B256::repeat_byte(2);
    let fork = ForkId::default();
    let status = match eth {
        Eth::V68 => list(&[&68u8, &7u8, &u128::MAX, &head, &genesis, &fork]),
        Eth::V69 => list(&[&69u8, &7u8, &genesis, &fork, &5u8, &9u8, &head]),
    };
    message::pack(STATUS, &status, true)
}
