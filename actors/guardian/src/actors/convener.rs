//! The actor that holds the ceremonies and starts each signing, while this node coordinates.

use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use rand::SeedableRng;
use rand::rngs::StdRng;
use reknit_supervise::{Ctx, Died};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::aggregator::{Aggregator, Begin, Counted, Job};
use super::alarm::Alarm;
use super::line::Line;
use super::roster::{Merge, RosterActor};
use super::{Describe, Shared};
use crate::limits::{MAX_GUARDIANS, MAX_REQUESTS};
use crate::threshold::ceremony::check_reply;
use crate::threshold::message::{KeyReply, KeyStep};
use crate::threshold::sharing::check_can_hold;
use crate::threshold::signing::check_may_sign;
use crate::threshold::upkeep::{Action, CallId, Upkeep};
use crate::view::View;
use crate::wire::Hello;
use crate::{Coordinator, Error, Roster, Rule, Scheme, ShareCount, Signing, Submit, ThresholdKey};

type KeyResult = Result<ThresholdKey, Error>;

pub(crate) struct Convener {
    state: Upkeep,
    shared: Shared,
    hello: Option<Hello>,
    roster_actor: Addr<RosterActor>,
    coordinator: Addr<Coordinator>,
    origin: Instant,
    timer: Option<SpawnHandle>,
    /// Those who wait for a key. The first one's scheme is generated.
    waiting: Vec<(Scheme, oneshot::Sender<KeyResult>)>,
    /// Those who wait for shares later than this generation.
    refreshing: Vec<(u64, oneshot::Sender<Result<u64, Error>>)>,
    alarm: Alarm,
    signings: usize,
    counted: Counted,
}

/// Asks for the roster's key, which is generated if there is none.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Generate(pub Scheme, pub oneshot::Sender<KeyResult>);

/// Asks for new shares of the key, and for their generation.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Refresh(pub oneshot::Sender<Result<u64, Error>>);

/// Asks for each guardian's turn on a request, and for a signature of it.
#[derive(Message)]
#[rtype("Result<Signing, Error>")]
pub(crate) struct Sign(pub Vec<u8>);

#[derive(Message)]
#[rtype("()")]
struct CallEnded(CallId, Result<KeyReply, Error>);

#[derive(Message)]
#[rtype("()")]
struct SigningEnded(Result<Counted, Died>);

#[derive(Message)]
#[rtype("()")]
struct Wake;

impl Convener {
    pub fn new(
        shared: Shared,
        hello: Option<Hello>,
        roster_actor: Addr<RosterActor>,
        coordinator: Addr<Coordinator>,
    ) -> Self {
        Self {
            state: Upkeep::new(shared.public_key(), StdRng::from_seed(rand::random())),
            shared,
            hello,
            roster_actor,
            coordinator,
            origin: Instant::now(),
            timer: None,
            waiting: Vec::new(),
            refreshing: Vec::new(),
            alarm: Alarm::default(),
            signings: 0,
            counted: Counted::default(),
        }
    }

    fn count(&self) -> Option<ShareCount> {
        let view = self.shared.view();
        let moved = view.away.iter().filter(|key| view.roster.is_holder(key)).copied().collect();
        Some(ShareCount { moved, ..self.state.count()? })
    }

    fn line(&self, roster: Arc<Roster>, ctx: &Ctx<Self>) -> Line {
        let scope = ctx.scope().clone();
        Line { shared: self.shared.clone(), scope, hello: self.hello.clone(), roster }
    }

