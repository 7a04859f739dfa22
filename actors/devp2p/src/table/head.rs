//! Finds a state that a peer serves: that of its newest block.
//!
//! Its Status names that block only as of the handshake, and a fast chain's peers forget a state
//! within a minute. So it is asked for later headers. None of this needs trust, since a root here
//! only says where to look for values whose hashes are known.

use std::time::Duration;

use alloy_primitives::{B256, keccak256};
use alloy_rlp::{Header, PayloadView};
use reknit_heal::{FetchError, Item, NodeSource, Request};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::source::EnodeSource;

/// A sixth of the time for which BSC serves a state.
const FRESH_FOR: Duration = Duration::from_secs(10);
/// Three requests cover 32,768 blocks, and a later search goes on from there.
const HEADERS: u64 = 33;
const STRIDES: [u64; 3] = [1024, 32, 1];

#[derive(Debug, Clone, Copy)]
pub struct Block {
    pub number: u64,
    pub root: B256,
}

/// The last block that was found, and when.
#[derive(Debug, Default)]
pub struct Head(Mutex<Option<(Block, Instant)>>);

impl Head {
    /// A block whose root node the peer has just shown.
    pub async fn served_block(&self, peer: &EnodeSource) -> Result<Block, FetchError> {
        let mut known = self.0.lock().await;
        if let Some((block, _)) = known.filter(|(_, at)| at.elapsed() < FRESH_FOR) {
            return Ok(block);
        }
        // After a failure the search starts from the Status again.
        let mut block = match known.take() {
            Some((block, _)) => block,
            None => named_in_status(peer).await?,
        };
        for stride in STRIDES {
            if let Some(last) = peer.headers_from(block.number, HEADERS, stride).await?.last() {
                block = decode(last)?;
            }
        }
        let nodes = peer.fetch(Request::new(block.root, vec![Item::root(block.root)])).await?;
        if !nodes.iter().any(|node| keccak256(node) == block.root) {
            let why = "it does not serve the state of its own newest block, so it may be syncing";
            return Err(FetchError::Unavailable(why.into()));
        }
        *known = Some((block, Instant::now()));
        Ok(block)
    }
}

async fn named_in_status(peer: &EnodeSource) -> Result<Block, FetchError> {
    let hash = peer.connect().await?.status.head;
    match peer.ancestry(hash, 1).await?.first() {
        Some(header) => decode(header),
        None => Err(FetchError::Unavailable("it lacks the block that its Status names".into())),
    }
}

fn decode(mut header: &[u8]) -> Result<Block, FetchError> {
    let mut read = || {
        let PayloadView::List(fields) = Header::decode_raw(&mut header).ok()? else { return None };
        let root = alloy_rlp::decode_exact(fields.get(3)?).ok()?;
        Some(Block { number: alloy_rlp::decode_exact(fields.get(8)?).ok()?, root })
    };
    read().ok_or_else(|| FetchError::Violation("it sent a malformed header".into()))
}
