//! The signed roster: a chain of certified records, and the votes that may change it.

pub(crate) mod ballot;
pub(crate) mod bundle;
pub(crate) mod chain;
pub(crate) mod claim;
pub(crate) mod conflict;
pub(crate) mod freeze;
pub(crate) mod freeze_vote;
mod key;
pub(crate) mod record;
pub(crate) mod redeal;
pub(crate) mod unstored;
