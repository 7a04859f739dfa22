//! The evidence that is held: in memory under a quota, and written through to parity-db.

pub(crate) mod actor;
pub(crate) mod bucket;
pub(crate) mod claims;
pub(crate) mod delivery;
pub(crate) mod messages;
mod standing;
mod state;
pub(crate) mod store;
