//! Asks peers for what no local copy has.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::keccak256;
use reknit_devp2p::PeerTable;
use reknit_driver::{Error, NewerRoot, Sources, Summary};
use reknit_heal::{FetchError, NodeSource, Request};
use reknit_supervise::Scope;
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

#[derive(Default)]
struct Fetched {
    values: HashMap<B256, Vec<u8>>,
    bytes: usize,
}

/// The peers of a repair, as far as they have not been given up.
#[derive(Default)]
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
    /// Takes the peers out of `sources`.
    pub fn take_from(sources: &mut Sources) -> Self {
        let table = sources.peer_table.clone();
        Self {
            sources: std::mem::take(&mut sources.peers),
            pool: table.as_ref().map(PeerTable::source),
            table,
            newer_root: sources.newer_root.take(),
            patience: sources.patience,
            trouble: Vec::new(),
        }
    }

    /// How long a peer that does not answer is tried.
    pub fn patience(&self) -> Duration {
        self.patience
    }

    /// Stops asking the table. Call it when the table had no peer for blocks, so that the repair
    /// does not wait for one twice.
    pub fn give_up_table(&mut self) {
        self.pool = None;
    }

    /// Whether any peer has not been given up.
    pub fn has_any(&self) -> bool {
        !self.sources.is_empty() || self.pool.is_some()
    }

    /// Notes in `summary` what is wrong with each named peer that was of no use, and what
    /// discovery found.
    pub fn describe_in(&self, summary: &mut Summary) {
        summary.peer_trouble = self.trouble.clone();
        summary.peer_trouble.extend(self.table.iter().flat_map(PeerTable::troubles));
        summary.discovery = self.census();
    }

    /// What became of the nodes that discovery found.
    pub(crate) fn census(&self) -> Option<String> {
        self.table.as_ref()?.census()
    }

    /// The values that any peer has for `wanted`, whose places are under `root`, by their hashes.
    pub async fn fetch(
        &mut self,
        scope: &Scope,
        root: B256,
        wanted: &[Item],
    ) -> Result<HashMap<B256, Vec<u8>>, Error> {
        tokio::select! {
            fetched = self.fetch_from_all(root, wanted) => Ok(fetched.values),
            () = scope.cancelled() => Err(Error::INTERRUPTED),
        }
    }

    async fn fetch_from_all(&mut self, root: B256, wanted: &[Item]) -> Fetched {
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
