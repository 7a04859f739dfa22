//! Reads a range of leaves and its proof out of a store's tries.

use bytes::Bytes;
use reknit_trie::{Account, B256, Item, Nibbles, Part, for_each_part, packed};

use crate::error::Error;
use crate::locate::{Locator, Reference};
use crate::source::{RangeReply, RangeRequest};
use crate::store::{Held, NodeStore};

/// Gathers one reply. It ends before the first hole, since a range may have no gap.
pub struct RangeReader<'a> {
    store: &'a dyn NodeStore,
    bytes_left: u64,
    lookups_left: u64,
    pub reply: RangeReply,
    /// The hole at which it ended.
    pub hole: Option<(Item, Held<()>)>,
}

/// The part of one trie that is being read.
struct Span {
    first: Nibbles,
    last: B256,
    leaves: Vec<(B256, Bytes)>,
    /// Whether it ended before the trie did.
    is_cut: bool,
}

impl<'a> RangeReader<'a> {
    pub fn new(store: &'a dyn NodeStore, max_bytes: u64, max_lookups: usize) -> Self {
        let lookups_left = max_lookups as u64;
        Self {
            store,
            bytes_left: max_bytes,
            lookups_left,
            reply: RangeReply::default(),
            hole: None,
        }
    }

    /// After an error, the reply so far is still true.
    pub fn read(&mut self, request: &RangeRequest) -> Result<(), Error> {
        let RangeRequest { root, mut first, mut last, .. } = *request;
        if request.accounts.is_empty() {
            return self.add_trie(Item::root(root), first, last);
        }
        let mut locator = Locator::new(self.store, root);
        for account in &request.accounts {
            let place = Item::node(B256::ZERO, Some(*account), Nibbles::new());
            let reference = locator.reference(&place)?;
            let reads = std::mem::take(&mut locator.reads);
            self.lookups_left = self.lookups_left.saturating_sub(reads);
            match reference {
                Reference::At(top) => self.add_trie(top, first, last)?,
                Reference::Hole(item, held) => self.hole = Some((item, held)),
                // As in geth, an account with no storage gets no list.
                Reference::Below(_) => {}
            }
            if self.is_full() || self.hole.is_some() || !self.reply.proof.is_empty() {
                break;
            }
            // The bounds are the first account's alone.
            first = B256::ZERO;
            last = B256::repeat_byte(0xff);
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.bytes_left == 0 || self.lookups_left == 0
    }

    fn add_trie(&mut self, top: Item, first: B256, last: B256) -> Result<(), Error> {
        let mut span =
            Span { first: Nibbles::unpack(first), last, leaves: Vec::new(), is_cut: false };
        self.gather(&top, &mut span)?;
        let last_sent = span.leaves.last().map(|(key, _)| *key);
        if last_sent.is_none() && self.hole.is_some() {
            return Ok(());
        }
        if span.is_cut || first != B256::ZERO || top.owner.is_none() {
            let mut proof = Vec::new();
            for key in std::iter::once(first).chain(last_sent) {
                self.prove(top, Nibbles::unpack(key), &mut proof)?;
            }
            self.reply.proof = proof;
        }
        if last_sent.is_some() {
            self.reply.tries.push(span.leaves);
        }
        Ok(())
    }

    fn gather(&mut self, item: &Item, span: &mut Span) -> Result<(), Error> {
        self.lookups_left = self.lookups_left.saturating_sub(1);
        let node = match self.store.check(item)? {
            Held::Sound(node) => node,
            held => {
                let held = if held == Held::Corrupt { Held::Corrupt } else { Held::Missing };
                self.hole = Some((*item, held));
                span.is_cut = true;
                return Ok(());
            }
        };
        for (path, part) in parts(item, &node)? {
            if path < span.first.slice(..path.len()) {
                continue;
            }
            // As in geth, the first leaf is always sent, and so is one past the end.
            span.is_cut |=
                span.leaves.last().is_some_and(|(key, _)| *key >= span.last || self.is_full());
            if span.is_cut {
                break;
            }
            match part {
                Part::Child(hash) => self.gather(&Item::node(hash, item.owner, path), span)?,
                Part::Leaf(value) => {
                    let value = wire_value(item, value)?;
                    self.bytes_left = self.bytes_left.saturating_sub(32 + value.len() as u64);
                    span.leaves.push((packed(&path), value));
                }
            }
        }
        Ok(())
    }

    /// Adds the nodes on the way from `top` to `key`.
    fn prove(&self, top: Item, key: Nibbles, proof: &mut Vec<Bytes>) -> Result<(), Error> {
        let mut next = Some(top);
        while let Some(item) = next {
            // A false proof would get this node banned.
            let gone = || Error::store(format!("the {item} was replaced while it was being read"));
            let node = Bytes::from(self.store.check(&item)?.sound().ok_or_else(gone)?);
            next = parts(&item, &node)?.into_iter().find_map(|(path, part)| match part {
                Part::Child(hash) if key.starts_with(&path) => {
                    Some(Item::node(hash, item.owner, path))
                }
                _ => None,
            });
            if !proof.contains(&node) {
                proof.push(node);
            }
        }
        Ok(())
    }
}

fn parts<'a>(item: &Item, node: &'a [u8]) -> Result<Vec<(Nibbles, Part<'a>)>, Error> {
    let mut parts = Vec::new();
    for_each_part(item.path, node, |path, part| parts.push((path, part)))
        .map_err(Error::malformed(item))?;
    Ok(parts)
}

/// Accounts travel in their slim form.
fn wire_value(item: &Item, value: &[u8]) -> Result<Bytes, Error> {
    if item.owner.is_some() {
        return Ok(Bytes::copy_from_slice(value));
    }
    let account = Account::decode(value).ok_or(reknit_trie::Malformed("it is not an account"));
    Ok(account.map_err(Error::malformed(item))?.encode_slim().into())
}
