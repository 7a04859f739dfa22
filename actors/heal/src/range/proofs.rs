//! Fetches single nodes from the proofs of ranges, since snap/2 has no `GetTrieNodes`.

use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use reknit_trie::Item;
use tokio::time::Instant;

use super::build::RangeResult;
use super::keys::request_for;
use crate::source::{FetchError, NodeSource, RangeReply, Request};

/// Range requests in flight for one fetch.
/// Eight fetches at once then stay under the 64 requests that a connection may queue.
const PROOFS_IN_FLIGHT: usize = 6;
/// The time after which a fetch returns the nodes found so far, as a short reply.
const PROOF_TIME: Duration = Duration::from_secs(2);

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
        // A state has a proof for any account, so an empty reply means that the peer lacks it.
        if item.owner.is_none() && reply == RangeReply::default() {
            break;
        }
        let result = RangeResult::new(&[item], &reply);
        if let Some(mut subtree) = result.subtrees.into_iter().next() {
            values.push(subtree.nodes.swap_remove(0).1.into());
            has_found = true;
        } else if result.is_invalid {
            // The peer may have lied, or the path may be stale, and only the caller knows which.
            // So it gets a value with the wrong hash, as it would from `GetTrieNodes`.
            values.push(Bytes::from_static(b"a range without the node"));
        }
        if has_found && began.elapsed() > PROOF_TIME {
            break;
        }
    }
    Ok(values)
}
