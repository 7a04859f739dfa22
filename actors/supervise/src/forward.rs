//! Subscriptions that outlive the subscriber's restarts.
//!
//! A restart drops the actor's own streams and futures, but keeps its mailbox. So these
//! subscriptions run outside the actor, and reach it through the mailbox.

use std::pin::pin;

use actix::{Actor, Addr, Handler, Message, Recipient};
use futures::{Stream, StreamExt};
use tokio::sync::broadcast::{self, error::RecvError};

use crate::context::Ctx;
use crate::scope::Scope;

/// Tells a subscriber that it fell behind, and that this many events were dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Message)]
#[rtype("()")]
pub struct Missed(pub u64);

impl Scope {
    /// Sends each of `events` to `actor`, until the stream, the actor or this scope ends.
    ///
    /// Each event waits until the one before it is handled, so a slow actor's mailbox does not
    /// grow. A restart loses only the event that was being handled. Call this from outside the
    /// actor: its own [`Ctx::scope`] is cancelled when it restarts.
    pub fn forward<E>(&self, events: impl Stream<Item = E> + 'static, actor: Recipient<E>)
    where
        E: Message<Result = ()> + Send + 'static,
    {
        self.spawn(async move {
            let mut events = pin!(events);
            while actor.connected()
                && let Some(event) = events.next().await
            {
                // A panic in the handler is an error here too, and the actor comes back from it.
                let _ = actor.send(event).await;
            }
        });
    }

    /// As [`Self::forward`], for one part's events. An actor that falls behind is sent [`Missed`].
    pub fn forward_broadcast<A, E>(&self, mut events: broadcast::Receiver<E>, actor: Addr<A>)
    where
        A: Actor<Context = Ctx<A>> + Handler<E> + Handler<Missed>,
        E: Message<Result = ()> + Clone + Send + 'static,
    {
        self.spawn(async move {
            while actor.connected() {
                let _ = match events.recv().await {
                    Ok(event) => actor.send(event).await,
                    Err(RecvError::Lagged(count)) => actor.send(Missed(count)).await,
                    Err(RecvError::Closed) => return,
                };
            }
        });
    }
}
