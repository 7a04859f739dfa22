//! What caused a message, and the span in which it is handled.
//!
//! Spans are linked by ids and not as parent and child: two actors that answer each other for
//! hours would otherwise keep every earlier span alive.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use tracing::{Span, field};

use crate::observe::{Delivery, Observer};

/// The tracing target of message spans (level debug) and of one event per message (level trace).
pub const TRACE_TARGET: &str = "reknit::message";

thread_local! {
    static CURRENT: Cell<Cause> = const { Cell::new(Cause { message: 0, flow: 0, track: 0 }) };
    static THREAD_TRACK: u64 = next_id();
}

fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A type's name without its path or parameters.
pub(crate) fn short_name<T>() -> &'static str {
    let name = std::any::type_name::<T>();
    let name = name.split('<').next().unwrap_or(name);
    name.rsplit(':').next().unwrap_or(name)
}

/// The message being handled and the flow that it belongs to. A flow is all that follows from
/// one cause, such as a walk, an activation or a pass.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cause {
    message: u64,
    flow: u64,
    track: u64,
}

impl Cause {
    /// The cause of the code now running on this thread.
    pub fn current() -> Self {
        CURRENT.get()
    }

    /// A new flow, caused by the current message. Keep it, and do the flow's work
    /// [`within`](Self::within) it when a timer or another flow's message triggers that work.
    pub fn new_flow() -> Self {
        Self { flow: next_id(), ..Self::current() }
    }

    /// The flow's id, as the `flow` field of spans shows it; 0 outside any flow.
    pub fn flow(self) -> u64 {
        self.flow
    }

    /// Runs `work` so that what it logs, sends and starts belongs to this cause.
    pub fn within<T>(self, work: impl FnOnce() -> T) -> T {
        self.resume().run(work)
    }

    pub(crate) fn wrap<F: Future>(self, future: F) -> impl Future<Output = F::Output> + use<F> {
        let origin = self.resume();
        let mut future = Box::pin(future);
        std::future::poll_fn(move |task| origin.run(|| future.as_mut().poll(task)))
    }

    pub(crate) fn resume(self) -> Resumed {
        let span = if self.flow == 0 {
            Span::none()
        } else {
            let cause = self.message;
            let flow = self.flow;
            tracing::debug_span!(target: TRACE_TARGET, parent: None, "flow", cause, flow)
        };
        Resumed { cause: self, span }
    }
}

/// A cause with its span, ready to be entered any number of times.
pub(crate) struct Resumed {
    cause: Cause,
    span: Span,
}

impl Resumed {
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Cause);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _restore = Restore(CURRENT.replace(self.cause));
        self.span.in_scope(work)
    }
}

/// Where messages are handled: an actor, or a thread of the blocking pool.
#[derive(Clone, Copy)]
pub(crate) struct Track {
    pub actor: &'static str,
    id: u64,
}

impl Track {
    pub fn long_lived<A>() -> Self {
        Self { actor: short_name::<A>(), id: next_id() }
    }

    /// One-shot actors come in thousands, so all of one type share a track.
    pub fn one_shot<A>() -> Self {
        let actor = short_name::<A>();
        let id = actor.bytes().fold(0u32, |id, byte| id.wrapping_mul(31).wrapping_add(byte.into()));
        Self { actor, id: u64::from(id) | 1 << 48 }
    }

    pub fn blocking() -> Self {
        Self { actor: "blocking", id: THREAD_TRACK.with(|id| *id) }
    }
}

/// What a message carries from its sender.
pub(crate) struct Sent {
    cause: Cause,
    span: Span,
    at: Instant,
}

impl Sent {
    pub fn now() -> Self {
        Self { cause: Cause::current(), span: Span::current(), at: Instant::now() }
    }

    pub fn deliver<T>(
        &self,
        track: Track,
        message: &'static str,
        observer: Option<&dyn Observer>,
        handler: impl FnOnce() -> T,
    ) -> T {
        let id = next_id();
        let delivery = Delivery {
            actor: track.actor,
            message,
            id,
            cause: self.cause.message,
            flow: if self.cause.flow == 0 { id } else { self.cause.flow },
            track: track.id,
            sender_track: self.cause.track,
            sent: self.at,
            started: Instant::now(),
        };
        let mailbox_us = delivery.started.duration_since(self.at).as_micros() as u64;
        let span = tracing::debug_span!(
            target: TRACE_TARGET,
            parent: None,
            "message",
            actor = track.actor,
            r#type = message,
            id,
            cause = delivery.cause,
            flow = delivery.flow,
            mailbox_us,
            handler_us = field::Empty,
        );
        span.follows_from(&self.span);
        let cause = Cause { message: id, flow: delivery.flow, track: track.id };
        let handling = Resumed { cause, span };
        handling.run(|| {
            if let Some(observer) = observer {
                observer.before(&delivery);
            }
            let result = handler();
            let took = delivery.started.elapsed();
            handling.span.record("handler_us", took.as_micros() as u64);
            tracing::trace!(target: TRACE_TARGET, "handled");
            if let Some(observer) = observer {
                observer.after(&delivery, took);
            }
            result
        })
    }
}
