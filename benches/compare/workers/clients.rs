//! Walks of a client's database with one get for each node, which stop after a sample.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alloy_primitives::map::B256Set;
use anyhow::{Context, Result, anyhow};
#[cfg(feature = "rocksdb")]
use reknit::check::fukuii::testing::{Fukuii, Wrapper};
use reknit::heal::testing::for_each_child;
use reknit::heal::{
    B256, Config, Heal, Healer, Healing, Item, Keying, Kind, NodeReader, Overlay, ParityStore,
    StoreError,
};
use reknit::supervise::Scope;
use serde_json::{Value, json};

const SAMPLE_NODES: u64 = 200_000;

enum Client {
    Geth(reknit_lsm::Database),
    #[cfg(feature = "rocksdb")]
    Fukuii(Fukuii),
}

impl Client {
    fn open(database: &Path) -> Result<Self> {
        #[cfg(feature = "rocksdb")]
        if reknit_lsm::is_rocksdb(database) {
            let datadir = database.parent().context("no data directory")?;
            return Ok(Self::Fukuii(Fukuii::open(datadir, Wrapper::Basic)));
        }
        Ok(Self::Geth(reknit_lsm::Database::open(database)?))
    }

    fn get(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        match self {
            Self::Geth(database) => {
                let prefix: &[u8] = if item.kind == Kind::Code { b"c" } else { b"" };
                Ok(database.get(&[prefix, item.hash.as_slice()].concat())?)
            }
            #[cfg(feature = "rocksdb")]
            Self::Fukuii(fukuii) => Ok(fukuii.get(item)),
        }
    }
}

impl NodeReader for Client {
    fn keying(&self) -> Keying {
        Keying::Hash
    }

    fn values(&self, items: &[Item]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        items.iter().map(|item| self.get(item)).collect()
    }
}

/// Depth first on one thread, with no keccak.
pub fn serial(database: &Path, root: B256) -> Result<Value> {
    let client = Client::open(database)?;
    let began = Instant::now();
    let (mut stack, mut visited, mut nodes) = (vec![Item::root(root)], B256Set::default(), 0);
    while let Some(item) = stack.pop().filter(|_| nodes < SAMPLE_NODES) {
        let value = client.get(&item).map_err(|error| anyhow!(error))?.context("a hole")?;
        let siblings = stack.len();
        for_each_child(&item, &value, |child| {
            stack.extend(visited.insert(child.hash).then_some(child))
        });
        // The fixtures are written in path order, so the last paths lie together in level 0.
        stack[siblings..].reverse();
        nodes += u64::from(item.kind == Kind::Node);
    }
    Ok(json!({"nodes_read": nodes, "seconds": began.elapsed().as_secs_f64()}))
}

/// The real healer with a check's settings, on a store that does not ask for sorted levels.
pub async fn unsorted(database: &Path, root: B256, journal: ParityStore) -> Result<Value> {
    let store = Overlay::new(Arc::new(Client::open(database)?), Arc::new(journal));
    let mut config = Config::default();
    config.readers = 2 * std::thread::available_parallelism()?.get();
    config.chunk_size = 8192;
    let (scope, began) = (Scope::default(), Instant::now());
    let healer = Healing::from(Healer::start(&scope, Arc::new(store), config)?);
    let mut walk = Box::pin(healer.heal(Heal::verify(root)));
    let mut nodes = 0;
    while nodes < SAMPLE_NODES {
        nodes = match tokio::time::timeout(Duration::from_millis(20), &mut walk).await {
            Ok(report) => return Ok(json!({"nodes_read": report?.counts.nodes_read})),
            Err(_) => healer.status().await?.counts.nodes_read,
        };
    }
    let seconds = began.elapsed().as_secs_f64();
    scope.shutdown().await;
    Ok(json!({"nodes_read": nodes, "seconds": seconds}))
}

/// In the default pruning mode, with the levels as the writes leave them.
#[cfg(feature = "rocksdb")]
pub fn write_fukuii(datadir: &Path, accounts: u64) -> Value {
    std::fs::create_dir_all(datadir).expect("the folder is made");
    let mut fukuii = Fukuii::open(datadir, Wrapper::Basic);
    fukuii.writes.disable_wal(true);
    let sink = &mut |item, value: &[u8]| {
        fukuii.put(&item, Some(value));
        Ok::<(), std::convert::Infallible>(())
    };
    let Ok(state) = reknit_state::generate(accounts, 1, 0, sink, &mut drop);
    fukuii.add_block(1, state.root);
    fukuii.flush();
    json!({"root": state.root, "nodes": state.nodes})
}
