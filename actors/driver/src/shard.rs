//! The actor that runs one blocking job, and is started again if the job dies.

use actix::{Actor, ActorFutureExt, AsyncContext, WrapFuture};
use reknit_kv::CancellationToken;
use reknit_supervise::{Ctx, Died, Finish, Scope};
use tokio::sync::oneshot;
use tracing::warn;

use crate::error::Error;

/// A job that dies this often will always die.
const MAX_ATTEMPTS: u32 = 3;

/// Work that blocks. It must be safe to repeat, since it is run again after a panic.
pub trait Job: Clone + Send + Unpin + 'static {
    /// What it finds.
    type Output: Send + Unpin;

    /// Does the work, and polls `cancel` often.
    fn run(&self, cancel: &CancellationToken) -> Result<Self::Output, Error>;
}

type Outcome<J> = Result<Result<<J as Job>::Output, Error>, Died>;

struct Shard<J: Job> {
    job: J,
    finish: Finish<Outcome<J>>,
}

impl<J: Job> Actor for Shard<J> {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        let job = self.job.clone();
        let cancel = ctx.scope().token();
        let running = ctx.scope().blocking("check shard", move || job.run(&cancel));
        let finish =
            |outcome, shard: &mut Self, ctx: &mut Ctx<Self>| shard.finish.with(outcome, ctx);
        ctx.spawn(running.into_actor(self).map(finish));
    }
}

pub async fn run<J: Job>(scope: &Scope, job: J) -> Result<J::Output, Error> {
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

async fn attempt<J: Job>(scope: &Scope, job: J) -> Outcome<J> {
    let (tell, told) = oneshot::channel();
    scope.once(|finish| Shard { job, finish }, |outcome| drop(tell.send(outcome.flatten())));
    told.await.unwrap_or(Err(Died::Cancelled))
}