    /// Does all that is due, and sets the timer for what is next.
    fn drive(&mut self, ctx: &mut Ctx<Self>) {
        self.answer_waiting();
        self.state.want(self.waiting.first().map(|(scheme, _)| *scheme));
        let View { roster, refresh_due, .. } = self.shared.view();
        self.answer_refreshing(&roster);
        let is_asked = self.refreshing.iter().any(|(old, _)| roster.key_generation() == Some(*old));
        self.state.want_refresh(is_asked || refresh_due.is_some_and(|due| due <= Instant::now()));
        let now = self.origin.elapsed();
        let wake = self.state.advance(now, &roster);
        let count = self.count();
        if let Some(event) = count.as_ref().and_then(|count| self.alarm.review(count)) {
            self.shared.emit(event);
        }
        while let Some(action) = self.state.next_action() {
            match action {
                Action::Call { id, step } => {
                    let line = self.line(roster.clone(), ctx);
                    let actor = ctx.address();
                    let count = count.clone().filter(|_| !id.is_of_ceremony());
                    ctx.scope().spawn(async move {
                        let reply = call(&line, id, step, count).await;
                        actor.do_send(CallEnded(id, reply));
                    });
                }
                Action::Publish(certificate) => {
                    let bundle = roster.bundle_of_key(certificate);
                    self.roster_actor.do_send(Merge { bundle, from: None });
                }
                Action::Emit(event) => self.shared.emit(event),
            }
        }
        if let Some(timer) = self.timer.take() {
            ctx.cancel_future(timer);
        }
        let wait: Option<Duration> = wake.map(|wake| wake.saturating_sub(now));
        self.timer = wait.map(|wait| ctx.notify_later(Wake, wait));
    }

    fn answer_waiting(&mut self) {
        for (scheme, reply) in std::mem::take(&mut self.waiting) {
            match self.key_for(scheme).transpose() {
                Some(result) => drop(reply.send(result)),
                None if reply.is_closed() => {}
                None => self.waiting.push((scheme, reply)),
            }
        }
    }

    fn answer_refreshing(&mut self, roster: &Roster) {
        let generation = roster.key_generation().unwrap_or(0);
        for (old, reply) in std::mem::take(&mut self.refreshing) {
            if self.shared.public_key() != Some(roster.head().coordinator) {
                let _ = reply.send(Err(Rule::NotCoordinator.into()));
            } else if generation != old && self.state.is_key_in_place(roster) {
                let _ = reply.send(Ok(generation));
            } else if !reply.is_closed() {
                self.refreshing.push((old, reply));
            }
        }
    }

    /// None while the key is on its way.
    fn key_for(&self, scheme: Scheme) -> Result<Option<ThresholdKey>, Error> {
        let view = self.shared.view();
        let head = view.roster.head();
        if self.shared.public_key() != Some(head.coordinator) {
            return Err(Rule::NotCoordinator.into());
        }
        match view.roster.threshold_key() {
            Some(key) if key.scheme() != scheme => Err(Rule::OtherScheme(key.scheme()).into()),
            Some(key) if self.state.is_key_in_place(&view.roster) => Ok(Some(key)),
            _ if view.frozen => Err(Rule::Frozen.into()),
            _ => check_can_hold(head).map(|()| None),
        }
    }

    fn check_signable(&self, request: &[u8], epoch: u64) -> Result<(), Error> {
        check_may_sign(&self.shared.view(), self.shared.public_key(), epoch)?;
        if request.is_empty() {
            let cause = "an empty request is never signed, since every idle turn is offered one";
            return Err(Error::Invalid(cause.into()));
        }
        (self.signings < MAX_REQUESTS).then_some(()).ok_or(Rule::Busy.into())
    }
}

async fn call(
    line: &Line,
    id: CallId,
    step: KeyStep,
    count: Option<ShareCount>,
) -> Result<KeyReply, Error> {
    let guardian = id.guardian;
    let reply = line.call_with(guardian, step.clone(), count).await;
    let reply = reply.inspect_err(|error| tracing::debug!(%guardian, "no key step: {error}"))?;
    // It may be a copy that has no share, while the guardian itself does.
    let is_away = line.shared.view().away.contains(&guardian);
    if is_away && step == KeyStep::Check && reply != KeyReply::Holds(true) {
        return Err(Error::Unreachable("it speaks from another peer id".into()));
    }
    let roster = line.roster.clone();
    let check = move || check_reply(&roster, guardian, &step, &reply).map(|()| reply);
    line.scope.blocking("check a key step", check).await?
}

