//! The actor that checks status, and carries out the schedule.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use actix::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use reknit_net::{PeerId, Transport};
use reknit_supervise::{Cause, Ctx, Scope};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::attempt::{PeerAttempt, Transfer};
use super::journal;
use super::schedule::{Action, Schedule};
use crate::handle::Env;
use crate::host::ask;
use crate::import::Depot;
use crate::pool::Progress;
use crate::{CollectorStatus, Ending, Error, Event, Reason};

/// Checks status, and launches a group if one is due. A host that has turned off
/// [`Setup::own_tick`](crate::Setup::own_tick) sends this from its own loop.
#[derive(Debug, Default, Message)]
#[rtype(result = "()")]
#[non_exhaustive]
pub struct Tick;

/// Says only that there is a result to read, so that losing it to a panic loses nothing.
#[derive(Message)]
#[rtype(result = "()")]
struct AttemptEnded;

#[derive(Message)]
#[rtype(result = "CollectorStatus")]
pub(crate) struct GetCollectorStatus;

/// Owns the one group and both bounds. It takes [`Tick`].
pub struct Collector {
    depot: Depot,
    transport: Arc<dyn Transport>,
    own_tick: bool,
    checking: bool,
    /// Only this actor uses it. Attempts keep it alive, to be dropped after the last of them.
    book: Rc<RefCell<Book>>,
}

/// The schedule and the group. It outlives restarts, so they widen no bound.
struct Book {
    env: Env,
    schedule: Schedule,
    running: Vec<Running>,
    /// One for each open activation.
    flows: BTreeMap<u64, Cause>,
    status: CollectorStatus,
}

struct Running {
    peer: PeerId,
    scope: Scope,
    flow: Cause,
    progress: Progress,
    /// Why it failed, if it did. This comes once it and its workers have been joined.
    error: oneshot::Receiver<Option<String>>,
}

impl Book {
    fn read_results(&mut self) {
        self.running.retain_mut(|attempt| {
            let Ok(error) = attempt.error.try_recv() else { return true };
            let (peer, tally) = (attempt.peer, *attempt.progress.borrow());
            let ending = Ending::of(error.is_none(), tally);
            attempt.flow.within(|| match &error {
                Some(error) => tracing::info!(%peer, ?ending, error, "evidence attempt failed"),
                None => tracing::debug!(%peer, ?ending, ?tally, "evidence attempt completed"),
            });
            self.status.total.record(ending);
            self.schedule.attempt_ended(Instant::now(), ending);
            self.env.emit(Event::AttemptEnded { peer, ending, tally, error });
            false
        });
    }

    /// Carries out the schedule's actions, each in its activation's flow.
    fn act(&mut self, mut launch: impl FnMut(PeerId, Instant) -> Option<Running>) {
        while let Some((activation, action)) = self.schedule.next_action() {
            let flow = *self.flows.entry(activation).or_insert_with(Cause::new_flow);
            flow.within(|| match action {
                Action::Armed => {
                    tracing::info!("this node is active: collecting evidence from its peers");
                    self.env.emit(Event::Armed);
                }
                Action::Launch { peers, .. } if peers.is_empty() => {
                    tracing::info!("no active peer to ask for evidence; trying again later");
                }
                Action::Launch { peers, deadline } => {
                    self.status.total.requests += peers.len() as u64;
                    self.running.extend(peers.iter().filter_map(|peer| launch(*peer, deadline)));
                    self.env.emit(Event::GroupLaunched { peers });
                }
                Action::CancelGroup => self.running.iter().for_each(|one| one.scope.cancel()),
                Action::GroupEnded { round, group } => journal::group_ended(round, group),
                Action::Ended(report) => {
                    journal::collection_ended(report);
                    self.flows.remove(&activation);
                    self.status.last = Some(report);
                    self.env.emit(Event::CollectionEnded(report));
                }
            });
        }
    }
}

impl Drop for Book {
    /// The node is stopping, and every attempt has been joined: the last line has true counts.
    fn drop(&mut self) {
        self.schedule.stop(Instant::now(), Reason::Shutdown);
        self.read_results();
        self.act(|_, _| None);
    }
}

