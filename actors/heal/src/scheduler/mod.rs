//! All of the healer's decisions: which request runs, what works on it next, and who is answered.
//!
//! It takes [`Event`]s and gives [`Action`]s. It knows no actor, and touches no store, socket or
//! clock.

mod action;
mod gate;
mod job;
mod machine;
mod pulse;
mod results;
mod run;
mod status;
#[cfg(test)]
mod tests;

pub(crate) use self::action::{Action, Epoch, Event, Fault, Reading};
pub(crate) use self::job::{Done, Job};
pub(crate) use self::machine::Scheduler;
