//! Asks peers for what no local copy has.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::keccak256;
use futures::future::BoxFuture;
use reknit_devp2p::PeerTable;
use reknit_heal::{FetchError, NodeSource, Request};
use reknit_supervise::backoff::Backoff;
use reknit_supervise::text::printable;
use reknit_trie::{B256, Item, Kind};
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

const ITEMS_PER_REQUEST: usize = 256;
const REPLY_TIME: Duration = Duration::from_secs(10);
const RETRIES: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));
/// The rest is asked for in the next round.
const MAX_FETCHED_BYTES: usize = 64 << 20;

/// Gives a root that peers serve now. Under it they have all that is unchanged since geth stopped.
pub type NewerRoot = Box<dyn Fn() -> BoxFuture<'static, Option<B256>> + Send + Sync>;

#[derive(Default)]
pub struct Fetched {
    pub values: HashMap<B256, Vec<u8>>,
    bytes: usize,
}

pub struct Peers {
    /// Those that have not been given up.
    sources: Vec<Arc<dyn NodeSource>>,
    table: Option<PeerTable>,
    /// The table's peers as one source, until none has answered for too long.
    pool: Option<Arc<dyn NodeSource>>,
    newer_root: Option<NewerRoot>,
    patience: Duration,
    /// Why each of the others was given up.
    trouble: Vec<String>,
}

impl Peers {
    pub fn new(
        sources: Vec<Arc<dyn NodeSource>>,
        table: Option<PeerTable>,
        newer_root: Option<NewerRoot>,
        patience: Duration,
    ) -> Self {
        let pool = table.as_ref().map(PeerTable::source);
        Self { sources, table, pool, newer_root, patience, trouble: Vec::new() }
    }

    pub fn none() -> Self {
        Self::new(Vec::new(), None, None, Duration::ZERO)
    }

    pub fn patience(&self) -> Duration {
        self.patience
    }

    /// For when it had no peer for blocks, so that it is not waited for twice.
    pub fn give_up_table(&mut self) {
        self.pool = None;
    }

    /// Whether any has not been given up.
    pub fn has_any(&self) -> bool {
        !self.sources.is_empty() || self.pool.is_some()
    }

    /// What is wrong with each named peer that was of no use.
    pub fn troubles(&self) -> Vec<String> {
        let of_table = self.table.iter().flat_map(PeerTable::troubles);
        self.trouble.iter().cloned().chain(of_table).collect()
    }

    pub fn census(&self) -> Option<String> {
        self.table.as_ref()?.census()
    }

    /// The values that any peer has for `wanted`, whose places are under `root`.
    pub async fn fetch(&mut self, root: B256, wanted: &[Item]) -> Fetched {
        let mut fetched = Fetched::default();
        if wanted.is_empty() || !self.has_any() {
            return fetched;
        }
        let mut roots = vec![root];
        if let Some(newer_root) = &self.newer_root {
            roots.extend(newer_root().await);
        }
        for source in std::mem::take(&mut self.sources) {
            match self.fetch_from(&*source, &roots, wanted, &mut fetched).await {
                Ok(()) => self.sources.push(source),
                Err(error) => {
                    let trouble = printable(format!("{}: {error}", source.name()).chars());
                    warn!("giving up on the peer {trouble}");
                    self.trouble.push(trouble);
                }
            }
        }
        if let Some(pool) = self.pool.clone()
            && let Err(error) = self.fetch_from(&*pool, &roots, wanted, &mut fetched).await
        {
            warn!("giving up on Ethereum peers: {}", printable(error.to_string().chars()));
            self.give_up_table();
        }
        fetched
    }

    async fn fetch_from(
        &self,
        source: &dyn NodeSource,
        roots: &[B256],
        wanted: &[Item],
        fetched: &mut Fetched,
    ) -> Result<(), FetchError> {
        for kind in [Kind::Code, Kind::Node] {
            let mut items: Vec<Item> =
                wanted.iter().filter(|item| item.kind == kind).copied().collect();
            items.sort_by(Item::cmp_place);
            for root in roots {
                for batch in items.chunks(ITEMS_PER_REQUEST) {
                    self.fetch_batch(source, *root, batch, fetched).await?;
                }
            }
        }
        Ok(())
    }

    /// A reply may be cut short, so it asks again for as long as that helps.
    async fn fetch_batch(
        &self,
        source: &dyn NodeSource,
        root: B256,
        batch: &[Item],
        fetched: &mut Fetched,
    ) -> Result<(), FetchError> {
        loop {
            let mut lacking = batch.to_vec();
            lacking.retain(|item| !fetched.values.contains_key(&item.hash));
            if lacking.is_empty() || fetched.bytes >= MAX_FETCHED_BYTES {
                return Ok(());
            }
            let mut hashes: HashSet<B256> = lacking.iter().map(|item| item.hash).collect();
            let known = fetched.values.len();
            let request = Request::new(root, lacking);
            for value in patiently(self.patience, || source.fetch(request.clone())).await? {
                let hash = keccak256(&value);
                if hashes.remove(&hash) {
                    fetched.bytes += value.len();
                    fetched.values.insert(hash, value.to_vec());
                }
            }
            if fetched.values.len() == known {
                return Ok(());
            }
        }
    }
}

/// Asks again while the peer is unavailable, until `patience` is up.
pub async fn patiently<T, F: Future<Output = Result<T, FetchError>>>(
    patience: Duration,
    ask: impl Fn() -> F,
) -> Result<T, FetchError> {
    let began = Instant::now();
    let mut failures = 0;
    loop {
        let reply = timeout(REPLY_TIME, ask()).await;
        let late = || Err(FetchError::Unavailable("it did not answer in time".into()));
        match reply.unwrap_or_else(|_| late()) {
            Err(FetchError::Unavailable(_)) if began.elapsed() < patience => failures += 1,
            result => return result,
        }
        sleep(RETRIES.after(failures)).await;
    }
}
