//! Reads and writes the checkpoint, and keeps the store free of records that it does not name.

mod staging;

use reknit_kv::CancellationToken;
use reknit_trie::B256;
use tracing::{info, warn};

pub use self::staging::Staging;
use crate::checkpoint::{CHECKPOINT_KEY, CURRENT_KEY, Checkpoint, Stored};
use crate::config::Config;
use crate::error::Error;
use crate::lists::purge;
use crate::store::{Batch, NodeStore, Table};

/// What is known of the store's checkpoint when a job begins.
#[derive(Debug, Default)]
pub enum Cached {
    /// Nothing: load it and audit its lists.
    #[default]
    Unknown,
    /// The last job left it so.
    Known(Box<Checkpoint>),
    /// It proved wrong, for this reason.
    Untrusted(String),
}

impl Cached {
    /// For a job to begin from. Distrust stays here until a job has acted on it.
    pub fn take(&mut self) -> Self {
        match self {
            Self::Untrusted(reason) => Self::Untrusted(reason.clone()),
            _ => std::mem::take(self),
        }
    }

    /// The checkpoint, with the store purged of all that it does not account for.
    pub fn resolve(
        self,
        store: &dyn NodeStore,
        config: &Config,
        cancel: &CancellationToken,
    ) -> Result<Checkpoint, Error> {
        let loaded = match self {
            Self::Known(checkpoint) => return Ok(*checkpoint),
            Self::Untrusted(reason) => Err(Error::Untrusted(reason)),
            Self::Unknown if config.persist => load_and_audit(store, cancel),
            Self::Unknown => {
                info!("[HEAL-RESTART] persistence is off, so no stored progress is used");
                Ok(None)
            }
        };
        let stored = match loaded {
            Ok(Some(stored)) => stored,
            Ok(None) => reset(store)?,
            Err(Error::Untrusted(reason)) => {
                warn!("[HEAL-RESTART] {reason}; falling back to a full walk");
                reset(store)?
            }
            Err(error) => return Err(error),
        };
        let checkpoint = Checkpoint::new(store.keying(), stored);
        purge_unused(store, &checkpoint)?;
        Ok(checkpoint)
    }
}

/// The stored checkpoint, if there is one. Fails unless its lists are stored as it counts them.
pub fn load_and_audit(
    store: &dyn NodeStore,
    cancel: &CancellationToken,
) -> Result<Option<Stored>, Error> {
    let stored = load(store)?;
    if let Some(walk) = stored.as_ref().and_then(Stored::walk) {
        for lists in walk.all_lists() {
            lists.audit(store, cancel)?;
        }
    }
    Ok(stored)
}

fn load(store: &dyn NodeStore) -> Result<Option<Stored>, Error> {
    let Some(value) = store.record(Table::Meta, CHECKPOINT_KEY)? else { return Ok(None) };
    let damaged = || Error::Untrusted("the checkpoint is damaged".into());
    Stored::decode(value).map(Some).ok_or_else(damaged)
}

/// A lost or damaged checkpoint counts as empty.
pub fn load_or_empty(store: &dyn NodeStore) -> Result<Stored, Error> {
    match load(store) {
        Err(Error::Untrusted(_)) => Ok(Stored::default()),
        loaded => Ok(loaded?.unwrap_or_default()),
    }
}

pub fn save(stored: &Stored, batch: &mut Batch) {
    batch.records.push((Table::Meta, CHECKPOINT_KEY.into(), Some(stored.encode())));
}

/// Stores an empty checkpoint, so that nothing stale is trusted later either.
fn reset(store: &dyn NodeStore) -> Result<Stored, Error> {
    let empty = Stored::default();
    let mut batch = Batch::default();
    save(&empty, &mut batch);
    store.apply(batch)?;
    Ok(empty)
}

/// Deletes every record that `checkpoint` does not account for.
pub fn purge_unused(store: &dyn NodeStore, checkpoint: &Checkpoint) -> Result<(), Error> {
    let skip_live = |key: &[u8]| {
        let generation = u64::from_be_bytes(*key.first_chunk()?);
        let is_live = checkpoint.generations().any(|live| live == generation);
        is_live.then(|| (generation + 1).to_be_bytes().to_vec())
    };
    purge(store, Table::Queue, Vec::new(), skip_live)?;
    purge(store, Table::Frontier, Vec::new(), skip_live)?;
    match checkpoint.stored().walk() {
        Some(walk) if walk.is_diffing() || walk.is_switching() => Ok(()),
        _ => staging::clear(store),
    }
}

/// The root that was last imported, generated or healed; failing that, the one being healed.
pub fn current_root(store: &dyn NodeStore) -> Result<Option<B256>, Error> {
    match last_whole_root(store)? {
        Some(root) => Ok(Some(root)),
        None => Ok(load_or_empty(store)?.latest_root()),
    }
}

/// The root that was last imported, generated or healed.
pub fn last_whole_root(store: &dyn NodeStore) -> Result<Option<B256>, Error> {
    let record = store.record(Table::Meta, CURRENT_KEY)?;
    Ok(record.and_then(|root| B256::try_from(root.as_slice()).ok()))
}

/// The root of a heal that is stored unfinished, if there is one.
///
/// A root whose top node was never found does not count: it may have been mistyped.
pub fn unfinished_root(store: &dyn NodeStore) -> Result<Option<B256>, Error> {
    Ok(load_or_empty(store)?.unfinished_root())
}
