//! Mends a stopped geth's database in place.
//!
//! [`Held::open`] takes geth's locks. [`Held::plan`] checks the database and works out every new
//! value, in reknit's own data directory. It then judges a preview of the result, and withholds a
//! plan that would leave less than there was. Only [`Plan::apply`] writes in geth's folders, and
//! [`Held::undo`] takes that back.

mod annexes;
mod chain;
mod client;
mod copies;
mod discard;
mod draft;
mod exchange;
mod genesis;
mod graft;
mod harm;
mod held;
mod losses;
mod mending;
mod old_states;
mod other_state;
mod passes;
mod patch;
pub(crate) mod peers;
mod plan;
mod round;
mod saved_blocks;
mod sources;
pub(crate) mod spares;
mod stages;
mod step;
mod summary;
mod verdict;

pub use client::Plan;
pub use discard::Discard;
pub use harm::Harm;
pub use held::Held;
pub use peers::NewerRoot;
pub use reknit_chain::Index;
pub use sources::Sources;
#[cfg(feature = "rocksdb")]
pub(crate) use sources::Tried;
pub use step::Step;
pub use summary::Summary;

pub use crate::note::LostKeys;
