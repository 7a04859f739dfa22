//! The coordinator's actor for the threshold key. It runs the ceremonies of distributed key
//! generation (DKG) and resharing that [`ReshareScheduler`] asks for, and starts an [`Aggregator`]
//! for each signature. It is idle on a node that is not the coordinator.

use std::sync::Arc;

use actix::prelude::*;
use rand::SeedableRng;
use rand::rngs::StdRng;
use reknit_supervise::{Ctx, Died};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::aggregator::{Aggregator, Begin, Counted, Job};
use super::alarm::Alarm;
use super::coordinator::{Coordinator, Submit};
use super::line::Line;
use super::roster::{Merge, RosterActor};
use super::shared::{Describe, Shared};
use crate::error::{Error, Rule};
use crate::limits::{MAX_GUARDIANS, MAX_REQUESTS};
use crate::roster::chain::Roster;
use crate::threshold::census::ShareCount;
use crate::threshold::ceremony::check_reply;
use crate::threshold::certificate::check_can_hold;
use crate::threshold::message::{KeyReply, KeyStep};
use crate::threshold::reshare_scheduler::{Action, CallId, KeyKind, ReshareScheduler};
use crate::threshold::scheme::ThresholdKey;
use crate::threshold::signing::{Signing, check_may_sign};
use crate::view::View;
use crate::wire::Hello;

pub(crate) struct DkgCoordinator {
    scheduler: ReshareScheduler,
    shared: Shared,
    hello: Option<Hello>,
    roster_actor: Addr<RosterActor>,
    coordinator: Addr<Coordinator>,
    /// The zero of the scheduler's times.
    origin: Instant,
    timer: Option<SpawnHandle>,
    /// Callers waiting for a key. The first one's kind is the one that is generated.
    key_requests: Vec<Generate>,
    refresh_requests: Vec<RefreshRequest>,
    alarm: Alarm,
    /// Aggregators that are running.
    signings: usize,
    counted: Counted,
}

/// A caller waiting for shares of a later generation than the one at which it asked.
struct RefreshRequest {
    old_generation: u64,
    reply: oneshot::Sender<Result<u64, Error>>,
}

/// Asks for the roster's key, which is generated if there is none.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Generate {
    pub kind: KeyKind,
    pub reply: oneshot::Sender<Result<ThresholdKey, Error>>,
}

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

impl DkgCoordinator {
    pub fn new(
        shared: Shared,
        hello: Option<Hello>,
        roster_actor: Addr<RosterActor>,
        coordinator: Addr<Coordinator>,
    ) -> Self {
        Self {
            scheduler: ReshareScheduler::new(
                shared.public_key(),
                StdRng::from_seed(rand::random()),
            ),
            shared,
            hello,
            roster_actor,
            coordinator,
            origin: Instant::now(),
            timer: None,
            key_requests: Vec::new(),
            refresh_requests: Vec::new(),
            alarm: Alarm::default(),
            signings: 0,
            counted: Counted::default(),
        }
    }

    fn count(&self) -> Option<ShareCount> {
        let view = self.shared.view();
        let moved = view.away.iter().filter(|key| view.roster.is_holder(key)).copied().collect();
        Some(ShareCount { moved, ..self.scheduler.count()? })
    }

    fn line(&self, roster: Arc<Roster>, ctx: &Ctx<Self>) -> Line {
        let scope = ctx.scope().clone();
        Line { shared: self.shared.clone(), scope, hello: self.hello.clone(), roster }
    }

