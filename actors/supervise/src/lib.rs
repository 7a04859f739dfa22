//! Supervision, cancel-and-join and traced messages for actix actors.
//!
//! actix's `Supervisor` restarts an actor that stops, but a panic kills it for good. An actor
//! whose context is [`Ctx`] is started from a [`Scope`] instead:
//!
//! - [`Scope::supervise`] restarts it after a panic, behind the same `Addr`, once all that it
//!   started has ended;
//! - [`Scope::once`] runs it to one result and reports that, or its death, exactly once;
//! - [`Scope::forward`] feeds it events across its restarts;
//! - every message sent through a plain `Addr` or `Recipient` carries its [`Cause`].

#[doc(hidden)]
pub mod backoff;
mod census;
mod context;
mod died;
#[doc(hidden)]
pub mod duration;
mod forward;
mod observe;
mod once;
mod policy;
mod restart;
mod scope;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod seeds;
#[doc(hidden)]
pub mod text;
mod trace;

pub use census::{Census, GaveUp};
pub use context::Ctx;
pub use died::Died;
pub use forward::Missed;
pub use observe::{Delivery, Observer, Recorder};
pub use once::Finish;
pub use policy::RestartPolicy;
pub use scope::Scope;
pub use trace::{Cause, TRACE_TARGET};
