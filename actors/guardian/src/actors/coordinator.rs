//! The actor that runs passes, while this node's key is the roster's coordinator.

use std::collections::BTreeMap;
use std::time::Duration;

use actix::prelude::*;
use rand::SeedableRng;
use rand::rngs::StdRng;
use reknit_supervise::{Cause, Ctx, Died, Scope};
use tokio::time::Instant;

use super::probe::{Dispatch, Probe, Responded};
use super::shared::{Describe, Shared};
use crate::call::Call;
use crate::coordination::{Action, CallId, Coordination};
use crate::error::Error;
use crate::folder::Folder;
use crate::requests::Receipts;
use crate::store::Passes;

/// Runs the passes, and holds the requests that wait for turns.
pub struct Coordinator {
    state: Coordination,
    shared: Shared,
    folder: Folder,
    origin: Instant,
    /// The scope of each call's [`Probe`].
    calls: BTreeMap<CallId, Scope>,
    timer: Option<SpawnHandle>,
    /// The running pass's flow.
    flow: Cause,
}

/// Asks for each guardian's turn on a request. Refused while the key is frozen.
#[derive(Debug, Message)]
#[rtype("Result<Receipts, Error>")]
pub struct Submit {
    request: Vec<u8>,
    epoch: Option<u64>,
}

impl Submit {
    /// The message for this request.
    pub fn new(request: impl Into<Vec<u8>>) -> Self {
        Self { request: request.into(), epoch: None }
    }

    pub(crate) fn in_epoch(request: Vec<u8>, epoch: u64) -> Self {
        Self { request, epoch: Some(epoch) }
    }
}

#[derive(Message)]
#[rtype("()")]
struct CallEnded {
    id: CallId,
    result: Result<Responded, Died>,
}

#[derive(Message)]
#[rtype("()")]
struct Wake;

impl Coordinator {
    pub(crate) fn new(shared: Shared, folder: Folder, passes: Passes) -> Self {
        let nonces = StdRng::from_seed(rand::random());
        Self {
            state: Coordination::new(shared.public_key(), passes, nonces),
            shared,
            folder,
            origin: Instant::now(),
            calls: BTreeMap::new(),
            timer: None,
            flow: Cause::default(),
        }
    }

    /// In whole milliseconds, which are the state's ticks.
    fn now(&self) -> Duration {
        Duration::from_millis(self.origin.elapsed().as_millis() as u64)
    }

    /// Does all that is due, and sets the timer for what is next.
    fn drive(&mut self, ctx: &mut Ctx<Self>) {
        let wake = self.state.advance(self.now(), &self.shared.view());
        while let Some(action) = self.state.next_action() {
            let flow = self.flow;
            flow.within(|| self.carry_out(action, ctx));
        }
        if let Some(timer) = self.timer.take() {
            ctx.cancel_future(timer);
        }
        if let Some(wake) = wake {
            let timer = tokio::time::sleep_until(self.origin + wake).into_actor(self);
            self.timer = Some(ctx.spawn(timer.map(|(), _, ctx| ctx.address().do_send(Wake))));
        }
    }

    fn carry_out(&mut self, action: Action, ctx: &mut Ctx<Self>) {
        match action {
            Action::BeginPass => self.flow = Cause::new_flow(),
            Action::Call { id, call, limit } => self.call(id, *call, limit, ctx),
            Action::Cancel(id) => {
                if let Some(scope) = self.calls.get(&id) {
                    scope.cancel();
                }
            }
            Action::Store(passes) => self.store(passes, ctx),
            Action::Emit(event) => self.shared.emit(event),
        }
    }

    fn call(&mut self, id: CallId, call: Call, limit: Duration, ctx: &mut Ctx<Self>) {
        let scope = ctx.scope().child();
        let coordinator = ctx.address();
        let probe = scope.once(
            |finish| Probe { shared: self.shared.clone(), finish },
            move |result| coordinator.do_send(CallEnded { id, result }),
        );
        probe.do_send(Dispatch { call, limit });
        self.calls.insert(id, scope);
    }

    fn store(&mut self, passes: Passes, ctx: &mut Ctx<Self>) {
        let folder = self.folder.clone();
        let write = ctx.scope().blocking("store a pass", move || folder.write(&passes));
        ctx.spawn(write.into_actor(self).map(|result, this, ctx| {
            let result = result.map_err(Error::from).flatten();
            this.state.stored(this.now(), result);
            this.drive(ctx);
        }));
    }
}

impl Actor for Coordinator {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        let coordinator = ctx.address();
        self.shared.on_each_view(ctx.scope(), move || coordinator.do_send(Wake));
    }
}

impl Supervised for Coordinator {
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.state.restart(self.now());
        self.calls.clear();
        self.timer = None;
    }
}

impl Handler<Wake> for Coordinator {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Ctx<Self>) {
        self.drive(ctx);
    }
}

impl Handler<CallEnded> for Coordinator {
    type Result = ();

    fn handle(&mut self, CallEnded { id, result }: CallEnded, ctx: &mut Ctx<Self>) {
        self.calls.remove(&id);
        let guardian = id.guardian;
        let result = result.map_err(Error::from).flatten();
        // Whatever the cause, a failure is one missed call and no more.
        match &result {
            Ok(_) => {}
            Err(error @ (Error::Unreachable(_) | Error::Interrupted)) => {
                tracing::trace!(%guardian, "no response: {error}");
            }
            Err(error) => tracing::warn!(%guardian, "no response: {error}"),
        }
        self.state.call_ended(self.now(), &self.shared.view(), id, result.ok());
        self.drive(ctx);
    }
}

impl Handler<Submit> for Coordinator {
    type Result = Result<Receipts, Error>;

    fn handle(&mut self, Submit { request, epoch }: Submit, ctx: &mut Ctx<Self>) -> Self::Result {
        let receipts = self.state.submit(&self.shared.view(), request, epoch);
        self.drive(ctx);
        receipts
    }
}

impl Handler<Describe> for Coordinator {
    type Result = MessageResult<Describe>;

    fn handle(&mut self, Describe(mut status): Describe, _: &mut Ctx<Self>) -> Self::Result {
        self.state.describe(self.now(), &self.shared.view(), &mut status);
        MessageResult(status)
    }
}
