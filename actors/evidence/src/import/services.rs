//! The handles that importing and exporting share.

use std::path::Path;
use std::sync::Arc;

use actix::Addr;

use super::budget::Budget;
use crate::env::Env;
use crate::pool::actor::Pool;

/// What importing and exporting need.
#[derive(Clone)]
pub(crate) struct Services {
    pub env: Env,
    pub pool: Addr<Pool>,
    pub budget: Addr<Budget>,
    /// Where spool files take their space.
    pub folder: Arc<Path>,
}
