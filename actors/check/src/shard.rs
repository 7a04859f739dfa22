//! The actor that runs one job, and is started again if that dies.

use actix::{Actor, ActorFutureExt, AsyncContext, WrapFuture};
use reknit_supervise::{Ctx, Died, Finish, Scope};
use tokio::sync::oneshot;
use tracing::warn;

use crate::error::Error;
use crate::job::{Found, Job};

/// A job only reads, and replaces its own list, so it can be repeated. One that dies this often
/// will always die.
const MAX_ATTEMPTS: u32 = 3;

type Outcome = Result<Result<Found, Error>, Died>;

struct Shard {
    job: Job,
    finish: Finish<Outcome>,
}

impl Actor for Shard {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        let job = self.job.clone();
        let scope = ctx.scope().clone();
        let running =
            ctx.scope().blocking("check shard", move || job.run(&|| scope.is_cancelled()));
        let finish =
            |outcome, shard: &mut Self, ctx: &mut Ctx<Self>| shard.finish.with(outcome, ctx);
        ctx.spawn(running.into_actor(self).map(finish));
    }
}

pub async fn run(scope: &Scope, job: Job) -> Result<Found, Error> {
    let mut attempts = 1;
    loop {
        match attempt(scope, job.clone()).await {
            Ok(result) => return result,
            Err(Died::Cancelled) => return Err(Error::INTERRUPTED),
            Err(death) if attempts == MAX_ATTEMPTS => return Err(death.into()),
            Err(death) => warn!(?death, "a shard died, and is started again"),
        }
        attempts += 1;
    }
}

async fn attempt(scope: &Scope, job: Job) -> Outcome {
    let (tell, told) = oneshot::channel();
    scope.once(|finish| Shard { job, finish }, |outcome| drop(tell.send(outcome.flatten())));
    told.await.unwrap_or(Err(Died::Cancelled))
}
