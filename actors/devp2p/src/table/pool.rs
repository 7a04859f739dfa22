//! All of a table's peers as one source, for a state that they may have forgotten.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use alloy_primitives::{B256, keccak256};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use reknit_heal::{FetchError, Item, Kind, NodeSource, RangeReply, RangeRequest, Request};
use tokio::time::{Instant, sleep_until, timeout};

use super::actor::Member;
use super::handle::PeerTable;
use super::manager::{Conduct, Id};

/// How long one peer is asked alone, before all others are too.
const HEAD_START: Duration = Duration::from_secs(1);
const PEER_TIME: Duration = Duration::from_secs(7);
/// Within the ten seconds that callers allow.
const FETCH_TIME: Duration = Duration::from_secs(9);

impl PeerTable {
    /// All peers as one source, for a repair. What a peer lacks under a request's root, it is asked
    /// for under the root of its own newest block. Only values with a wanted hash are given.
    pub fn source(&self) -> Arc<dyn NodeSource> {
        Arc::new(Pool { table: self.clone(), favourite: Arc::default() })
    }
}

#[derive(Clone)]
struct Pool {
    table: PeerTable,
    /// The peer that last had something, which is asked first.
    favourite: Arc<AtomicU64>,
}

impl Pool {
    /// The first values that any peer has. None means that a peer which serves state lacks them,
    /// and that all others were asked.
    async fn race(self, request: Request) -> Result<Vec<Bytes>, FetchError> {
        let deadline = Instant::now() + FETCH_TIME;
        let mut views = self.table.wake();
        let mut asked: BTreeSet<Id> = BTreeSet::new();
        let mut asks = FuturesUnordered::new();
        let mut ask_all_at = deadline;
        let mut is_lacking = false;
        let mut trouble = None;
        loop {
            let view = views.borrow_and_update().clone();
            let mut fresh = view.connected.clone();
            fresh.retain(|member| !asked.contains(&member.id));
            fresh.sort_by_key(|member| member.id != self.favourite.load(Ordering::Relaxed));
            for member in fresh {
                if asked.is_empty() {
                    ask_all_at = Instant::now() + HEAD_START;
                } else if Instant::now() < ask_all_at {
                    break;
                }
                asked.insert(member.id);
                asks.push(self.ask(member, &request));
            }
            let is_late = Instant::now() >= deadline;
            let is_exhausted = asks.is_empty() && view.is_settled;
            if is_lacking && (is_exhausted || is_late) {
                return Ok(Vec::new());
            }
            if view.is_hopeless() {
                return Err(FetchError::Unfit(view.why_none()));
            }
            if is_late || (is_exhausted && view.search.is_none()) {
                return Err(FetchError::Unavailable(trouble.unwrap_or_else(|| view.why_none())));
            }
            let wake_at = if Instant::now() < ask_all_at { ask_all_at } else { deadline };
            tokio::select! {
                Some(outcome) = asks.next() => {
                    match outcome {
                        Ok(values) if values.is_empty() => is_lacking = true,
                        Ok(values) => return Ok(values),
                        Err(why) => trouble = Some(why),
                    }
                    ask_all_at = Instant::now();
                }
                changed = views.changed() => {
                    changed.map_err(|_| FetchError::Local("the peer table stopped".into()))?;
                }
                () = sleep_until(wake_at.min(deadline)) => {}
            }
        }
    }

    /// Asks one peer, since a range is large. If that one has none, single nodes are raced for.
    async fn leaves(self, mut request: RangeRequest) -> Result<RangeReply, FetchError> {
        let favourite = self.favourite.load(Ordering::Relaxed);
        let connected = self.table.view.borrow().connected.clone();
        let Some(member) = connected.into_iter().min_by_key(|member| member.id != favourite) else {
            return Ok(RangeReply::default());
        };
        let search = async {
            let reply = member.source.fetch_range(request.clone()).await?;
            if reply.tries.iter().any(|leaves| !leaves.is_empty()) {
                return Ok(reply);
            }
            request.root = member.head.served_block(&member.source).await?.root;
            member.source.fetch_range(request).await
        };
        // One peer's fault is not that of the whole table.
        search.await.or_else(|error| {
            if let FetchError::Violation(why) = error {
                self.table.judge(member.id, Conduct::Lied(why));
            }
            Ok(RangeReply::default())
        })
    }

    /// Tells the table how the peer did.
    async fn ask(&self, member: Member, request: &Request) -> Result<Vec<Bytes>, String> {
        let late = || Err(FetchError::Unavailable("it did not answer in time".into()));
        let height = self.table.view.borrow().height;
        let outcome =
            timeout(PEER_TIME, search(&member, request, height)).await.unwrap_or_else(|_| late());
        let conduct = match &outcome {
            // Peers are asked for unequal shares here, so amounts would say nothing of speed.
            Ok(_) => Conduct::Supplied(1),
            Err(FetchError::Violation(why)) => Conduct::Lied(why.clone()),
            Err(error) => Conduct::Failed(error.to_string()),
        };
        self.table.judge(member.id, conduct);
        if outcome.as_ref().is_ok_and(|values| !values.is_empty()) {
            self.favourite.store(member.id, Ordering::Relaxed);
        }
        outcome.map_err(|error| format!("{}: {error}", member.source.label()))
    }
}

/// Asks under the request's root, and then under the peer's own, which has all that is unchanged.
async fn search(member: &Member, request: &Request, height: u64) -> Result<Vec<Bytes>, FetchError> {
    let mut values = ask_under(member, request.root, &request.items).await?;
    if !values.is_empty() {
        return Ok(values);
    }
    // Code needs no root, but only a peer that serves state is believed to lack it.
    let head = member.head.served_block(&member.source).await?;
    if head.root != request.root && request.kind() == Kind::Node {
        values = ask_under(member, head.root, &request.items).await?;
    }
    if values.is_empty() && !member.is_named && head.number < height {
        return Err(FetchError::Unavailable(format!("it is behind, at block {}", head.number)));
    }
    Ok(values)
}

/// The values that have the hash of one of `items`.
async fn ask_under(
    member: &Member,
    root: B256,
    mut items: &[Item],
) -> Result<Vec<Bytes>, FetchError> {
    let wanted: HashSet<B256> = items.iter().map(|item| item.hash).collect();
    while let Some(first) = items.first() {
        let mut values = member.source.fetch(Request::new(root, items.to_vec())).await?;
        values.truncate(items.len());
        let answered = values.len();
        values.retain(|value| !value.is_empty());
        let sent = values.len();
        values.retain(|value| wanted.contains(&keccak256(value)));
        if first.kind == Kind::Code && values.len() < sent {
            return Err(FetchError::Violation("it sent code that nobody asked for".into()));
        }
        if answered == 0 || !values.is_empty() {
            return Ok(values);
        }
        // All of these have changed, but the reply may have been cut short before others.
        items = &items[answered..];
    }
    Ok(Vec::new())
}

impl NodeSource for Pool {
    fn name(&self) -> String {
        "devp2p".into()
    }

    fn fetch(&self, request: Request) -> BoxFuture<'static, Result<Vec<Bytes>, FetchError>> {
        self.clone().race(request).boxed()
    }

    fn fetch_range(
        &self,
        request: RangeRequest,
    ) -> BoxFuture<'static, Result<RangeReply, FetchError>> {
        self.clone().leaves(request).boxed()
    }

    fn paths_may_be_stale(&self) -> bool {
        true
    }
}
