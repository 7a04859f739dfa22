//! Sends the ledger's work off the actor's thread, one job at a time, and takes its results.

use actix::{ActorContext, AsyncContext, Handler, Message};
use reknit_supervise::{Cause, Ctx, Scope};

use super::run::Run;
use super::workers::Reply;
use super::{Healer, Phase};
use crate::error::Error;
use crate::ledger::{Checkpoint, Ledger, Opening, Output};
use crate::report::{Event, Mode, Report, Status};

/// The result of one job of the ledger.
pub enum Done {
    Opened(Box<Ledger>),
    Stepped(Box<Ledger>, Result<Output, Error>),
    Closed(Checkpoint, Report),
    Amended { result: Result<Checkpoint, Error>, abandoning: usize, faults: usize },
}

#[derive(Message)]
#[rtype("()")]
struct Committed {
    epoch: u64,
    /// None if the job panicked.
    result: Option<Result<Done, Error>>,
}

impl Healer {
    /// Opens the ledger for the running request, or for the next one.
    pub(super) fn open(&mut self, ctx: &mut Ctx<Self>) {
        if let Some(request) = self.gate.admit() {
            (self.flow, self.fallbacks) = (Cause::new_flow(), 0);
            self.status = Status {
                root: Some(request.root),
                counts: self.status.counts,
                ..Status::default()
            };
            drop(self.events.send(Event::Started(request.root)));
        }
        let Some(request) = self.gate.running().cloned() else { return };
        let (store, config) = (self.store.clone(), self.config.clone());
        let (opening, counts) = (self.opening.take(), self.request_counts);
        self.enter(Phase::Busy);
        self.flow.within(|| {
            self.ledger_job(ctx, "open ledger", None, move |cancelled| {
                let ledger = Ledger::open(store, config, request, opening, counts, cancelled)?;
                Ok(Done::Opened(Box::new(ledger)))
            });
        });
    }

    pub(super) fn amend(&mut self, ctx: &mut Ctx<Self>) {
        let (store, config) = (self.store.clone(), self.config.clone());
        let (opening, abandoning) = (self.opening.take(), self.abandoning.len());
        let faults = self.faults_reported;
        self.enter(Phase::Busy);
        self.ledger_job(ctx, "amend ledger", None, move |_| {
            let amended = Ledger::amend_idle(&*store, &config, opening, |checkpoint| {
                checkpoint.walk.take_if(|_| abandoning > 0);
                if faults > 0 {
                    checkpoint.doubt();
                }
            });
            Ok(Done::Amended { result: amended, abandoning, faults })
        });
    }

    pub(super) fn ledger_job(
        &self,
        ctx: &mut Ctx<Self>,
        name: &'static str,
        after: Option<Scope>,
        job: impl FnOnce(&dyn Fn() -> bool) -> Result<Done, Error> + Send + 'static,
    ) {
        // A step belongs to its run, so that ending the run waits for it.
        let scope =
            if let Phase::Running(run) = &self.phase { &run.scope } else { ctx.scope() }.clone();
        let (healer, epoch) = (ctx.address(), self.epoch);
        let reply = Reply::new(move |result| healer.do_send(Committed { epoch, result }));
        scope.clone().spawn(async move {
            if let Some(workers) = after {
                workers.join().await;
            }
            let watched = scope.clone();
            drop(scope.blocking(name, move || reply.send(job(&|| watched.is_cancelled()))));
        });
    }

    fn committed(&mut self, done: Done, ctx: &mut Ctx<Self>) {
        match done {
            Done::Opened(ledger) => {
                let Some(request) = self.gate.running().cloned() else { return };
                self.opening = Opening::Load;
                self.planner.begin_run(matches!(request.mode, Mode::Below(_)));
                let (scope, epoch) = (ctx.scope().child(), self.epoch + 1);
                let mut run =
                    Run::start(scope, epoch, ctx.address(), request, ledger, &self.config);
                for source in &self.sources {
                    run.add_fetcher(source.clone(), self.config.request_timeout);
                }
                self.enter(Phase::Running(Box::new(run)));
            }
            Done::Stepped(ledger, output) => {
                let Phase::Running(run) = &mut self.phase else { return };
                run.standing.counts = ledger.committed_counts;
                match output {
                    Ok(output) => run.stepped(ledger, output, &mut self.planner),
                    Err(error) => self.fail(error, ctx),
                }
            }
            Done::Closed(checkpoint, report) => {
                self.opening = Opening::Known(Box::new(checkpoint));
                if report.is_complete() && self.faults_reported > 0 {
                    // The request stays at the gate, and walks again once the fault is stored.
                    self.request_counts = report.counts;
                    self.enter(Phase::Idle);
                } else {
                    self.finish(Ok(report));
                }
            }
            Done::Amended { result, abandoning, faults } => {
                for waiter in self.abandoning.drain(..abandoning).flatten() {
                    drop(waiter.send(result.as_ref().map(drop).map_err(Clone::clone)));
                }
                self.opening = match result {
                    Ok(checkpoint) => Opening::Known(Box::new(checkpoint)),
                    Err(error) => {
                        Opening::Distrust(format!("a change to it was not stored ({error})"))
                    }
                };
                self.faults_reported -= faults;
                if faults > 0 {
                    self.walk_again_if_complete();
                }
                self.enter(Phase::Idle);
            }
        }
    }
}

impl Handler<Committed> for Healer {
    type Result = ();

    fn handle(&mut self, Committed { epoch, result }: Committed, ctx: &mut Ctx<Self>) {
        match result {
            _ if epoch != self.epoch => return,
            None => return ctx.stop(),
            Some(Ok(done)) => self.committed(done, ctx),
            Some(Err(error)) => self.fail(error, ctx),
        }
        self.advance(ctx);
    }
}