    /// Answers the callers that can be answered, carries out the scheduler's actions, and sets the
    /// timer for its next deadline.
    fn drive(&mut self, ctx: &mut Ctx<Self>) {
        self.answer_key_requests();
        self.scheduler.want_key(self.key_requests.first().map(|request| request.kind));
        let View { roster, refresh_due, .. } = self.shared.view();
        self.answer_refresh_requests(&roster);
        let generation = roster.key_generation();
        let is_asked =
            self.refresh_requests.iter().any(|request| generation == Some(request.old_generation));
        let is_due = refresh_due.is_some_and(|due| due <= Instant::now());
        self.scheduler.want_refresh(is_asked || is_due);
        let now = self.origin.elapsed();
        let wake = self.scheduler.advance(now, &roster);
        let count = self.count();
        if let Some(count) = &count
            && let Some(event) = self.alarm.review(count)
        {
            self.shared.emit(event);
        }
        while let Some(action) = self.scheduler.next_action() {
            match action {
                Action::Call { id, step } => {
                    let line = self.line(roster.clone(), ctx);
                    let actor = ctx.address();
                    // A check carries the last count, so that every guardian can show it.
                    let count = if id.is_of_ceremony() { None } else { count.clone() };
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
        if let Some(wake) = wake {
            self.timer = Some(ctx.notify_later(Wake, wake.saturating_sub(now)));
        }
    }

    fn answer_key_requests(&mut self) {
        for request in std::mem::take(&mut self.key_requests) {
            match self.key_for(request.kind).transpose() {
                Some(result) => drop(request.reply.send(result)),
                None if request.reply.is_closed() => {}
                None => self.key_requests.push(request),
            }
        }
    }

    fn answer_refresh_requests(&mut self, roster: &Roster) {
        let generation = roster.key_generation().unwrap_or(0);
        for RefreshRequest { old_generation, reply } in std::mem::take(&mut self.refresh_requests) {
            if self.shared.public_key() != Some(roster.head().coordinator) {
                let _ = reply.send(Err(Rule::NotCoordinator.into()));
            } else if generation != old_generation && self.scheduler.is_key_in_place(roster) {
                let _ = reply.send(Ok(generation));
            } else if !reply.is_closed() {
                self.refresh_requests.push(RefreshRequest { old_generation, reply });
            }
        }
    }

    /// The answer to a request for a key, or none while the key is being generated.
    fn key_for(&self, KeyKind { scheme, chain }: KeyKind) -> Result<Option<ThresholdKey>, Error> {
        let view = self.shared.view();
        let head = view.roster.head();
        if self.shared.public_key() != Some(head.coordinator) {
            return Err(Rule::NotCoordinator.into());
        }
        view.roster.check_purpose(chain)?;
        match view.roster.threshold_key() {
            Some(key) if key.scheme() != scheme => Err(Rule::OtherScheme(key.scheme()).into()),
            Some(key) if self.scheduler.is_key_in_place(&view.roster) => Ok(Some(key)),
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
        if self.signings >= MAX_REQUESTS {
            return Err(Rule::Busy.into());
        }
        Ok(())
    }
}

/// Sends `step` to a guardian, and returns its reply if that passes every check.
async fn call(
    line: &Line,
    id: CallId,
    step: KeyStep,
    count: Option<ShareCount>,
) -> Result<KeyReply, Error> {
    let guardian = id.guardian;
    let reply = line.call_with(guardian, step.clone(), count).await;
    let view = line.shared.view();
    if id.is_of_ceremony() && !view.directory.contains_key(&guardian) {
        tracing::warn!(
            %guardian,
            "a ceremony waits for a guardian that has no link to this node: start it, and give \
             one of the two the other's address"
        );
    }
    let reply = reply.inspect_err(|error| tracing::debug!(%guardian, "no key step: {error}"))?;
    // A node under a new peer id that has no share at all may be a mere copy of the guardian's key.
    // It says nothing about the guardian's share, so the guardian counts as unreached.
    let has_no_share = !reply.has_current_share() && reply.older_shares().next().is_none();
    if step == KeyStep::Check && has_no_share && view.away.contains(&guardian) {
        return Err(Error::Unreachable("it speaks from another peer id".into()));
    }
    let roster = line.roster.clone();
    let check = move || check_reply(&roster, guardian, &step, &reply).map(|()| reply);
    line.scope.blocking("check a key step", check).await?
}

impl Actor for DkgCoordinator {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        let actor = ctx.address();
        self.shared.on_each_view(ctx.scope(), move || actor.do_send(Wake));
    }
}

impl Supervised for DkgCoordinator {
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.scheduler.restart();
        self.timer = None;
    }
}

impl Handler<Wake> for DkgCoordinator {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Ctx<Self>) {
        self.drive(ctx);
    }
}

impl Handler<CallEnded> for DkgCoordinator {
    type Result = ();

    fn handle(&mut self, CallEnded(id, reply): CallEnded, ctx: &mut Ctx<Self>) {
        self.scheduler.call_ended(self.origin.elapsed(), id, reply);
        self.drive(ctx);
    }
}

impl Handler<Generate> for DkgCoordinator {
    type Result = ();

    fn handle(&mut self, request: Generate, ctx: &mut Ctx<Self>) {
        // First drop the callers that have stopped waiting, and any ceremony that only they wanted.
        self.drive(ctx);
        if self.key_requests.len() >= MAX_REQUESTS {
            let _ = request.reply.send(Err(Rule::Busy.into()));
            return;
        }
        self.key_requests.push(request);
        self.drive(ctx);
    }
}

impl Handler<Refresh> for DkgCoordinator {
    type Result = ();

    fn handle(&mut self, Refresh(reply): Refresh, ctx: &mut Ctx<Self>) {
        self.drive(ctx);
        match self.shared.view().roster.key_generation() {
            None => drop(reply.send(Err(Rule::NoThresholdKey.into()))),
            Some(_) if self.refresh_requests.len() >= MAX_REQUESTS => {
                let _ = reply.send(Err(Rule::Busy.into()));
            }
            Some(old_generation) => {
                self.refresh_requests.push(RefreshRequest { old_generation, reply })
            }
        }
        self.drive(ctx);
    }
}

impl Handler<Sign> for DkgCoordinator {
    type Result = ResponseActFuture<Self, Result<Signing, Error>>;

    fn handle(&mut self, Sign(request): Sign, _: &mut Ctx<Self>) -> Self::Result {
        let epoch = self.shared.view().roster.head().epoch;
        if let Err(error) = self.check_signable(&request, epoch) {
            return Box::pin(fut::ready(Err(error)));
        }
        let submitted = self.coordinator.send(Submit::in_epoch(request.clone(), epoch));
        Box::pin(submitted.into_actor(self).map(move |receipts, this, ctx| {
            let receipts = receipts??;
            // The channel has room for a receipt and a bad share from each guardian, and the result.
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

impl Handler<SigningEnded> for DkgCoordinator {
    type Result = ();

    fn handle(&mut self, SigningEnded(ended): SigningEnded, _: &mut Ctx<Self>) {
        self.signings = self.signings.saturating_sub(1);
        let counted = ended.unwrap_or_default();
        self.counted.signatures += counted.signatures;
        self.counted.bad_shares += counted.bad_shares;
    }
}

impl Handler<Describe> for DkgCoordinator {
    type Result = MessageResult<Describe>;

    fn handle(&mut self, Describe(mut status): Describe, _: &mut Ctx<Self>) -> Self::Result {
        status.ceremony = self.scheduler.status(&self.shared.view().directory);
        if let Some(key) = &mut status.threshold_key {
            key.signatures = self.counted.signatures;
            key.bad_shares = self.counted.bad_shares;
            key.shares = self.count();
        }
        MessageResult(status)
    }
}
