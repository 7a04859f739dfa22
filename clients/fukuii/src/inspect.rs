//! Which state a Fukuii database holds, and in which pruning mode.

use std::str::FromStr;

use alloy_primitives::{B256, keccak256};
use reknit_driver::Error;
use reknit_kv::KeyRange;

use crate::database::{APP_STATE, Database, HEADERS, HEIGHTS, NODES, REQUIRED};
use crate::error::NoState;
use crate::pickle::{self, Unpickler};
use crate::wrapper::Wrapper;

/// The nodes whose wrappers decide the mode, so that no damaged one does.
const SAMPLE_LEN: usize = 1000;
/// Newer versions can keep the trie by path: in this family, or under this key of the app state.
const NODES_BY_PATH: &str = "t";
const LAYOUT_KEY: &str = "state.layout";

#[derive(Debug, Clone, Copy)]
pub struct State {
    pub root: B256,
    pub number: u64,
    pub wrapper: Wrapper,
}

pub fn inspect(database: &Database) -> Result<Result<State, NoState>, Error> {
    if !REQUIRED.iter().all(|family| database.has(family)) {
        return Ok(Err(NoState::NotFukuii));
    }
    if is_by_path(database)? {
        return Ok(Err(NoState::NewerLayout));
    }
    let best: u64 = app_state(database, "BestBlockNumber")?.unwrap_or(0);
    let head = match snap_pivot(database, best)? {
        Some(pivot) => Some(pivot),
        None => root_of_block(database, best)?.map(|root| (root, best)),
    };
    let Some((root, number)) = head else { return Ok(Err(NoState::NoBestBlock)) };
    let Some(wrapper) = wrapper(database)? else { return Ok(Err(NoState::NoNodes)) };
    Ok(Ok(State { root, number, wrapper }))
}

fn app_state<T: FromStr>(database: &Database, key: &str) -> Result<Option<T>, Error> {
    let value = database.get(APP_STATE, key.as_bytes())?;
    Ok(value.and_then(|text| str::from_utf8(&text).ok()?.parse().ok()))
}

fn is_by_path(database: &Database) -> Result<bool, Error> {
    let mut is_by_path = database.get(APP_STATE, LAYOUT_KEY.as_bytes())?.is_some();
    database.scan(NODES_BY_PATH, &KeyRange::ALL, &mut |_, _| {
        is_by_path = true;
        false
    })?;
    Ok(is_by_path)
}

/// The root and number that a snap sync is fetching, unless it is over or was given up.
fn snap_pivot(database: &Database, best: u64) -> Result<Option<(B256, u64)>, Error> {
    for key in ["SnapSyncDone", "FastSyncDone"] {
        if app_state(database, key)? == Some(true) {
            return Ok(None);
        }
    }
    let root = app_state(database, "SnapSyncStateRoot")?;
    let pivot = app_state(database, "SnapSyncPivotBlock")?.unwrap_or(0);
    if best > pivot {
        return Ok(None);
    }
    Ok(root.map(|root| (root, pivot)))
}

/// Fukuii can move its best number without its best hash, so the header's own number decides.
fn root_of_block(database: &Database, number: u64) -> Result<Option<B256>, Error> {
    let number = pickle::big_int(number);
    let best: Option<B256> = app_state(database, "BestBlockHash")?;
    let canonical = database.get(HEIGHTS, &number)?;
    for hash in best.map(|hash| hash.to_vec()).into_iter().chain(canonical) {
        let header = database.get(HEADERS, &hash)?.unwrap_or_default();
        if let Some((root, _)) = root_and_number(&header).filter(|(_, own)| *own == number) {
            return Ok(Some(root));
        }
    }
    Ok(None)
}

/// The fourth and the ninth of a header's fields, which are in Ethereum's order.
fn root_and_number(header: &[u8]) -> Option<(B256, &[u8])> {
    let mut header = Unpickler::object(header)?;
    let mut fields = std::iter::from_fn(|| header.bytes());
    let root = B256::try_from(fields.nth(3)?).ok()?;
    Some((root, fields.nth(4)?))
}

/// The database does not record its mode. None if no node shows it.
fn wrapper(database: &Database) -> Result<Option<Wrapper>, Error> {
    let mut votes = [0; Wrapper::ALL.len()];
    database.scan(NODES, &KeyRange::default(), &mut |key, stored| {
        for (wrapper, votes) in Wrapper::ALL.iter().zip(&mut votes) {
            *votes += usize::from(wrapper.node(stored).is_some_and(|node| keccak256(node) == key));
        }
        votes.iter().sum::<usize>() < SAMPLE_LEN
    })?;
    let seen = Wrapper::ALL.into_iter().zip(votes).filter(|(_, votes)| *votes > 0);
    Ok(seen.max_by_key(|(_, votes)| *votes).map(|(wrapper, _)| wrapper))
}

#[cfg(test)]
mod tests {
    use alloy_primitives::hex;

    use super::*;

    /// The bytes are what boopickle 1.4.0 gives for a class of the same fields.
    #[test]
    fn a_header_is_read_as_boopickle_writes_it() {
        let hash = |byte: &str| format!("20000000{}", byte.repeat(32));
        let hashes = ["01", "02", "04", "05", "06"].map(hash);
        let (early, late) = (hashes[..2].concat(), hashes[2..].concat());
        let (miner, bloom) = ("03".repeat(20), "00".repeat(256));
        let numbers = "030000000200000400000001789640030000007a12000100000000e000f15365";
        let header = format!("00{early}14000000{miner}{late}00010000{bloom}{numbers}");
        let header = hex::decode(header).unwrap();
        let number = pickle::big_int(24_680_000);
        assert_eq!(root_and_number(&header), Some((B256::repeat_byte(4), &number[..])));
        assert_eq!(root_and_number(&header[..400]), None);
    }
}
