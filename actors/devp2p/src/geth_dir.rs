//! What a stopped geth's files say of its chain and its peers.

use std::io;
use std::path::Path;

use alloy_primitives::B256;
use rand::seq::SliceRandom;
use reknit_lsm::{Database, is_database};

use crate::bootnode::{Bootnode, Start};
use crate::chain::Chain;
use crate::discovery::Node;

const GENESIS_HASH: &[u8] = b"h\0\0\0\0\0\0\0\0n";
const CONFIG_PREFIX: &[u8] = b"ethereum-config-";
const AFTER_CONFIGS: &[u8] = b"ethereum-config.";
/// `n:`, an id and `:v4`. Longer keys hold times and counts.
const NODE_KEY_LEN: usize = 2 + 32 + 3;
/// A few that answer are enough to find all others.
const MAX_KNOWN_NODES: usize = 256;

impl Chain {
    /// The chain of a geth's database, unless that record is lost. Blocks.
    #[doc(hidden)]
    pub fn of_geth(database: &Database) -> Result<Option<Self>, reknit_lsm::Error> {
        let genesis = database.get(GENESIS_HASH)?.and_then(|hash| B256::try_from(&hash[..]).ok());
        let height = head_number(database)?.unwrap_or(0);
        // The configuration's key names the genesis too, so either record will do.
        let mut configs = database.cursor(CONFIG_PREFIX, AFTER_CONFIGS);
        while let Some((key, config)) = configs.next()? {
            if let Ok(named) = B256::try_from(key.strip_prefix(CONFIG_PREFIX).unwrap_or_default())
                && genesis.is_none_or(|genesis| genesis == named)
            {
                return Ok(Some(Self { height, ..Self::with_config(named, config) }));
            }
        }
        Ok(genesis.map(|genesis| Self { height, ..Self::new(genesis) }))
    }
}

impl Bootnode {
    /// Some of the nodes that geth has kept in `nodes`, beside the folder `chaindata`. Blocks.
    pub fn known_to_geth(chaindata: &Path) -> io::Result<Vec<Self>> {
        let folder = chaindata.with_file_name("nodes");
        if !is_database(&folder) {
            return Ok(Vec::new());
        }
        let mut nodes = read_nodes(&folder).map_err(io::Error::other)?;
        nodes.shuffle(&mut rand::rng());
        // geth keeps the nodes of all chains alike.
        nodes.sort_by_key(|node| !node.offer.has_snap());
        nodes.truncate(MAX_KNOWN_NODES);
        Ok(nodes.into_iter().map(|node| Self(Start::Record(node))).collect())
    }
}

fn head_number(database: &Database) -> Result<Option<u64>, reknit_lsm::Error> {
    let Some(hash) = database.get(b"LastBlock")? else { return Ok(None) };
    let number = database.get(&[b"H", &hash[..]].concat())?;
    Ok(number.and_then(|number| number.try_into().ok()).map(u64::from_be_bytes))
}

fn read_nodes(folder: &Path) -> Result<Vec<Node>, reknit_lsm::Error> {
    let database = Database::open(folder)?;
    let mut entries = database.cursor(b"n:", b"n;");
    let mut nodes = Vec::new();
    while let Some((key, record)) = entries.next()? {
        if key.len() == NODE_KEY_LEN && key.ends_with(b":v4") {
            nodes.extend(Node::from_stored(record));
        }
    }
    Ok(nodes)
}
