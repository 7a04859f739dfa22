//! A host whose answers come from the configuration.

use std::future::ready;

use futures::FutureExt;

use super::active_set::ActiveSet;
use super::interface::{Answer, Host};
use crate::pool::bucket::Holding;

/// A node that is always active, in an active set that never changes. It admits everything, and
/// leaves evidence in the pool, undelivered.
#[derive(Debug, Clone, Default)]
pub struct StaticHost(ActiveSet);

impl StaticHost {
    /// The host with this active set.
    pub fn new(active_set: ActiveSet) -> Self {
        Self(active_set)
    }
}

impl Host for StaticHost {
    fn is_active(&self) -> Answer<'_, bool> {
        ready(Ok(true)).boxed()
    }

    fn active_set(&self) -> Answer<'_, ActiveSet> {
        ready(Ok(self.0.clone())).boxed()
    }

    fn deliver(&self, _: Holding) -> Answer<'_, ()> {
        ready(Err("a static host takes no delivery".into())).boxed()
    }

    fn takes_delivery(&self) -> bool {
        false
    }
}
