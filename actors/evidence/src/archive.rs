//! The pool without a network: import, export and list.

use bytes::Bytes;
use reknit_store::DataDir;
use reknit_supervise::Scope;
use serde::Serialize;

use crate::env::Env;
use crate::error::Error;
use crate::format::item::encode_entry;
use crate::import::services::Services;
use crate::import::{Budget, Imported};
use crate::pool::actor::Pool;
use crate::pool::bucket::Holding;
use crate::pool::messages::{GetPoolStatus, Progress, Snapshot};
use crate::report::{PoolStatus, Tally};
use crate::setup::Setup;

/// The pool as one `QuorumState`.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// Its items: one for every 128 uncommitted attestations of a bucket.
    pub items: u64,
    /// Its attestations.
    pub attestations: u64,
    /// Its protobuf.
    #[serde(skip)]
    pub state: Vec<u8>,
}

/// A handle on the pool. It is closed by shutting down the scope in which it was opened.
#[derive(Clone)]
pub struct Archive {
    pub(crate) services: Services,
    scope: Scope,
}

impl Archive {
    /// Opens the pool alone: nothing is collected, served or delivered.
    pub async fn open(scope: &Scope, datadir: &DataDir, setup: Setup) -> Result<Self, Error> {
        setup.config.check()?;
        let env = Env::new(setup);
        let (pool, folder) = Pool::open(scope, datadir, env.clone()).await?;
        let budget = scope.supervise(Budget::new(&env.config));
        Ok(Self {
            services: Services { env, pool, budget, folder: folder.into() },
            scope: scope.clone(),
        })
    }

    /// Reads the active set from the host, for quorum and eviction. A running part does this at
    /// each tick.
    pub async fn refresh_active_set(&self) -> Result<(), Error> {
        self.services.env.read_active_set().await?;
        Ok(())
    }

    /// Imports a `QuorumState` as if a peer had sent it. If it is malformed, nothing is imported.
    /// Call it on the actors' thread.
    pub async fn import(&self, state: Vec<u8>) -> Result<Tally, Error> {
        let progress = Progress::default();
        match self.services.import(&self.scope, Bytes::from(state), None, progress.clone()).await? {
            Imported::Whole => Ok(*progress.borrow()),
            Imported::Incomplete(cause) => Err(cause),
        }
    }

    /// Everything uncommitted.
    pub async fn export(&self) -> Result<Exported, Error> {
        let buckets = self.services.pool.send(Snapshot).await?;
        let encode = move || {
            let mut exported = Exported::default();
            for item in buckets.iter().flat_map(|bucket| bucket.served_items()) {
                exported.items += 1;
                exported.attestations += item.attestations.len() as u64;
                encode_entry(item.subject.kind(), &item.encode(), &mut exported.state);
            }
            exported
        };
        Ok(self.scope.blocking("encode pool", encode).await?)
    }

    /// Every bucket, by kind.
    pub async fn list(&self) -> Result<Vec<Holding>, Error> {
        let buckets = self.services.pool.send(Snapshot).await?;
        let set = self.services.env.active_set();
        let list = move || buckets.iter().map(|bucket| bucket.holding(set.as_deref())).collect();
        Ok(self.scope.blocking("list pool", list).await?)
    }

    /// The pool's size and totals.
    pub async fn status(&self) -> Result<PoolStatus, Error> {
        Ok(self.services.pool.send(GetPoolStatus).await?)
    }

    /// After the scope has been shut down: whether every write reached the disk.
    pub fn closed_cleanly(&self) -> Result<(), Error> {
        self.services
            .env
            .lost_writes
            .borrow()
            .clone()
            .map_or(Ok(()), |cause| Err(Error::Unsaved(cause)))
    }
}
