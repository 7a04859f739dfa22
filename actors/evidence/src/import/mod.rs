//! From a batch's bytes to the pool, within a budget of disk, memory and threads.

mod budget;
mod spool;
mod worker;

use std::path::Path;
use std::sync::Arc;

use actix::Addr;
pub(crate) use budget::{Budget, Resource};
pub(crate) use spool::{Spool, SpoolFile, Spooled};
pub(crate) use worker::{Imported, verify};

use crate::Pool;
use crate::handle::Env;

/// What importing and exporting need.
#[derive(Clone)]
pub(crate) struct Services {
    pub env: Env,
    pub pool: Addr<Pool>,
    pub budget: Addr<Budget>,
    /// Where spool files take their space.
    pub folder: Arc<Path>,
}
