//! Single nodes out of the proofs of ranges, for snap/2.

use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use reknit_trie::Item;
use tokio::time::Instant;

use super::{Haul, request_for};
use crate::source::{FetchError, NodeSource, RangeReply, Request};

/// Eight fetches at once then stay under the 64 requests that a connection lets wait.
const PROOFS_IN_FLIGHT: usize = 6;
/// After this long, what has come is a reply that was cut short.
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
