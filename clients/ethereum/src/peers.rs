//! Asks peers for what no local copy has.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::keccak256;
use alloy_primitives::map::B256Map;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use reknit_devp2p::PeerTable;
use reknit_driver::{Error, NewerRoot, Sources, Summary};
use reknit_heal::{FetchError, NodeSource, Request};
use reknit_supervise::Scope;
use reknit_supervise::text::printable;
use reknit_trie::{B256, Item, Kind};
use tracing::warn;

use crate::fetched::Fetched;
use crate::patience::patiently;
use crate::ranges::fetch_ranges;

const ITEMS_PER_REQUEST: usize = 256;
const IN_FLIGHT: usize = 4;

/// What one round asks for, in path order.
struct Wanted {
    items: Vec<Item>,
    bare: Vec<Item>,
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
    /// `bare` are those of them below which all is lost, and the nodes there come too.
    pub async fn fetch(
        &mut self,
        scope: &Scope,
        root: B256,
        wanted: &[Item],
        bare: &[Item],
    ) -> Result<B256Map<Vec<u8>>, Error> {
        let in_path_order = |items: &[Item]| {
            let mut items = items.to_vec();
            items.sort_by(Item::cmp_place);
            items
        };
        let (items, bare) = (in_path_order(wanted), in_path_order(bare));
        let wanted = &Wanted { items, bare };
        tokio::select! {
            fetched = self.fetch_from_all(scope, root, wanted) => Ok(fetched.values),
            () = scope.cancelled() => Err(Error::INTERRUPTED),
        }
    }

    async fn fetch_from_all(&mut self, scope: &Scope, root: B256, wanted: &Wanted) -> Fetched {
        let mut fetched = Fetched::default();
        if wanted.items.is_empty() || !self.has_any() {
            return fetched;
        }
        let mut roots = vec![root];
        if let Some(newer_root) = &self.newer_root {
            roots.extend(newer_root().await);
        }
        for source in std::mem::take(&mut self.sources) {
            match self.fetch_from(scope, &*source, &roots, wanted, &mut fetched).await {
                Ok(()) => self.sources.push(source),
                Err(error) => {
                    let trouble = printable(format!("{}: {error}", source.name()).chars());
                    warn!("giving up on the peer {trouble}");
                    self.trouble.push(trouble);
                }
            }
        }
        if let Some(pool) = self.pool.clone()
            && let Err(error) = self.fetch_from(scope, &*pool, &roots, wanted, &mut fetched).await
        {
            warn!("giving up on Ethereum peers: {}", printable(error.to_string().chars()));
            self.give_up_table();
        }
        fetched
    }

    async fn fetch_from(
        &self,
        scope: &Scope,
        source: &dyn NodeSource,
        roots: &[B256],
        wanted: &Wanted,
        fetched: &mut Fetched,
    ) -> Result<(), FetchError> {
        for kind in [Kind::Code, Kind::Node] {
            for root in roots {
                if kind == Kind::Node {
                    fetch_ranges(scope, source, *root, &wanted.bare, fetched).await?;
                }
                let mut lacking = wanted.items.clone();
                lacking
                    .retain(|item| item.kind == kind && !fetched.values.contains_key(&item.hash));
                self.fetch_items(source, *root, &lacking, fetched).await?;
            }
        }
        Ok(())
    }

    /// A reply may be cut short, so it asks again for as long as that helps.
    async fn fetch_items(
        &self,
        source: &dyn NodeSource,
        root: B256,
        items: &[Item],
        fetched: &mut Fetched,
    ) -> Result<(), FetchError> {
        let ask = async |batch: Vec<Item>| {
            let request = Request::new(root, batch);
            let reply = patiently(self.patience, || source.fetch(request.clone())).await;
            (request.items, reply)
        };
        let mut waiting = items.chunks(ITEMS_PER_REQUEST);
        let mut asked = FuturesUnordered::new();
        while !fetched.is_full() {
            let room = IN_FLIGHT - asked.len();
            asked.extend(waiting.by_ref().take(room).map(|batch| ask(batch.to_vec())));
            let Some((mut batch, reply)) = asked.next().await else { break };
            let mut hashes: HashSet<B256> = batch.iter().map(|item| item.hash).collect();
            let count = batch.len();
            for value in reply? {
                let hash = keccak256(&value);
                if hashes.remove(&hash) {
                    fetched.insert(hash, value.to_vec());
                }
            }
            batch.retain(|item| hashes.contains(&item.hash));
            if (1..count).contains(&batch.len()) {
                asked.push(ask(batch));
            }
        }
        Ok(())
    }
}
