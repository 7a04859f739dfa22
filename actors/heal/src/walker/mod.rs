//! Carries out one request: turns what readers and fetchers bring into commits, and hands out work.
//!
//! It makes every write to the store, and tells the checkpoint what happened; what that proves
//! is the checkpoint's to say. A [`Walker`] knows no actor, socket or clock. Its methods block, and
//! run one at a time.

mod absorb;
mod changes;
mod close;
mod graft;
mod open;
mod pivot;
mod state;
mod step;

pub(crate) use self::absorb::Input;
pub(crate) use self::close::{Closed, amend};
pub(crate) use self::state::{Progress, Walker};
pub(crate) use self::step::Output;
