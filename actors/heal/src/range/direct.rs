//! Ranges for callers that have a source, but no healer.

use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use reknit_trie::{B256, Item, Kind};
use tokio::time::Instant;

use super::{Haul, request_for};
use crate::source::{FetchError, NodeSource, RangeReply, Request};

const MAX_RANGE_BYTES: u64 = 512 << 10;
/// Eight fetches at once then stay under the 64 requests that a connection lets wait.
const PROOFS_IN_FLIGHT: usize = 6;
/// After this long, what has come is a reply that was cut short.
const PROOF_TIME: Duration = Duration::from_secs(2);

/// The node `top` of the state `root`, and the nodes below it in the same trie, built from ranges
/// and checked against their hashes. Each comes after its parent.
///
/// It stops once `max_bytes` of leaves have come, so 0 asks for little more than `top` itself. It
/// also stops where the source has no more; the result is empty if it lacks `root`, or serves no
/// ranges. Leaves that do not give `top` are a [`FetchError::Violation`], which is the source's
/// fault only if `root` does have `top` at that place.
///
/// It hashes on the caller's task, and sets no time limit.
pub async fn fetch_below(
    source: &dyn NodeSource,
    root: B256,
    top: Item,
    max_bytes: u64,
) -> Result<Vec<(Item, Vec<u8>)>, FetchError> {
    let mut nodes = Vec::new();
    let mut room = max_bytes;
    // In path order, with no leaf between one and the next.
    let mut holes = vec![top];
    let is_in_trie = |item: &Item| item.kind == Kind::Node && item.owner == top.owner;
    holes.retain(is_in_trie);
    while !holes.is_empty() {
        let request = request_for(root, &holes, room.clamp(1, MAX_RANGE_BYTES));
        let haul = Haul::new(&holes, &source.fetch_range(request).await?);
        if haul.is_false {
            return Err(FetchError::Violation(format!("its range does not give the {top}")));
        }
        room = room.saturating_sub(haul.leaf_bytes);
        let is_last = room == 0 || haul.subtrees.is_empty();
        holes = haul.unreached;
        for subtree in haul.subtrees {
            nodes.extend(subtree.nodes);
            holes.extend(subtree.fringe.into_iter().filter(is_in_trie));
        }
        if is_last {
            break;
        }
        holes.sort_by(Item::cmp_place);
    }
    Ok(nodes)
}

/// Answers a request for nodes from a peer that serves only ranges: the proof of the first leaf
/// below a node holds that node.
pub async fn fetch_by_proofs(
    source: &dyn NodeSource,
    request: Request,
) -> Result<Vec<Bytes>, FetchError> {
    let began = Instant::now();
    let root = request.root;
    let ask = move |item: Item| async move {
        let reply = source.fetch_range(request_for(root, &[item], 1)).await;
        (item, reply)
    };
    let mut replies = futures::stream::iter(request.items).map(ask).buffered(PROOFS_IN_FLIGHT);
    let mut values = Vec::new();
    let mut has_found = false;
    while let Some((item, reply)) = replies.next().await {
        let reply = match reply {
            Err(FetchError::Unavailable(_)) if has_found => break,
            reply => reply?,
        };
        // Any state has a proof for any account, so the peer lacks this one.
        if item.owner.is_none() && reply == RangeReply::default() {
            break;
        }
        let haul = Haul::new(&[item], &reply);
        if let Some(mut subtree) = haul.subtrees.into_iter().next() {
            values.push(subtree.nodes.swap_remove(0).1.into());
            has_found = true;
        } else if haul.is_false {
            // Only the caller knows whether the path may be stale, so it gets the wrong value
            // that `GetTrieNodes` would have brought.
            values.push(Bytes::from_static(b"a range without the node"));
        }
        if has_found && began.elapsed() > PROOF_TIME {
            break;
        }
    }
    Ok(values)
}
