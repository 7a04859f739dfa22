//! geth's database as `debug_dbGet` shows it: its keys, its scheme and the state on disk.

use std::time::Duration;

use alloy_primitives::{Address, B256, Bytes, U64, keccak256};
use reknit_heal::{Item, Keying, Kind};
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::Url;

use crate::rpc::Rpc;
use crate::{Cause, Error, Explanation};

/// geth takes 1,000 calls in a batch, and one is kept for the root.
pub(crate) const KEYS_PER_BATCH: usize = 999;
/// An endpoint that fails at first contact is more likely mistyped than busy.
pub(crate) const FIRST_PATIENCE: Duration = Duration::from_secs(4);
/// Long enough to sit out a rate limit or a restart of geth.
const PATIENCE: Duration = Duration::from_secs(300);

/// The path scheme's key of the account trie's root node.
const ROOT_KEY: &[u8] = b"A";
/// Only the path scheme writes this key.
const STATE_ID_KEY: &[u8] = b"LastStateID";
/// Holds 1 from the start of a snap sync until its state is complete.
const SNAP_SYNC_KEY: &[u8] = b"SnapSyncStatus";
/// The hash of the newest header, which geth keeps when it sets its head block back.
const LAST_HEADER_KEY: &[u8] = b"LastHeader";

#[derive(Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum SyncStatus {
    /// geth also reports progress while it merely builds indexes.
    Progress {
        current_block: U64,
        highest_block: U64,
    },
    Idle(IgnoredAny),
}

/// The state that a running geth has on disk.
#[derive(Debug, Clone)]
pub(crate) struct RpcState {
    rpc: Rpc,
    pub scheme: Keying,
    pub root: B256,
}

impl RpcState {
    /// Finds the scheme and the root, and refuses a geth whose holes would mean nothing.
    pub async fn inspect(url: &Url, first_patience: Duration) -> Result<Self, Error> {
        let rpc = Rpc::new(url)?.with_patience(first_patience);
        let (scheme, root) = find_state(&rpc).await?;
        Ok(Self { rpc: rpc.with_patience(PATIENCE), scheme, root })
    }

    /// Fails unless geth still stands at the same state.
    pub async fn check_unmoved(&self) -> Result<(), Error> {
        match find_state(&self.rpc).await {
            Ok(state) if state == (self.scheme, self.root) => Ok(()),
            Ok(_) | Err(Error::NotOnDisk(_)) => Err(Error::Moved(self.root)),
            Err(error) => Err(error),
        }
    }

    /// The root of the head block, if geth can open that state.
    pub async fn usable_head(&self) -> Result<Option<B256>, Error> {
        let head = self.rpc.head().await?.state_root;
        if head == self.root {
            return Ok(Some(head));
        }
        let balance =
            self.rpc.batch::<IgnoredAny, _>("eth_getBalance", &[(Address::ZERO, "latest")]).await?;
        Ok(balance.iter().all(Result::is_ok).then_some(head))
    }

    /// Whether geth knows headers beyond its head block, as it does after it lost a head's state.
    pub async fn was_set_back(&self) -> Result<bool, Error> {
        let Some(hash) = self.get([LAST_HEADER_KEY.to_vec()]).await?.pop().flatten() else {
            return Ok(false);
        };
        let number = self.get([[b"H", &hash[..]].concat()]).await?.pop().flatten();
        let number = number.and_then(|number| U64::try_from_be_slice(&number));
        Ok(number > Some(self.rpc.head().await?.number))
    }

    /// The key under which geth keeps `item`.
    pub fn key(&self, item: &Item) -> Vec<u8> {
        match (item.kind, self.scheme, item.owner) {
            (Kind::Code, ..) => [b"c", item.hash.as_slice()].concat(),
            (Kind::Node, Keying::Hash, _) => item.hash.to_vec(),
            (Kind::Node, Keying::Path, None) => [ROOT_KEY, &item.path.to_vec()].concat(),
            (Kind::Node, Keying::Path, Some(owner)) => {
                [b"O", owner.as_slice(), &item.path.to_vec()].concat()
            }
        }
    }

    /// What geth holds for each of `items`, sound or not.
    pub async fn read(&self, items: &[Item]) -> Result<Vec<Option<Bytes>>, Error> {
        let mut values = self.get(items.iter().map(|item| self.key(item))).await?;
        // Old databases keep code under its bare hash.
        let absent_code = |at: &usize| items[*at].kind == Kind::Code && values[*at].is_none();
        let retried: Vec<_> = (0..items.len()).filter(absent_code).collect();
        let old = self.get(retried.iter().map(|at| items[*at].hash.to_vec())).await?;
        retried.into_iter().zip(old).for_each(|(at, value)| values[at] = value);
        Ok(values)
    }

    /// The values of raw keys.
    pub async fn get(
        &self,
        keys: impl IntoIterator<Item = Vec<u8>>,
    ) -> Result<Vec<Option<Bytes>>, Error> {
        let keys: Vec<_> = keys.into_iter().collect();
        let mut values = Vec::with_capacity(keys.len());
        for keys in keys.chunks(KEYS_PER_BATCH) {
            // A new state overwrites the old one in place, and would read as a mass of holes.
            // geth answers in order, so a root read last vouches for the reads before it.
            let guard = (self.scheme == Keying::Path).then_some(ROOT_KEY);
            values.extend(get(&self.rpc, keys.iter().map(Vec::as_slice).chain(guard)).await?);
            if guard.is_some() && values.pop().flatten().map(keccak256) != Some(self.root) {
                return Err(Error::Moved(self.root));
            }
        }
        Ok(values)
    }
}

async fn find_state(rpc: &Rpc) -> Result<(Keying, B256), Error> {
    if let Some(SyncStatus::Progress { current_block, highest_block }) =
        rpc.call("eth_syncing", [(); 0]).await?
        && current_block < highest_block
    {
        return Err(Error::Syncing);
    }
    let head = rpc.head().await?.state_root;
    let values = get(rpc, [SNAP_SYNC_KEY, ROOT_KEY, STATE_ID_KEY, head.as_slice()]).await?;
    match &values[..] {
        [Some(snap_sync), ..] if snap_sync[..] == [1] => Err(Error::Syncing),
        [_, Some(root_node), state_id, _] => {
            let root = keccak256(root_node);
            // geth records the id of each state that it writes, so an altered root node has none.
            let has_advanced = state_id.as_ref().is_some_and(|id| id.iter().any(|byte| *byte != 0));
            if has_advanced && get(rpc, [&[b"L", root.as_slice()].concat()[..]]).await? == [None] {
                return Err(Error::RootLost);
            }
            Ok((Keying::Path, root))
        }
        [_, None, Some(_), _] => Err(Error::RootLost),
        [.., Some(_)] => Ok((Keying::Hash, head)),
        _ => Err(Error::NotOnDisk(head)),
    }
}

async fn get(
    rpc: &Rpc,
    keys: impl IntoIterator<Item = &[u8]>,
) -> Result<Vec<Option<Bytes>>, Error> {
    let params: Vec<_> = keys.into_iter().map(|key| [Bytes::copy_from_slice(key)]).collect();
    let judge = |answer: Result<Bytes, String>| match answer {
        Ok(value) => Ok(Some(value)),
        Err(message) => match message.as_str() {
            "pebble: not found" | "leveldb: not found" | "not found" => Ok(None),
            _ if Explanation::of(&message).cause() == Some(Cause::EngineFiles) => {
                Err(Error::Engine(message))
            }
            _ => Err(Error::Read(message)),
        },
    };
    rpc.batch("debug_dbGet", &params).await?.into_iter().map(judge).collect()
}
