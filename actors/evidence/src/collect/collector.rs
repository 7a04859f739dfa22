//! The actor that checks status and launches attempts, when its state says to.

use std::sync::Arc;

use actix::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use reknit_net::{PeerId, Transport};
use reknit_supervise::{Cause, Ctx, Scope};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::attempt::{PeerAttempt, Transfer};
use super::group::{Group, Running};
use super::schedule::Schedule;
use super::state::{Action, CollectorState, NodeStatus};
use crate::env::Env;
use crate::error::Error;
use crate::host::interface::ask;
use crate::import::services::Services;
use crate::pool::messages::Progress;
use crate::report::CollectorStatus;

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
    launcher: Launcher,
    own_tick: bool,
    /// The group, and the way to the task that closes it. They are taken when the actor is dropped.
    group: Option<(Group, oneshot::Sender<Group>)>,
}

/// What starting an attempt needs.
#[derive(Clone)]
struct Launcher {
    services: Services,
    transport: Arc<dyn Transport>,
}

impl Collector {
    pub(crate) fn start(
        scope: &Scope,
        services: Services,
        transport: Arc<dyn Transport>,
        rng: Xoshiro256PlusPlus,
        collect: bool,
        own_tick: bool,
    ) -> Addr<Self> {
        let schedule = Schedule::new(&services.env.config, rng);
        let state = CollectorState::new(schedule, transport.local_peer(), collect);
        let group = Group::new(state, services.env.clone());
        // An actor is dropped before its children are joined, so a task sees the group out.
        let (to_closer, handed_over) = oneshot::channel::<Group>();
        scope.track(async {
            if let Ok(group) = handed_over.await {
                group.close().await;
            }
        });
        let launcher = Launcher { services, transport };
        scope.supervise(Self { launcher, own_tick, group: Some((group, to_closer)) })
    }

    fn group(&mut self) -> &mut Group {
        let (group, _) = self.group.as_mut().expect("the group is taken only on drop");
        group
    }

    fn carry_out(&mut self, ctx: &mut Ctx<Self>) {
        while let Some(action) = self.group().state.next_action() {
            match action {
                Action::CheckStatus => self.check_status(ctx),
                Action::WarnOfFailedCheck(error) => tracing::warn!(
                    error,
                    "cannot check this node's status; nothing changes until it can"
                ),
                Action::Collect(activation, action) => {
                    let launcher = self.launcher.clone();
                    let launch = |peer, deadline| Some(launcher.launch(peer, deadline, ctx));
                    self.group().carry_out(activation, action, launch);
                }
            }
        }
    }

    fn check_status(&self, ctx: &mut Ctx<Self>) {
        let check = ask_host(self.launcher.services.env.clone());
        ctx.spawn(check.into_actor(self).map(|answer, this, ctx| {
            let answer = answer.map_err(|error| error.to_string());
            this.group().state.checked(Instant::now(), answer);
            this.group().read_results();
            this.carry_out(ctx);
        }));
    }
}

async fn ask_host(env: Env) -> Result<NodeStatus, Error> {
    let set = env.read_active_set().await?;
    let active = ask(env.config.host_timeout, env.host.is_active()).await?;
    Ok(NodeStatus { active, active_peers: set.peers.keys().copied().collect() })
}

impl Launcher {
    fn launch(&self, peer: PeerId, deadline: Instant, ctx: &Ctx<Collector>) -> Running {
        let scope = ctx.scope().child();
        let collector = ctx.address();
        let (report, error) = oneshot::channel();
        let attempt = scope.once(PeerAttempt, move |result| {
            let error = match result {
                Ok(transferred) => transferred.err().map(|failure| failure.to_string()),
                Err(death) => Some(death.to_string()),
            };
            let _ = report.send(error);
            collector.do_send(AttemptEnded);
        });
        let Self { services, transport } = self.clone();
        let progress = Progress::default();
        attempt.do_send(Transfer {
            services,
            transport,
            peer,
            deadline,
            progress: progress.clone(),
        });
        Running { peer, scope, flow: Cause::current(), progress, error }
    }
}

impl Actor for Collector {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        self.group().read_results();
        self.group().state.started(Instant::now());
        self.carry_out(ctx);
        if self.own_tick {
            let interval = self.launcher.services.env.config.tick;
            ctx.address().do_send(Tick);
            ctx.run_interval(interval, |_, ctx| ctx.address().do_send(Tick));
        }
    }
}

impl Supervised for Collector {}

impl Drop for Collector {
    fn drop(&mut self) {
        if let Some((group, to_closer)) = self.group.take() {
            let _ = to_closer.send(group);
        }
    }
}

impl Handler<Tick> for Collector {
    type Result = ();

    fn handle(&mut self, _: Tick, ctx: &mut Ctx<Self>) {
        self.group().read_results();
        self.group().state.tick(Instant::now());
        self.carry_out(ctx);
    }
}

impl Handler<AttemptEnded> for Collector {
    type Result = ();

    fn handle(&mut self, _: AttemptEnded, ctx: &mut Ctx<Self>) {
        self.group().read_results();
        self.carry_out(ctx);
    }
}

impl Handler<GetCollectorStatus> for Collector {
    type Result = MessageResult<GetCollectorStatus>;

    fn handle(&mut self, _: GetCollectorStatus, _: &mut Ctx<Self>) -> Self::Result {
        MessageResult(self.group().state.status(Instant::now()))
    }
}
