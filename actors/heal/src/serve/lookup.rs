//! Answers one snap/1 request from a store.

use reknit_trie::{B256, Item, KECCAK_EMPTY, decode_compact};

use super::config::ServerConfig;
use super::range::RangeReader;
use crate::error::Error;
use crate::locate::{Locator, Reference};
use crate::snap::{self, RawPath, Wanted};
use crate::store::{Held, Keying, NodeStore};

#[derive(Debug, Default)]
pub struct Served {
    /// The reply's body.
    pub body: Vec<u8>,
    pub values: u64,
    /// A value that the store held with the wrong hash.
    pub corrupt: Option<Item>,
    /// The root that was asked for, if the store has a hole under it.
    pub holed_root: Option<B256>,
}

/// None if the request is malformed. What cannot be read is left out, as a hole is.
pub fn answer(
    store: &dyn NodeStore,
    config: &ServerConfig,
    message_id: u8,
    body: &[u8],
) -> Option<Served> {
    if matches!(message_id, snap::GET_ACCOUNT_RANGE | snap::GET_STORAGE_RANGES) {
        return answer_range(store, config, message_id, body);
    }
    let query = snap::decode_request(message_id, body).ok()?;
    let mut reply =
        Reply { room: Some(query.max_bytes.min(config.max_reply_bytes)), ..Reply::default() };
    let read = match query.wanted {
        Wanted::Code(hashes) => reply.add_codes(store, &hashes, config.max_lookups),
        Wanted::Nodes(root, paths) => reply.add_nodes(store, root, &paths, config.max_lookups),
    };
    if let Err(error) = read {
        tracing::debug!(%error, "a reply is cut short");
    }
    let body = snap::encode_reply(query.request_id, &reply.values);
    Some(Served {
        body,
        values: reply.values.len() as u64,
        corrupt: reply.corrupt,
        holed_root: reply.holed_root,
    })
}

fn answer_range(
    store: &dyn NodeStore,
    config: &ServerConfig,
    message_id: u8,
    body: &[u8],
) -> Option<Served> {
    let (request_id, request) = snap::decode_range_request(message_id, body).ok()?;
    let max_bytes = request.max_bytes.min(config.max_reply_bytes);
    let mut reader = RangeReader::new(store, max_bytes, config.max_lookups);
    if let Err(error) = reader.read(&request) {
        tracing::debug!(%error, "a range is cut short");
    }
    let mut served = Served {
        body: snap::encode_range_reply(message_id, request_id, &reader.reply),
        values: reader.reply.tries.iter().map(|leaves| leaves.len() as u64).sum(),
        ..Served::default()
    };
    match reader.hole {
        Some((item, Held::Corrupt)) if store.keying() == Keying::Hash => {
            served.corrupt = Some(item)
        }
        Some(_) => served.holed_root = Some(request.root),
        None => {}
    }
    Some(served)
}

#[derive(Default)]
struct Reply {
    values: Vec<Vec<u8>>,
    /// None once the size is passed. As in geth, one value may pass it.
    room: Option<u64>,
    holed_root: Option<B256>,
    corrupt: Option<Item>,
}

impl Reply {
    fn push(&mut self, value: Vec<u8>) {
        self.room = self.room.and_then(|room| room.checked_sub(value.len() as u64));
        self.values.push(value);
    }

    fn add_codes(
        &mut self,
        store: &dyn NodeStore,
        hashes: &[B256],
        max_lookups: usize,
    ) -> Result<(), Error> {
        for &hash in hashes.iter().take(max_lookups) {
            if self.room.is_none() {
                break;
            } else if hash == KECCAK_EMPTY {
                self.push(Vec::new());
                continue;
            }
            let item = Item::code(hash, B256::ZERO);
            match store.check(&item)? {
                Held::Sound(code) => self.push(code),
                Held::Corrupt => self.corrupt = Some(item),
                Held::Missing => {}
            }
        }
        Ok(())
    }

    fn add_nodes(
        &mut self,
        store: &dyn NodeStore,
        root: B256,
        paths: &[RawPath<'_>],
        max_lookups: usize,
    ) -> Result<(), Error> {
        let mut locator = Locator::new(store, root);
        if locator.read(&Item::root(root))?.sound().is_none() {
            self.holed_root = Some(root);
            return Ok(());
        }
        for &(account, compact) in paths {
            if self.room.is_none() || locator.reads > max_lookups as u64 {
                break;
            }
            let Ok(owner) = account.map(B256::try_from).transpose() else { continue };
            let Some((path, false)) = decode_compact(compact) else {
                self.push(Vec::new());
                continue;
            };
            let (item, held) = match locator.reference(&Item::node(B256::ZERO, owner, path))? {
                Reference::At(item) => (item, locator.read(&item)?),
                Reference::Hole(item, Held::Corrupt) => (item, Held::Corrupt),
                Reference::Hole(item, _) => (item, Held::Missing),
                Reference::Below(_) => {
                    // As in geth, an account that does not exist gets no answer at all.
                    if owner.is_none_or(|account| locator.has_reached(account)) {
                        self.push(Vec::new());
                    }
                    continue;
                }
            };
            match held {
                Held::Sound(value) => self.push(value.to_vec()),
                // Where nodes are keyed by path, it may only be another root's node.
                Held::Corrupt if store.keying() == Keying::Hash => self.corrupt = Some(item),
                Held::Missing | Held::Corrupt => self.holed_root = Some(root),
            }
        }
        Ok(())
    }
}
