//! Puts new files in a client's databases and folders, all together or not at all, and undoes that.
//!
//! An [`Exchange`] writes a [`ChangeSet`] to staging directories, and then only renames. At every
//! moment, also after a kill or a power cut, one of these holds:
//!
//! - the client finds all the old files;
//! - it finds all the new files;
//! - it is *barred* from every database, because a directory has the name of the lock file.
//!
//! Finishing or undoing the exchange again leads out of any such state.
//!
//! This crate serves reknit's other crates. Only what they re-export is a stable interface.

mod bar;
mod changes;
mod database;
mod disk;
mod error;
mod exchange;
mod folder;
mod location;
mod owner;
mod prepare;
mod record;
mod scratch;
mod staging;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod trace;

pub use changes::{ChangeSet, NewFiles};
pub use error::Error;
pub use exchange::Exchange;
pub use owner::Owner;
pub use record::Phase;
