//! The actor context that traces messages and owns the actor's children.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use actix::dev::{
    AsyncContextParts, ContextFut, ContextParts, Envelope, EnvelopeProxy, Mailbox, MessageResponse,
    ToEnvelope,
};
use actix::{
    Actor, ActorContext, ActorFuture, ActorFutureExt, ActorState, Addr, AsyncContext, Handler,
    Message, SpawnHandle, StreamHandler, fut,
};
use futures::{FutureExt, Stream, stream};
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::died::Died;
use crate::scope::Scope;
use crate::trace::{Cause, Resumed, Sent, Track, short_name};

/// Stream items handled in a row before the actor's mailbox and other tasks get a turn.
const ITEMS_PER_POLL: usize = 16;

/// The context of a supervised actor: `type Context = Ctx<Self>`.
pub struct Ctx<A: Actor<Context = Self>> {
    parts: ContextParts<A>,
    children: Scope,
    track: Track,
    /// The message being handled; after a panic, the one that caused it.
    handling: Cause,
}

impl<A: Actor<Context = Self>> Ctx<A> {
    /// The scope for what this actor starts. It is cancelled and joined when the actor ends,
    /// and before it is restarted.
    pub fn scope(&self) -> &Scope {
        &self.children
    }

    /// Runs `handler` in the span of one message, and shows that message to the observer.
    fn deliver(&mut self, sent: &Sent, message: &'static str, handler: impl FnOnce(&mut Self)) {
        let tree = self.children.tree.clone();
        sent.deliver(self.track, message, tree.observer.as_deref(), || {
            self.handling = Cause::current();
            handler(self);
        });
    }
}

impl<A: Actor<Context = Self>> ActorContext for Ctx<A> {
    fn stop(&mut self) {
        self.parts.stop();
    }

    fn terminate(&mut self) {
        self.parts.terminate();
    }

    fn state(&self) -> ActorState {
        self.parts.state()
    }
}

impl<A: Actor<Context = Self>> AsyncContext<A> for Ctx<A> {
    fn address(&self) -> Addr<A> {
        self.parts.address()
    }

    fn spawn<F: ActorFuture<A, Output = ()> + 'static>(&mut self, future: F) -> SpawnHandle {
        self.parts.spawn(Continuation::new(future))
    }

    fn wait<F: ActorFuture<A, Output = ()> + 'static>(&mut self, future: F) {
        self.parts.wait(Continuation::new(future));
    }

    fn waiting(&self) -> bool {
        self.parts.waiting()
    }

    fn cancel_future(&mut self, handle: SpawnHandle) -> bool {
        self.parts.cancel_future(handle)
    }

    // actix's own versions of these four call the handler directly, which no observer would see.

    fn add_stream<S>(&mut self, stream: S) -> SpawnHandle
    where
        S: Stream + 'static,
        A: StreamHandler<S::Item>,
    {
        let items = TracedStream::new(stream, <A as StreamHandler<S::Item>>::handle);
        let started = fut::wrap_future(async {}).map(|(), actor: &mut A, ctx| {
            <A as StreamHandler<S::Item>>::started(actor, ctx);
        });
        self.spawn(started.then(|(), _, _| items).map(|(), actor, ctx| {
            <A as StreamHandler<S::Item>>::finished(actor, ctx);
        }))
    }

    fn add_message_stream<S>(&mut self, stream: S)
    where
        S: Stream + 'static,
        S::Item: Message,
        A: Handler<S::Item>,
    {
        self.spawn(TracedStream::new(stream, handle_without_reply));
    }

    fn notify<M: Message + 'static>(&mut self, message: M)
    where
        A: Handler<M>,
    {
        self.add_message_stream(stream::iter([message]));
    }

    fn notify_later<M: Message + 'static>(&mut self, message: M, after: Duration) -> SpawnHandle
    where
        A: Handler<M>,
    {
        let delayed = stream::once(sleep(after).map(|()| message));
        self.spawn(TracedStream::new(delayed, handle_without_reply))
    }
}

impl<A: Actor<Context = Self>> AsyncContextParts<A> for Ctx<A> {
    fn parts(&mut self) -> &mut ContextParts<A> {
        &mut self.parts
    }
}

impl<A, M> ToEnvelope<A, M> for Ctx<A>
where
    A: Actor<Context = Self> + Handler<M>,
    M: Message + Send + 'static,
    M::Result: Send,
{
    fn pack(message: M, reply: Option<oneshot::Sender<M::Result>>) -> Envelope<A> {
        Envelope::with_proxy(Box::new(Traced {
            inner: Envelope::new(message, reply),
            name: short_name::<M>,
            sent: Sent::now(),
        }))
    }
}

