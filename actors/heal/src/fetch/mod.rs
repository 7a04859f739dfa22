//! Decides which peer is asked for what, and judges the replies. No socket or clock is in here.

mod peer;
mod planner;
mod reply;

pub(crate) use planner::{Job, Planner};
pub(crate) use reply::{Answer, Matched};
