//! A walk of a client's database with one get for each node, which stops after a sample.

use std::path::Path;
use std::time::Instant;

use alloy_primitives::map::B256Set;
use anyhow::{Context, Result, anyhow};
#[cfg(feature = "rocksdb")]
use reknit::check::fukuii::testing::{Fukuii, Wrapper};
use reknit::heal::testing::for_each_child;
use reknit::heal::{B256, Item, Kind, StoreError};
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