struct Traced<A: Actor> {
    inner: Envelope<A>,
    name: fn() -> &'static str,
    sent: Sent,
}

impl<A: Actor<Context = Ctx<A>>> EnvelopeProxy<A> for Traced<A> {
    fn handle(&mut self, actor: &mut A, ctx: &mut Ctx<A>) {
        ctx.deliver(&self.sent, (self.name)(), |ctx| self.inner.handle(actor, ctx));
    }
}

/// Hands a stream's items to an actor, and traces each one as a message.
struct TracedStream<A: Actor, S: Stream> {
    stream: Pin<Box<S>>,
    handler: fn(&mut A, S::Item, &mut A::Context),
}

impl<A: Actor, S: Stream> TracedStream<A, S> {
    fn new(stream: S, handler: fn(&mut A, S::Item, &mut A::Context)) -> Self {
        Self { stream: Box::pin(stream), handler }
    }
}

impl<A: Actor<Context = Ctx<A>>, S: Stream> ActorFuture<A> for TracedStream<A, S> {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        actor: &mut A,
        ctx: &mut Ctx<A>,
        task: &mut Context<'_>,
    ) -> Poll<()> {
        let Self { stream, handler } = self.get_mut();
        for _ in 0..ITEMS_PER_POLL {
            let Some(item) = ready!(stream.as_mut().poll_next(task)) else {
                return Poll::Ready(());
            };
            ctx.deliver(&Sent::now(), short_name::<S::Item>(), |ctx| handler(actor, item, ctx));
            // The context polls this again once its wait is over.
            if ctx.waiting() {
                return Poll::Pending;
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    }
}

fn handle_without_reply<A: Handler<M>, M: Message>(
    actor: &mut A,
    message: M,
    ctx: &mut A::Context,
) {
    actor.handle(message, ctx).handle(ctx, None);
}

/// A future that an actor spawned, polled as part of the message that spawned it.
struct Continuation<F> {
    future: Pin<Box<F>>,
    origin: Resumed,
}

impl<F> Continuation<F> {
    fn new(future: F) -> Self {
        Self { future: Box::pin(future), origin: Cause::current().resume() }
    }
}

impl<A: Actor, F: ActorFuture<A, Output = ()>> ActorFuture<A> for Continuation<F> {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        actor: &mut A,
        ctx: &mut A::Context,
        task: &mut Context<'_>,
    ) -> Poll<()> {
        let Self { future, origin } = self.get_mut();
        origin.run(|| future.as_mut().poll(actor, ctx, task))
    }
}

/// An actor with its mailbox, driven by a supervisor.
pub(crate) struct Cell<A: Actor<Context = Ctx<A>>> {
    pub future: ContextFut<A, Ctx<A>>,
    parent: Scope,
}

impl<A: Actor<Context = Ctx<A>>> Cell<A> {
    pub fn new(parent: &Scope, track: Track, actor: A) -> Self {
        let mailbox = Mailbox::default();
        let ctx = Ctx {
            parts: ContextParts::new(mailbox.sender_producer()),
            children: parent.child(),
            track,
            handling: Cause::current(),
        };
        Self { future: ContextFut::new(ctx, actor, mailbox), parent: parent.clone() }
    }

    /// Runs the actor until it stops, panics or is cancelled.
    pub async fn live(&mut self) -> Died {
        tokio::select! {
            biased;
            () = self.parent.cancelled() => Died::Cancelled,
            ended = AssertUnwindSafe(&mut self.future).catch_unwind() => {
                ended.map_or_else(Died::from_panic, |()| Died::Stopped)
            }
        }
    }

    /// Swaps in an empty scope for the actor's children, and returns the old one.
    pub fn disown_children(&mut self) -> Scope {
        std::mem::replace(&mut self.future.ctx().children, self.parent.child())
    }

    pub fn is_addressed(&mut self) -> bool {
        self.future.ctx().parts.connected()
    }

    pub fn last_cause(&mut self) -> Cause {
        self.future.ctx().handling
    }

    /// Drops the actor and its mailbox, then cancels and joins its children.
    pub async fn bury(mut self) {
        let ctx = self.future.ctx();
        let children = ctx.children.clone();
        children.cancel();
        if !ctx.parts.started() {
            // Dropping would otherwise start it first.
            ctx.terminate();
        }
        // Dropping runs the actor's `stopping` and `stopped`, which may panic again.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(self)));
        children.join().await;
    }
}
