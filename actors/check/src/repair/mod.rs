//! Mends a stopped geth's database in place.
//!
//! [`Held::open`] takes geth's locks. [`Held::plan`] checks the database and works out every new
//! value, in reknit's own data directory. Only [`Plan::apply`] writes in geth's, and
//! [`Held::undo`] takes that back.

mod chain;
mod client;
mod exchange;
mod graft;
mod head;
mod held;
mod losses;
mod mending;
mod passes;
mod patch;
pub(crate) mod peers;
mod plan;
mod round;
pub(crate) mod spares;
mod step;
mod summary;
mod verdict;

pub use client::Plan;
pub use held::Held;
pub use losses::{Index, LostKeys};
pub use peers::NewerRoot;
pub use plan::Sources;
pub use step::Step;
pub use summary::Summary;
