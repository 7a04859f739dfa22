//! Checks a stopped client's database by reading its files, and mends it in place.
//!
//! [`check`] says whether the client will start and keep what it has, and writes nothing in its
//! folders. [`repair`] mends what a check finds. [`explain`] reads the client's log. Each gives the
//! same verdict and next step as the command of that name.

mod registry;
pub mod repair;

use std::io::Read;

pub use reknit_besu as besu;
pub use reknit_driver::{
    Action, Config, Damage, DamageKind, Details, Engine, Error, FaultCounts, LogVerdict, NextStep,
    Only, Progress, Recognition, Report, Setup, Start, Term, Versions, files_named_in,
};
#[doc(hidden)]
pub use reknit_driver::{count, first_lines};
pub use reknit_fukuii as fukuii;
pub use reknit_geth as geth;
use reknit_supervise::Scope;

use crate::registry::CLIENTS;

/// Checks a client's files, and says whether it will start and keep what it has. The client must be
/// stopped, unless [`Setup::live`] is set.
///
/// Damage is a [`Report`], not an error. To interrupt it, cancel `scope` and go on awaiting: it
/// saves its progress and fails with [`Error::Interrupted`]. It needs a running actix system.
pub async fn check(scope: &Scope, setup: Setup) -> Result<Report, Error> {
    CLIENTS.check(scope, setup).await
}

/// Says what a line or a whole log of a client's shows. It needs no database, and blocks.
pub fn explain(log: impl Read) -> Result<LogVerdict, Error> {
    CLIENTS.explain(log)
}
