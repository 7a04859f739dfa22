//! One bounded collection from peers for each activation.

mod attempt;
mod collector;
mod group;
mod journal;
mod rotation;
mod schedule;
mod state;

pub(crate) use collector::GetCollectorStatus;
pub use collector::{Collector, Tick};
pub use schedule::MAX_REQUESTS;
