//! Reads the nodes of one version with a cursor, in the rough order in which a sweep asks.

use std::ops::Range;

use reknit_lsm::{Cursor, Error};

use crate::node::NodeId;
use crate::tree::Tree;

/// Reading past this many nodes costs about as much as one seek.
const LONGEST_STEP: u64 = 192;
/// After a state sync children come before their parents, so the nodes just read are kept.
const BUFFER_BYTES: usize = 1 << 20;

/// The nodes that the cursor has passed since it last jumped.
#[derive(Default)]
struct Window {
    /// Every stored node with one of these nonces is in `entries`.
    nonces: Range<u64>,
    entries: Vec<(u32, Range<usize>)>,
    bytes: Vec<u8>,
}

impl Window {
    fn restart_at(&mut self, nonce: u64) {
        self.nonces = nonce..nonce;
        self.entries.clear();
        self.bytes.clear();
    }

    fn find(&self, nonce: u32) -> Option<Range<usize>> {
        let index = match self.entries.last() {
            Some((last, _)) if *last == nonce => self.entries.len() - 1,
            _ => self.entries.binary_search_by_key(&nonce, |(nonce, _)| *nonce).ok()?,
        };
        Some(self.entries[index].1.clone())
    }
}

pub struct VersionReader<'a> {
    tree: &'a Tree,
    version: u64,
    cursor: Option<Cursor<'a>>,
    window: Window,
}

impl<'a> VersionReader<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        Self { tree, version: 0, cursor: None, window: Window::default() }
    }

    /// As [`Tree::get`].
    pub fn get(&mut self, id: NodeId) -> Result<Option<&[u8]>, Error> {
        let mut place = self.find(id)?;
        if place.is_none() && id.nonce == 1 {
            place = self.find(NodeId { nonce: 0, ..id })?;
        }
        Ok(place.map(|place| &self.window.bytes[place]))
    }

    fn find(&mut self, id: NodeId) -> Result<Option<Range<usize>>, Error> {
        let nonce = u64::from(id.nonce);
        if self.cursor.is_none() || id.version != self.version {
            self.open_at(id);
        } else if nonce < self.window.nonces.start {
            self.open_at(NodeId { nonce: id.nonce.saturating_sub(LONGEST_STEP as u32), ..id });
        }
        let Self { tree, cursor: Some(cursor), window, .. } = self else { return Ok(None) };
        if nonce > window.nonces.end.saturating_add(LONGEST_STEP) {
            cursor.seek(&tree.node_key(id));
            window.restart_at(nonce);
        }
        while window.nonces.end <= nonce {
            let Some((key, bytes)) = cursor.next()? else {
                window.nonces.end = u64::MAX;
                break;
            };
            let Some(found) = tree.id_in(key) else { continue };
            if window.bytes.len() > BUFFER_BYTES {
                window.restart_at(window.nonces.end);
            }
            let start = window.bytes.len();
            window.bytes.extend_from_slice(bytes);
            window.entries.push((found.nonce, start..window.bytes.len()));
            window.nonces.end = u64::from(found.nonce) + 1;
        }
        Ok(window.find(id.nonce))
    }

    fn open_at(&mut self, id: NodeId) {
        let end = self.tree.keys_of(id.version..=id.version).to;
        self.cursor = Some(self.tree.database.cursor(&self.tree.node_key(id), &end));
        self.version = id.version;
        self.window.restart_at(id.nonce.into());
    }
}