impl Actor for Convener {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        let actor = ctx.address();
        self.shared.on_each_view(ctx.scope(), move || actor.do_send(Wake));
    }
}

impl Supervised for Convener {
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.state.restart();
        self.timer = None;
    }
}

impl Handler<Wake> for Convener {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Ctx<Self>) {
        self.drive(ctx);
    }
}

impl Handler<CallEnded> for Convener {
    type Result = ();

    fn handle(&mut self, CallEnded(id, reply): CallEnded, ctx: &mut Ctx<Self>) {
        self.state.call_ended(self.origin.elapsed(), id, reply);
        self.drive(ctx);
    }
}

impl Handler<Generate> for Convener {
    type Result = ();

    fn handle(&mut self, Generate(scheme, reply): Generate, ctx: &mut Ctx<Self>) {
        // Those who have left go first, and with the last of them the ceremony that they began.
        self.drive(ctx);
        if self.waiting.len() >= MAX_REQUESTS {
            let _ = reply.send(Err(Rule::Busy.into()));
            return;
        }
        self.waiting.push((scheme, reply));
        self.drive(ctx);
    }
}

impl Handler<Refresh> for Convener {
    type Result = ();

    fn handle(&mut self, Refresh(reply): Refresh, ctx: &mut Ctx<Self>) {
        self.drive(ctx);
        match self.shared.view().roster.key_generation() {
            None => drop(reply.send(Err(Rule::NoThresholdKey.into()))),
            Some(_) if self.refreshing.len() >= MAX_REQUESTS => {
                let _ = reply.send(Err(Rule::Busy.into()));
            }
            Some(generation) => self.refreshing.push((generation, reply)),
        }
        self.drive(ctx);
    }
}

impl Handler<Sign> for Convener {
    type Result = ResponseActFuture<Self, Result<Signing, Error>>;

    fn handle(&mut self, Sign(request): Sign, _: &mut Ctx<Self>) -> Self::Result {
        let epoch = self.shared.view().roster.head().epoch;
        if let Err(error) = self.check_signable(&request, epoch) {
            return Box::pin(fut::ready(Err(error)));
        }
        let submitted = self.coordinator.send(Submit::in_epoch(request.clone(), epoch));
        Box::pin(submitted.into_actor(self).map(move |receipts, this, ctx| {
            let receipts = receipts??;
            // A receipt and a bad share from each guardian, and the end.
            let (steps, stream) = mpsc::channel(2 * MAX_GUARDIANS + 1);
            let job = Job { request, epoch, steps };
            let line = this.line(this.shared.view().roster, ctx);
            let actor = ctx.address();
            let aggregator = ctx.scope().once(
                |finish| Aggregator::new(job, line, finish),
                move |ended| actor.do_send(SigningEnded(ended)),
            );
            aggregator.do_send(Begin(receipts));
            this.signings += 1;
            Ok(Signing(stream))
        }))
    }
}

impl Handler<SigningEnded> for Convener {
    type Result = ();

    fn handle(&mut self, SigningEnded(ended): SigningEnded, _: &mut Ctx<Self>) {
        self.signings = self.signings.saturating_sub(1);
        let counted = ended.unwrap_or_default();
        self.counted.signatures += counted.signatures;
        self.counted.bad_shares += counted.bad_shares;
    }
}

impl Handler<Describe> for Convener {
    type Result = MessageResult<Describe>;

    fn handle(&mut self, Describe(mut status): Describe, _: &mut Ctx<Self>) -> Self::Result {
        status.ceremony = self.state.status();
        if let Some(key) = &mut status.threshold_key {
            key.signatures = self.counted.signatures;
            key.bad_shares = self.counted.bad_shares;
            key.shares = self.count();
        }
        MessageResult(status)
    }
}
