//! What a host can say to the healer.

use std::sync::Arc;

use actix::dev::{MessageResponse, OneshotSender};
use actix::{AsyncContext, Handler, Message, MessageResult};
use alloy_primitives::B256;
use reknit_supervise::Ctx;
use tokio::sync::broadcast;

use super::{Healer, Phase, turn_away};
use crate::error::Error;
use crate::report::{Event, Heal, Outcome, Status};
use crate::source::NodeSource;

/// Adds a source, also to a running heal. One whose name is known already is ignored.
#[derive(Message)]
#[rtype("()")]
pub struct AddSource(pub Arc<dyn NodeSource>);

/// Ends the running and the waiting requests as [`Outcome::Cancelled`].
#[derive(Debug, Message)]
#[rtype("()")]
pub struct Cancel;

/// Ends the running and the waiting requests as [`Outcome::Abandoned`], and clears the stored walk.
#[derive(Debug, Message)]
#[rtype("Result<(), Error>")]
pub struct Abandon;

/// Says that a value in the store was found missing or corrupt. No root counts as complete
/// afterwards until it has been walked again, and an idle healer does that for its last root.
#[derive(Debug, Default, Message)]
#[rtype("()")]
pub struct ReportFault {
    /// For a hole, which is a fault only if this root is the one that was called complete.
    pub(crate) only_under: Option<B256>,
}

/// Asks what the healer is doing.
#[derive(Debug, Message)]
#[rtype("Status")]
pub struct GetStatus;

/// Asks for the events from now on.
#[derive(Debug, Message)]
#[rtype("broadcast::Receiver<Event>")]
pub struct Subscribe;

/// Gives the actor a message's reply channel, so that the caller's wait outlives a restart.
pub struct Later<M: Message>(Box<Keep<M>>);

type Keep<M> = dyn FnOnce(&mut Healer, Option<OneshotSender<<M as Message>::Result>>);

impl<M: Message + 'static> MessageResponse<Healer, M> for Later<M> {
    fn handle(self, ctx: &mut Ctx<Healer>, waiter: Option<OneshotSender<M::Result>>) {
        // `wait` runs before the next message is taken, which keeps them in order.
        ctx.wait(actix::ActorFutureExt::map(
            actix::fut::ready(()),
            |(), healer: &mut Healer, ctx| {
                (self.0)(healer, waiter);
                healer.advance(ctx);
            },
        ));
    }
}

impl Handler<Heal> for Healer {
    type Result = Later<Heal>;

    fn handle(&mut self, request: Heal, _: &mut Ctx<Self>) -> Later<Heal> {
        Later(Box::new(|healer, waiter| {
            turn_away(healer.gate.submit(request, waiter), Outcome::Superseded)
        }))
    }
}

impl Handler<Abandon> for Healer {
    type Result = Later<Abandon>;

    fn handle(&mut self, _: Abandon, _: &mut Ctx<Self>) -> Later<Abandon> {
        turn_away(self.gate.stop(Outcome::Abandoned), Outcome::Abandoned);
        Later(Box::new(|healer, waiter| healer.abandoning.push(waiter)))
    }
}

impl Handler<Cancel> for Healer {
    type Result = ();

    fn handle(&mut self, _: Cancel, ctx: &mut Ctx<Self>) {
        turn_away(self.gate.stop(Outcome::Cancelled), Outcome::Cancelled);
        self.advance(ctx);
    }
}

impl Handler<AddSource> for Healer {
    type Result = ();

    fn handle(&mut self, AddSource(source): AddSource, ctx: &mut Ctx<Self>) {
        let name = source.name();
        if self.sources.iter().any(|known| known.name() == name) {
            return;
        }
        self.planner.add_peer(name, source.paths_may_be_stale());
        if let Phase::Running(run) = &mut self.phase {
            run.add_fetcher(source.clone(), self.config.request_timeout);
        }
        self.sources.push(source);
        self.advance(ctx);
    }
}

impl Handler<ReportFault> for Healer {
    type Result = ();

    fn handle(&mut self, fault: ReportFault, ctx: &mut Ctx<Self>) {
        let complete = self.status.root.filter(|_| self.status.outcome == Some(Outcome::Complete));
        if fault.only_under.is_none() || fault.only_under == complete {
            self.faults_reported += 1;
        }
        self.advance(ctx);
    }
}

impl Handler<GetStatus> for Healer {
    type Result = MessageResult<GetStatus>;

    fn handle(&mut self, _: GetStatus, _: &mut Ctx<Self>) -> Self::Result {
        let mut status = Status { peers: self.planner.peers(), ..self.status.clone() };
        if let Some(request) = self.gate.upcoming() {
            (status.running, status.root, status.outcome) = (true, Some(request.root), None);
            status.percent = status.percent.min(99.9);
        }
        status.outcome.take_if(|_| self.faults_reported > 0);
        let Phase::Running(run) = &self.phase else {
            status.counts += self.request_counts;
            return MessageResult(status);
        };
        status.counts += run.standing.counts;
        MessageResult(Status {
            percent: status.percent.max(run.standing.percent),
            rate: run.pulse.rate(),
            seconds_left: run.pulse.seconds_left(&run.standing),
            queued: run.standing.queued,
            holes: run.standing.holes,
            healed_by_walk: run.standing.healed_by_walk,
            ..status
        })
    }
}

impl Handler<Subscribe> for Healer {
    type Result = MessageResult<Subscribe>;

    fn handle(&mut self, _: Subscribe, _: &mut Ctx<Self>) -> Self::Result {
        MessageResult(self.events.subscribe())
    }
}
