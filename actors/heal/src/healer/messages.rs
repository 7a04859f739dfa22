//! What a host can say to the healer.

use std::sync::Arc;

use actix::dev::{MessageResponse, OneshotSender};
use actix::{AsyncContext, Handler, Message, MessageResult};
use reknit_supervise::Ctx;
use tokio::sync::broadcast;

use super::actor::{self, Healer};
use crate::error::Error;
use crate::report::{Event, Heal, Status};
use crate::scheduler::{self, Fault};
use crate::source::NodeSource;

/// Adds a source, also to a running heal. One whose name is known already is ignored.
#[derive(Message)]
#[rtype("()")]
pub struct AddSource(pub Arc<dyn NodeSource>);

/// Removes the source of this name, if there is one. What it was asked for goes to the others.
/// A ban outlasts this, for the last 1,024 names.
#[derive(Debug, Message)]
#[rtype("()")]
pub struct RemoveSource(pub String);

/// Ends the running and the waiting requests as [`crate::Outcome::Cancelled`].
#[derive(Debug, Message)]
#[rtype("()")]
pub struct Cancel;

/// Ends the running and the waiting requests as [`crate::Outcome::Abandoned`], and clears the stored walk.
#[derive(Debug, Clone, Message)]
#[rtype("Result<(), Error>")]
pub struct Abandon;

/// Says that a value in the store was found missing or corrupt. No root counts as complete
/// afterwards until it has been walked again, and an idle healer does that for its last root.
/// That walk stops if the host replaces the root in a store keyed by path.
#[derive(Debug, Default, Message)]
#[rtype("()")]
pub struct ReportFault(pub(crate) Fault);

/// Asks what the healer is doing.
#[derive(Debug, Clone, Message)]
#[rtype("Status")]
pub struct GetStatus;

/// Asks for the events from now on. They keep coming after a restart of the healer.
///
/// Give them to an actor with `Scope::forward_broadcast`. A future of the actor's own would end at
/// its first restart.
#[derive(Debug, Clone, Message)]
#[rtype("broadcast::Receiver<Event>")]
pub struct Subscribe;

/// Gives the scheduler a message's reply channel, so that the caller's wait outlives a restart.
pub struct Later<M: Message>(Box<ToEvent<M>>);

type ToEvent<M> = dyn FnOnce(Option<OneshotSender<<M as Message>::Result>>) -> actor::Event;

impl<M: Message + 'static> MessageResponse<Healer, M> for Later<M> {
    fn handle(self, ctx: &mut Ctx<Healer>, waiter: Option<OneshotSender<M::Result>>) {
        let event = actix::fut::ready((self.0)(waiter));
        let pass_on =
            |event, healer: &mut Healer, ctx: &mut Ctx<Healer>| healer.pass_on(event, ctx);
        // `wait` runs before the next message is taken, which keeps them in order.
        ctx.wait(actix::ActorFutureExt::map(event, pass_on));
    }
}

impl Handler<Heal> for Healer {
    type Result = Later<Heal>;

    fn handle(&mut self, request: Heal, _: &mut Ctx<Self>) -> Later<Heal> {
        Later(Box::new(|waiter| scheduler::Event::Heal(request, waiter)))
    }
}

impl Handler<Abandon> for Healer {
    type Result = Later<Abandon>;

    fn handle(&mut self, _: Abandon, _: &mut Ctx<Self>) -> Later<Abandon> {
        Later(Box::new(scheduler::Event::Abandon))
    }
}

impl Handler<Cancel> for Healer {
    type Result = ();

    fn handle(&mut self, _: Cancel, ctx: &mut Ctx<Self>) {
        self.pass_on(scheduler::Event::Cancel, ctx);
    }
}

impl Handler<AddSource> for Healer {
    type Result = ();

    fn handle(&mut self, AddSource(source): AddSource, ctx: &mut Ctx<Self>) {
        let added = self.scheduler.peers_mut().add(source.name(), source.paths_may_be_stale());
        let Some(id) = added else { return };
        self.sources.insert(id, source);
        self.pass_on(scheduler::Event::Tick, ctx);
    }
}

impl Handler<RemoveSource> for Healer {
    type Result = ();

    fn handle(&mut self, RemoveSource(name): RemoveSource, ctx: &mut Ctx<Self>) {
        let Some(id) = self.scheduler.peers_mut().remove(&name) else { return };
        self.sources.remove(&id);
        if let Some(workers) = &mut self.workers {
            workers.stop_fetcher(id);
        }
        self.pass_on(scheduler::Event::Tick, ctx);
    }
}

impl Handler<ReportFault> for Healer {
    type Result = ();

    fn handle(&mut self, ReportFault(fault): ReportFault, ctx: &mut Ctx<Self>) {
        self.pass_on(scheduler::Event::Fault(fault), ctx);
    }
}

impl Handler<GetStatus> for Healer {
    type Result = MessageResult<GetStatus>;

    fn handle(&mut self, _: GetStatus, _: &mut Ctx<Self>) -> Self::Result {
        MessageResult(self.scheduler.status())
    }
}

impl Handler<Subscribe> for Healer {
    type Result = MessageResult<Subscribe>;

    fn handle(&mut self, _: Subscribe, _: &mut Ctx<Self>) -> Self::Result {
        MessageResult(self.subscribers.subscribe())
    }
}