impl Collector {
    pub(crate) fn new(
        depot: Depot,
        transport: Arc<dyn Transport>,
        rng: Xoshiro256PlusPlus,
        collect: bool,
        own_tick: bool,
    ) -> Self {
        let book = Book {
            env: depot.env.clone(),
            schedule: Schedule::new(&depot.env.config, rng),
            running: Vec::new(),
            flows: BTreeMap::new(),
            status: CollectorStatus { enabled: collect, ..CollectorStatus::default() },
        };
        Self { depot, transport, own_tick, checking: false, book: Rc::new(RefCell::new(book)) }
    }

    fn advance(&self, ctx: &Ctx<Self>) {
        let mut book = self.book.borrow_mut();
        book.read_results();
        book.schedule.conclude(Instant::now());
        book.act(|peer, deadline| Some(self.launch(peer, deadline, ctx)));
    }

    fn launch(&self, peer: PeerId, deadline: Instant, ctx: &Ctx<Self>) -> Running {
        let (scope, progress) = (ctx.scope().child(), Progress::default());
        let (report, error) = oneshot::channel();
        let (collector, book) = (ctx.address(), self.book.clone());
        let attempt = scope.once(PeerAttempt, move |result| {
            drop(report.send(match result {
                Ok(transferred) => transferred.err().map(|failure| failure.to_string()),
                Err(death) => Some(death.to_string()),
            }));
            collector.do_send(AttemptEnded);
            drop(book);
        });
        let (depot, transport) = (self.depot.clone(), self.transport.clone());
        attempt.do_send(Transfer { depot, transport, peer, deadline, progress: progress.clone() });
        Running { peer, scope, flow: Cause::current(), progress, error }
    }

    fn checked(&self, answer: Result<(bool, Vec<PeerId>), Error>) {
        let mut book = self.book.borrow_mut();
        let error = answer.as_ref().err().map(Error::to_string);
        if let Some(error) = error.as_ref().filter(|_| book.status.check_error != error) {
            tracing::warn!(error, "cannot check this node's status; nothing changes until it can");
        }
        book.status.check_error = error;
        if let (Ok((active, mut eligible)), true) = (answer, book.status.enabled) {
            eligible.retain(|peer| *peer != self.transport.local_peer());
            book.schedule.checked(Instant::now(), active, &eligible);
        }
    }
}

impl Actor for Collector {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        self.checking = false;
        self.advance(ctx);
        if self.own_tick {
            ctx.address().do_send(Tick);
            ctx.run_interval(self.depot.env.config.tick, |_, ctx| ctx.address().do_send(Tick));
        }
    }
}

impl Supervised for Collector {}

impl Handler<Tick> for Collector {
    type Result = ();

    fn handle(&mut self, _: Tick, ctx: &mut Ctx<Self>) {
        self.advance(ctx);
        if std::mem::replace(&mut self.checking, true) {
            return;
        }
        let env = self.depot.env.clone();
        let check = async move {
            let set = env.read_active_set().await?;
            let active = ask(env.config.host_timeout, env.host.is_active()).await?;
            Ok((active, set.peers.keys().copied().collect()))
        };
        ctx.spawn(check.into_actor(self).map(|answer, collector, ctx| {
            collector.checking = false;
            collector.checked(answer);
            collector.advance(ctx);
        }));
    }
}

impl Handler<AttemptEnded> for Collector {
    type Result = ();

    fn handle(&mut self, _: AttemptEnded, ctx: &mut Ctx<Self>) {
        self.advance(ctx);
    }
}

impl Handler<GetCollectorStatus> for Collector {
    type Result = MessageResult<GetCollectorStatus>;

    fn handle(&mut self, _: GetCollectorStatus, _: &mut Ctx<Self>) -> Self::Result {
        let Book { schedule, status, .. } = &*self.book.borrow();
        let (active, collection) = (schedule.active(), schedule.collection(Instant::now()));
        MessageResult(CollectorStatus { active, collection, ..status.clone() })
    }
}
