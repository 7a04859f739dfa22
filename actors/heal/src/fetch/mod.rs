//! Decides which peer is asked for what, and judges the replies. No socket or clock is in here.

mod bare;
mod peer;
mod planner;
mod ranges;
mod reply;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use bare::{FetchedRange, Verdict};
pub(crate) use planner::{Assignment, Planner};
pub(crate) use reply::{Answer, Matched};
pub(crate) use table::{PeerTable, SourceId};
