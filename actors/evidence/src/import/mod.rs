//! From a batch's bytes to the pool, within a budget of disk, memory and threads.

mod budget;
pub(crate) mod services;
mod spool;
mod worker;

pub(crate) use budget::{Budget, Resource};
pub(crate) use spool::{Spool, SpoolFile, Spooled};
pub(crate) use worker::Imported;
