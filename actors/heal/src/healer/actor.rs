//! The healer actor. It carries events to the scheduler, and its actions to workers and callers.

use std::collections::BTreeMap;
use std::sync::Arc;

use actix::{Actor, ActorContext, Addr, AsyncContext, Handler, Message, Supervised};
use reknit_supervise::{Cause, Ctx, Scope};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::subscribers::Subscribers;
use super::workers::{Fetch, Reply, Workers};
use crate::config::Config;
use crate::error::Error;
use crate::fetch::{Answer, Assignment, SourceId};
use crate::report::{self, Report};
use crate::scan::Scan;
use crate::scheduler::{self, Action, Done, Epoch, Job, Reading, Scheduler};
use crate::source::NodeSource;
use crate::store::{NodeStore, StoreLock};

type Waiter<T> = oneshot::Sender<Result<T, Error>>;
pub(super) type Event = scheduler::Event<Waiter<Report>, Waiter<()>>;

/// Heals one store. Send it [`crate::Heal`], or wrap its address in a [`crate::Healing`].
pub struct Healer {
    store: StoreLock,
    config: Config,
    pub(super) scheduler: Scheduler<Waiter<Report>, Waiter<()>>,
    pub(super) sources: BTreeMap<SourceId, Arc<dyn NodeSource>>,
    pub(super) workers: Option<Workers>,
    /// The last run's workers, which the next job waits for.
    stopped_workers: Option<Scope>,
    /// Cancelled to end the running job early.
    interrupt: Option<Scope>,
    flow: Cause,
    pub(super) subscribers: Subscribers,
}

#[derive(Message)]
#[rtype("()")]
struct Scanned(Epoch, Reading, Option<Result<Scan, Error>>);

#[derive(Message)]
#[rtype("()")]
struct Fetched(Epoch, Assignment, Option<Answer>);

/// With no result, the job panicked.
#[derive(Message)]
#[rtype("()")]
struct Committed(Epoch, Option<Result<Done, Error>>);

#[derive(Message)]
#[rtype("()")]
struct Tick;

impl Healer {
    /// Starts a healer in `scope`. It fails if another healer has `store`.
    pub fn start(
        scope: &Scope,
        store: Arc<dyn NodeStore>,
        config: Config,
    ) -> Result<Addr<Self>, Error> {
        config.check()?;
        Ok(scope.supervise(Self {
            scheduler: Scheduler::new(config.clone(), store.has_other_writers()),
            store: StoreLock::take(&store)?,
            config,
            sources: BTreeMap::new(),
            workers: None,
            stopped_workers: None,
            interrupt: None,
            flow: Cause::default(),
            subscribers: Subscribers::default(),
        }))
    }

    pub(super) fn pass_on(&mut self, event: Event, ctx: &mut Ctx<Self>) {
        self.scheduler.handle(Instant::now(), event);
        while let Some(action) = self.scheduler.next_action() {
            self.perform(action, ctx);
        }
    }

    fn perform(&mut self, action: Action<Waiter<Report>, Waiter<()>>, ctx: &mut Ctx<Self>) {
        let healer = ctx.address();
        match (action, &mut self.workers) {
            (Action::Run(epoch, job @ Job::Open { .. }), _) => {
                let flow = self.flow;
                flow.within(|| self.run_job(epoch, job, ctx));
            }
            (Action::Run(epoch, job), _) => self.run_job(epoch, job, ctx),
            (Action::Interrupt, _) => self.interrupt.iter().for_each(Scope::cancel),
            (Action::StartWorkers, _) => {
                let workers = Workers::start(ctx.scope().child(), &self.config);
                workers.tick(healer.recipient(), || Tick);
                self.workers = Some(workers);
            }
            (Action::StopWorkers, workers) => {
                self.stopped_workers = workers.take().map(Workers::stop)
            }
            (Action::RecallReaders, Some(workers)) => workers.recall_readers(),
            (Action::ReadAhead, Some(workers)) => workers.read_ahead(self.store.clone()),
            (Action::Read(epoch, reading), Some(workers)) => {
                let Reading { reader, .. } = reading;
                let chunk = reading.chunk.clone();
                let reply = Reply::new(move |scan| healer.do_send(Scanned(epoch, reading, scan)));
                workers.read(reader, chunk, reply);
            }
            (Action::Fetch(epoch, assignment, request), Some(workers)) => {
                let id = assignment.source;
                let range_bytes = assignment.range.map(|params| params.max_bytes);
                let reply =
                    Reply::new(move |answer| healer.do_send(Fetched(epoch, assignment, answer)));
                workers.fetch(id, &self.sources[&id], Fetch { request, range_bytes, reply });
            }
            // A caller may have gone.
            (Action::Answer(waiter, result), _) => _ = waiter.send(result),
            (Action::ConfirmAbandon(waiter, result), _) => _ = waiter.send(result),
            (Action::Publish(event), _) => {
                if let report::Event::Started(_) = event {
                    self.flow = Cause::new_flow();
                }
                self.subscribers.publish(&event);
            }
            // Left over from before a restart.
            (
                Action::RecallReaders | Action::ReadAhead | Action::Read(..) | Action::Fetch(..),
                None,
            ) => {}
        }
    }

    fn run_job(&mut self, epoch: Epoch, job: Job, ctx: &mut Ctx<Self>) {
        // A step belongs to its run, so that ending the run waits for it.
        let scope = self.workers.as_ref().map_or(ctx.scope(), Workers::scope).clone();
        let interrupt = scope.child();
        self.interrupt = Some(interrupt.clone());
        let stopped_workers = self.stopped_workers.take();
        let store = self.store.clone();
        let config = self.config.clone();
        let healer = ctx.address();
        let reply = Reply::new(move |result| healer.do_send(Committed(epoch, result)));
        scope.clone().spawn(async move {
            if let Some(workers) = stopped_workers {
                workers.join().await;
            }
            let name = job.name();
            let run = move || reply.send(job.run(store, config, &interrupt.token()));
            // It starts at once, and answers through `reply`.
            let _started = scope.blocking(name, run);
        });
    }
}

impl Actor for Healer {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        self.pass_on(Event::Tick, ctx);
    }
}

impl Supervised for Healer {
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.scheduler.restart();
    }
}

impl Handler<Scanned> for Healer {
    type Result = ();

    fn handle(&mut self, Scanned(epoch, reading, scan): Scanned, ctx: &mut Ctx<Self>) {
        self.pass_on(Event::Scanned(epoch, reading, scan), ctx);
    }
}

impl Handler<Fetched> for Healer {
    type Result = ();

    fn handle(&mut self, Fetched(epoch, assignment, answer): Fetched, ctx: &mut Ctx<Self>) {
        self.pass_on(Event::Fetched(epoch, assignment, answer), ctx);
    }
}

impl Handler<Committed> for Healer {
    type Result = ();

    fn handle(&mut self, Committed(epoch, result): Committed, ctx: &mut Ctx<Self>) {
        match result {
            Some(result) => self.pass_on(Event::JobEnded(epoch, result), ctx),
            // The supervisor restarts the healer, and counts how often.
            None if epoch == self.scheduler.epoch() => ctx.stop(),
            None => {}
        }
    }
}

impl Handler<Tick> for Healer {
    type Result = ();

    fn handle(&mut self, _: Tick, ctx: &mut Ctx<Self>) {
        self.pass_on(Event::Tick, ctx);
    }
}
