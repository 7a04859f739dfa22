//! Asks a peer for whole subtrees by ranges of leaves, where all below some holes is lost.

use std::collections::VecDeque;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use reknit_heal::{FetchError, NodeSource, ProvedRange, range_request};
use reknit_supervise::Scope;
use reknit_trie::{B256, Item};
use tokio::time::timeout;

use crate::fetched::Fetched;
use crate::patience::REPLY_TIME;

const REPLY_BYTES: u64 = 512 << 10;
const IN_FLIGHT: usize = 6;
/// Fewer holes side by side are likely to be leaves, which are cheaper to ask for as nodes.
const MIN_LOST_SIBLINGS: usize = 8;
const TRIES_PER_REQUEST: usize = 256;
/// After so many replies in a row that give no node, the peer lacks the state or has another.
const MAX_FRUITLESS: usize = 2 * IN_FLIGHT;

/// Adds to `fetched` what ranges under `root` give for `bare`, which is in path order. A peer that
/// gives none is not blamed, since it is asked for single nodes next.
pub async fn fetch_ranges(
    scope: &Scope,
    source: &dyn NodeSource,
    root: B256,
    bare: &[Item],
    fetched: &mut Fetched,
) -> Result<(), FetchError> {
    let mut lacking = bare.to_vec();
    lacking.retain(|item| !fetched.values.contains_key(&item.hash));
    let mut waiting = first_requests(&lacking);
    let mut asked = FuturesUnordered::new();
    let mut fruitless = 0;
    loop {
        while asked.len() < IN_FLIGHT
            && !fetched.is_full()
            && fruitless < MAX_FRUITLESS
            && let Some(holes) = waiting.pop_front()
        {
            asked.push(ask(scope, source, root, holes));
        }
        let range = match asked.next().await {
            Some(Ok(range)) => range,
            Some(Err(error @ FetchError::Violation(_))) => return Err(error),
            Some(Err(_)) | None => return Ok(()),
        };
        if range.nodes.is_empty() {
            fruitless += 1;
            continue;
        }
        fruitless = 0;
        for (hash, node) in range.nodes {
            fetched.insert(hash, node);
        }
        for holes in next_requests(&range.unreached) {
            waiting.push_front(holes);
        }
    }
}

async fn ask(
    scope: &Scope,
    source: &dyn NodeSource,
    root: B256,
    holes: Vec<Item>,
) -> Result<ProvedRange, FetchError> {
    let reply = timeout(REPLY_TIME, source.fetch_range(range_request(root, &holes, REPLY_BYTES)));
    let reply = reply.await.map_err(|_| FetchError::Unavailable("it is slow".into()))??;
    let proved = scope.blocking("prove range", move || ProvedRange::new(&holes, &reply)).await;
    proved.map_err(|death| FetchError::Local(death.to_string()))
}

/// Lost storage tries, of which most fit in a reply, and lost nodes whose siblings are lost too.
fn first_requests(holes: &[Item]) -> VecDeque<Vec<Item>> {
    let parent = |item: &Item| (item.owner, item.path.slice(..item.path.len().saturating_sub(1)));
    let siblings = holes.chunk_by(|a, b| parent(a) == parent(b));
    let groups = siblings.filter(|holes| holes.len() >= MIN_LOST_SIBLINGS).map(<[Item]>::to_vec);
    groups.chain(storage_requests(holes)).collect()
}

fn storage_requests(holes: &[Item]) -> Vec<Vec<Item>> {
    let roots: Vec<Item> = holes.iter().copied().filter(Item::hangs_from_account).collect();
    roots.chunks(TRIES_PER_REQUEST).map(<[Item]>::to_vec).collect()
}

/// What a cut reply has left of a trie is asked for in two halves, so that a large trie soon keeps
/// several requests in flight.
fn next_requests(unreached: &[Item]) -> Vec<Vec<Item>> {
    let mut requests = storage_requests(unreached);
    let inner: Vec<Item> = unreached.iter().copied().filter(|own| !own.path.is_empty()).collect();
    for holes in inner.chunk_by(|a, b| a.owner == b.owner) {
        let share = |hole: &Item| 16_f64.powi(-(hole.path.len() as i32));
        let mut rest = holes.iter().map(share).sum::<f64>() / 2.0;
        let is_in_first_half = |hole: &&Item| {
            rest -= share(hole);
            rest >= 0.0
        };
        let (first, second) = holes.split_at(holes.iter().take_while(is_in_first_half).count());
        requests
            .extend([second, first].into_iter().filter(|own| !own.is_empty()).map(<[_]>::to_vec));
    }
    requests
}
