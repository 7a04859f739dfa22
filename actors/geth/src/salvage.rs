//! A source for a state that its peer may have forgotten.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use alloy_primitives::{B256, keccak256};
use futures::FutureExt;
use futures::future::BoxFuture;
use lru::LruCache;
use reknit_heal::{Bytes, FetchError, Item, Kind, NodeSource, Request};
use tokio::time::{Instant, timeout};

use crate::Follower;
use crate::rebuild::Rebuilder;

/// How long the peer may take over one request.
pub(crate) const PEER_TIME: Duration = Duration::from_secs(10);
/// A fetch starts no new step after this long, and replies with what it has.
const WORK_TIME: Duration = Duration::from_secs(5);
/// A node that takes longer to rebuild is given up.
const REBUILD_TIME: Duration = Duration::from_secs(30);
/// What the healer must allow for a fetch: all of the above, and some to spare.
pub(crate) const FETCH_TIME: Duration = Duration::from_secs(60);
/// Twice a full branch. A hint has no hash to vouch for it, and a rebuild keeps many.
const MAX_HINT_BYTES: usize = 1064;
const REMEMBERED_FAILURES: NonZeroUsize = NonZeroUsize::new(65_536).unwrap();

/// Asks its peer under the root on disk, then under a root that peers serve now, which yields
/// every subtree that has not changed since. It rebuilds the rest.
#[derive(Clone)]
pub(crate) struct Salvager {
    peer: Arc<dyn NodeSource>,
    follower: Option<Follower>,
    rebuilder: Arc<Rebuilder>,
    /// Rebuilds that failed, by the root that guided them. They would only hold up the others.
    failed: Arc<Mutex<LruCache<(B256, Item), ()>>>,
}

impl Salvager {
    pub fn new(
        peer: Arc<dyn NodeSource>,
        follower: Option<Follower>,
        rebuilder: Arc<Rebuilder>,
    ) -> Self {
        let failed = Arc::new(Mutex::new(LruCache::sparse(REMEMBERED_FAILURES)));
        Self { peer, follower, rebuilder, failed }
    }

    async fn salvage(
        &mut self,
        request: &Request,
        found: &mut HashMap<B256, Bytes>,
    ) -> Result<(), FetchError> {
        let deadline = Instant::now() + WORK_TIME;
        let is_node = request.kind() == Kind::Node;
        let newer = match &mut self.follower {
            Some(follower) if is_node => {
                follower.root().await.ok().filter(|root| *root != request.root)
            }
            _ => None,
        };
        let wanted: HashSet<_> = request.items.iter().map(|item| item.hash).collect();
        let lacking = |found: &HashMap<_, _>| -> Vec<Item> {
            request.items.iter().filter(|item| !found.contains_key(&item.hash)).copied().collect()
        };
        for root in [request.root].into_iter().chain(newer) {
            // A reply may be cut short, so ask again for as long as that helps.
            while found.len() < wanted.len() {
                let before = found.len();
                let values = self.ask(root, lacking(found)).await?.into_iter();
                let values = values.map(|value| (keccak256(&value), value));
                let values = values.filter(|(hash, _)| wanted.contains(hash));
                found.extend(values.map(|(hash, value)| (hash, detach(&value))));
                if found.len() == before {
                    break;
                } else if Instant::now() >= deadline {
                    return Ok(());
                }
            }
        }
        let guide = newer.unwrap_or(request.root);
        let deadline = Instant::now() + WORK_TIME;
        // A deep node has little below it, so the slow rebuilds come last.
        let mut lost = lacking(found);
        lost.sort_by_key(|item| Reverse((item.owner.is_some(), item.path.len())));
        for lost in lost.into_iter().take_while(|_| is_node && Instant::now() < deadline) {
            if self.failed().contains(&(guide, lost)) {
                continue;
            }
            let hint = |place| self.hint(guide, place);
            match timeout(REBUILD_TIME, self.rebuilder.rebuild(lost, hint)).await {
                Ok(Ok(Some(node))) => _ = found.insert(lost.hash, node),
                Ok(Err(failure)) => return Err(failure),
                // A peer that has yet to reach the newer root may guide us in a moment.
                _ if newer.is_some() && self.hint(guide, Item::root(guide)).await?.is_none() => {
                    break;
                }
                _ => _ = self.failed().put((guide, lost), ()),
            }
        }
        Ok(())
    }

    /// Whatever node the peer has at the place of `item`, under `root`.
    async fn hint(&self, root: B256, item: Item) -> Result<Option<Bytes>, FetchError> {
        let node = self.ask(root, vec![item]).await?.into_iter().find(|node| !node.is_empty());
        Ok(node.filter(|node| node.len() <= MAX_HINT_BYTES).map(|node| detach(&node)))
    }

    async fn ask(&self, root: B256, items: Vec<Item>) -> Result<Vec<Bytes>, FetchError> {
        let reply = timeout(PEER_TIME, self.peer.fetch(Request::new(root, items))).await;
        reply.unwrap_or_else(|_| Err(FetchError::Unavailable("it did not answer in time".into())))
    }

    fn failed(&self) -> MutexGuard<'_, LruCache<(B256, Item), ()>> {
        self.failed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A value is a slice of its reply, and would keep all of that in memory.
fn detach(value: &[u8]) -> Bytes {
    Bytes::copy_from_slice(value)
}

impl NodeSource for Salvager {
    fn name(&self) -> String {
        self.peer.name()
    }

    fn fetch(&self, request: Request) -> BoxFuture<'static, Result<Vec<Bytes>, FetchError>> {
        let mut source = self.clone();
        async move {
            let mut found = HashMap::new();
            match source.salvage(&request, &mut found).await {
                Err(failure) if found.is_empty() => Err(failure),
                _ => Ok(request.items.iter().filter_map(|item| found.remove(&item.hash)).collect()),
            }
        }
        .boxed()
    }
}
