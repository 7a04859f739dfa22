//! The one-shot actor that turns the approvals of one request into a signature.

use std::time::Duration;

use actix::prelude::*;
use futures::StreamExt;
use reknit_supervise::{Ctx, Finish, Scope};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::line::Line;
use super::session::{Answer, aggregate, commit, run_session};
use crate::call::Receipt;
use crate::error::{Error, Rule};
use crate::keys::PublicKey;
use crate::requests::Receipts;
use crate::status::Event;
use crate::threshold::message::Basis;
use crate::threshold::roast::{Action, Roast};
use crate::threshold::scheme::ThresholdSignature;
use crate::threshold::signing::{SigningStep, Tally, check_may_sign};

/// What one request came to, for the counts.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Counted {
    pub signatures: u64,
    pub bad_shares: u64,
}

pub(super) struct Job {
    pub request: Vec<u8>,
    pub epoch: u64,
    pub steps: mpsc::Sender<SigningStep>,
}

pub(super) struct Aggregator {
    job: Job,
    line: Line,
    origin: Instant,
    tally: Tally,
    /// None once there is a signature, or can be none.
    attempt: Option<Attempt>,
    timer: Option<SpawnHandle>,
    counted: Counted,
    finish: Finish<Counted>,
}

/// The sessions under one record and one sharing.
struct Attempt {
    basis: Basis,
    roast: Roast,
    scope: Scope,
}

#[derive(Message)]
#[rtype("()")]
pub(super) struct Begin(pub Receipts);

#[derive(Message)]
#[rtype("()")]
enum News {
    Wake,
    /// None after the last.
    Receipt(Option<Box<Receipt>>),
    Replied(Basis, PublicKey, Box<Result<Answer, Error>>),
    Aggregated(Result<ThresholdSignature, Error>),
    Withdrawn,
}

impl Attempt {
    fn new(line: &Line, scope: Scope) -> Self {
        let roster = &line.roster;
        let quorum = roster.sharing().map_or(usize::MAX, |sharing| sharing.quorum(roster.head()));
        Self { basis: Basis::of(roster), roast: Roast::new(quorum, roster.sync_interval()), scope }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.scope.cancel();
    }
}

impl Aggregator {
    pub fn new(job: Job, line: Line, finish: Finish<Counted>) -> Self {
        Self {
            job,
            line,
            origin: Instant::now(),
            tally: Tally::default(),
            attempt: None,
            timer: None,
            counted: Counted::default(),
            finish,
        }
    }

    fn tell(&self, step: SigningStep) {
        // The channel has room for every step of a roster that does not change.
        let _ = self.job.steps.try_send(step);
    }

    fn conclude(&mut self, step: SigningStep) {
        if self.attempt.take().is_some() {
            self.counted.signatures += u64::from(matches!(step, SigningStep::Signed(_)));
            self.tell(step);
        }
    }

    /// Does all that is due, and sets the timer for what is next.
    fn drive(&mut self, ctx: &mut Ctx<Self>) {
        let view = self.line.shared.view();
        let allowed = check_may_sign(&view, self.line.shared.public_key(), self.job.epoch);
        let refusal = allowed.as_ref().err().map(Rule::to_string);
        if let Some(reason) = refusal.or_else(|| self.tally.shortfall(&view)) {
            self.conclude(SigningStep::Unsigned(reason));
        }
        let Some(attempt) = &mut self.attempt else {
            if allowed.is_err() || self.tally.is_closed {
                self.finish.with(self.counted, ctx);
            }
            return;
        };
        if attempt.basis != Basis::of(&view.roster) {
            self.line.roster = view.roster.clone();
            *attempt = Attempt::new(&self.line, ctx.scope().child());
        }
        let roster = &self.line.roster;
        for guardian in self.tally.approvals().keys() {
            if roster.is_holder(guardian) && roster.head().seats(guardian) {
                attempt.roast.admit(*guardian);
            }
        }
        let wake = attempt.roast.advance(self.origin.elapsed());
        let scope = attempt.scope.clone();
        let actions: Vec<_> = std::iter::from_fn(|| attempt.roast.next_action()).collect();
        for action in actions {
            self.carry_out(action, &scope, ctx);
        }
        self.wake_at(wake, ctx);
    }

