//! Hands a repair to the code for its client.

use reknit_supervise::Scope;

use super::held::Held;
use super::plan;
use super::sources::Sources;
use super::summary::Summary;
use crate::error::Error;
#[cfg(feature = "rocksdb")]
use crate::fukuii;
use crate::setup::Setup;

/// A repair that is worked out, and of which nothing is written yet.
pub struct Plan(Client);

enum Client {
    Geth(Box<plan::Plan>),
    #[cfg(feature = "rocksdb")]
    Fukuii(Box<fukuii::Plan>),
}

impl Held {
    /// Checks the database, and works out what to write. It needs a running actix system, and
    /// fails with [`Error::Interrupted`] if `scope` is cancelled.
    pub async fn plan(self, scope: &Scope, setup: Setup, sources: Sources) -> Result<Plan, Error> {
        #[cfg(feature = "rocksdb")]
        if reknit_lsm::is_rocksdb(self.folder()) {
            let plan = fukuii::Plan::new(self, scope, setup, sources).await?;
            return Ok(Plan(Client::Fukuii(Box::new(plan))));
        }
        let plan = self.plan_for_geth(scope, setup, sources).await?;
        Ok(Plan(Client::Geth(Box::new(plan))))
    }
}

impl Plan {
    /// What it will write, and what will be left.
    pub fn summary(&self) -> &Summary {
        match &self.0 {
            Client::Geth(plan) => plan.summary(),
            #[cfg(feature = "rocksdb")]
            Client::Fukuii(plan) => &plan.summary,
        }
    }

    /// Writes nothing, and releases the database. What was found is then what is left.
    pub async fn discard(self) -> Result<Summary, Error> {
        match self.0 {
            Client::Geth(plan) => plan.discard().await,
            #[cfg(feature = "rocksdb")]
            Client::Fukuii(plan) => plan.discard().await,
        }
    }

    /// Exchanges the files, and checks the new ones and every place that had a fault.
    pub async fn apply(self) -> Result<Summary, Error> {
        match self.0 {
            Client::Geth(plan) => plan.apply().await,
            #[cfg(feature = "rocksdb")]
            Client::Fukuii(plan) => plan.apply().await,
        }
    }
}
