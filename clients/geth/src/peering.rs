//! What a stopped geth's files say of its chain and its peers, for a repair that needs peers.

use std::path::Path;

use reknit_chain::{BlockId, Part, Pointer, keys};
use reknit_devp2p::{Bootnode, Chain};
use reknit_driver::Error;
use reknit_kv::{KeyRange, Snapshot};
use reknit_lsm::{Database, is_database};
use reknit_trie::B256;

/// `n:`, a node's id and `:v4`. Longer keys hold times and counts.
const NODE_KEY_LEN: usize = 2 + 32 + 3;

/// The chain whose peers can mend this database, unless the records of it are lost. Blocks.
pub fn chain_of(database: &dyn Snapshot) -> Result<Option<Chain>, Error> {
    let genesis =
        database.get(&keys::canonical(0))?.and_then(|hash| B256::try_from(&hash[..]).ok());
    let height = head_number(database)?.unwrap_or(0);
    // The configuration's key names the genesis too, so either record will do.
    let mut configs = database.cursor(&KeyRange::under(keys::CONFIG_PREFIX));
    while let Some((key, config)) = configs.next()? {
        if let Ok(named) = B256::try_from(key.strip_prefix(keys::CONFIG_PREFIX).unwrap_or_default())
            && genesis.is_none_or(|genesis| genesis == named)
        {
            return Ok(Some(Chain::with_config(named, config).at_height(height)));
        }
    }
    Ok(genesis.map(|genesis| Chain::new(genesis).at_height(height)))
}

fn head_number(database: &dyn Snapshot) -> Result<Option<u64>, Error> {
    let Some(hash) = Pointer::LastBlock.read(database)? else { return Ok(None) };
    let number = database.get(&keys::of(Part::Number, BlockId { number: 0, hash }))?;
    Ok(number.and_then(|number| number.try_into().ok()).map(u64::from_be_bytes))
}

/// Some of the nodes that geth has kept in `nodes`, beside the folder `chaindata`. Blocks.
pub fn known_peers(chaindata: &Path) -> Result<Vec<Bootnode>, reknit_lsm::Error> {
    let folder = chaindata.with_file_name("nodes");
    if !is_database(&folder) {
        return Ok(Vec::new());
    }
    let database = Database::open(&folder)?;
    let mut entries = database.cursor(b"n:", b"n;");
    let mut records: Vec<Vec<u8>> = Vec::new();
    while let Some((key, record)) = entries.next()? {
        if key.len() == NODE_KEY_LEN && key.ends_with(b":v4") {
            records.push(record.to_vec());
        }
    }
    Ok(Bootnode::choose_among(&records))
}