    fn wake_at(&mut self, wake: Option<Duration>, ctx: &mut Ctx<Self>) {
        if let Some(timer) = self.timer.take() {
            ctx.cancel_future(timer);
        }
        let wait = wake.map(|wake| wake.saturating_sub(self.origin.elapsed()));
        self.timer = wait.map(|wait| ctx.notify_later(News::Wake, wait));
    }

    fn carry_out(&self, action: Action, scope: &Scope, ctx: &mut Ctx<Self>) {
        let line = Line { scope: scope.clone(), ..self.line.clone() };
        let basis = Basis::of(&line.roster);
        let actor = ctx.address();
        match action {
            Action::Commit(guardian) => {
                let approval = self.tally.approvals().get(&guardian).cloned();
                scope.spawn(async move {
                    let answer = commit(&line, guardian, approval).await;
                    actor.do_send(News::Replied(basis, guardian, Box::new(answer)));
                });
            }
            Action::Begin(commitments) => {
                let request = self.job.request.clone();
                scope.spawn(async move {
                    let report = |guardian, answer| {
                        actor.do_send(News::Replied(basis, guardian, Box::new(answer)));
                    };
                    run_session(&line, request, commitments, report).await;
                });
            }
            Action::Aggregate(commitments, parts) => {
                let request = self.job.request.clone();
                scope.spawn(async move {
                    let signature = aggregate(&line, request, commitments, parts).await;
                    actor.do_send(News::Aggregated(signature));
                });
            }
        }
    }

    fn replied(&mut self, basis: Basis, guardian: PublicKey, answer: Result<Answer, Error>) {
        let Some(attempt) = self.attempt.as_mut().filter(|it| it.basis == basis) else { return };
        match answer {
            Ok(Answer::Committed(commitment)) => attempt.roast.committed(guardian, commitment),
            Ok(Answer::Signed(part)) => attempt.roast.signed(guardian, part.share, part.next),
            Ok(Answer::Withheld) => {
                attempt.roast.exclude(guardian);
                self.tally.note_withheld(guardian);
            }
            Ok(Answer::BadShare) => {
                attempt.roast.exclude(guardian);
                self.tally.note_bad_share(guardian);
                self.counted.bad_shares += 1;
                self.line.shared.emit(Event::BadShare(guardian));
                self.tell(SigningStep::BadShare(guardian));
            }
            Err(error) => {
                tracing::debug!(%guardian, "no part in the signature: {error}");
                attempt.roast.failed(self.origin.elapsed(), guardian);
            }
        }
    }
}

impl Actor for Aggregator {
    type Context = Ctx<Self>;
}

impl Handler<Begin> for Aggregator {
    type Result = ();

    fn handle(&mut self, Begin(mut receipts): Begin, ctx: &mut Ctx<Self>) {
        self.attempt = Some(Attempt::new(&self.line, ctx.scope().child()));
        let actor = ctx.address();
        self.line.shared.on_each_view(ctx.scope(), move || actor.do_send(News::Wake));
        let actor = ctx.address();
        ctx.scope().spawn(async move {
            while let Some(receipt) = receipts.next().await {
                actor.do_send(News::Receipt(Some(receipt.into())));
            }
            actor.do_send(News::Receipt(None));
        });
        let actor = ctx.address();
        let steps = self.job.steps.clone();
        ctx.scope().spawn(async move {
            steps.closed().await;
            actor.do_send(News::Withdrawn);
        });
    }
}

impl Handler<News> for Aggregator {
    type Result = ();

    fn handle(&mut self, news: News, ctx: &mut Ctx<Self>) {
        match news {
            News::Wake => {}
            News::Receipt(Some(receipt)) => {
                self.tally.note(&receipt);
                self.tell(SigningStep::Receipt(receipt));
            }
            News::Receipt(None) => self.tally.is_closed = true,
            News::Replied(basis, guardian, answer) => self.replied(basis, guardian, *answer),
            News::Aggregated(Ok(signature)) => self.conclude(SigningStep::Signed(signature)),
            News::Aggregated(Err(error)) => self.conclude(SigningStep::Unsigned(error.to_string())),
            News::Withdrawn => return self.finish.with(self.counted, ctx),
        }
        self.drive(ctx);
    }
}
