//! The actor that runs one job, and is started again if that dies.

use actix::{Actor, ActorFutureExt, AsyncContext, WrapFuture};
use futures::{StreamExt, stream};
use reknit_supervise::{Ctx, Died, Finish, Scope};
use tokio::sync::oneshot;
use tracing::warn;

use crate::error::Error;

/// A job replaces its own list and always gives a key the same value, so it can be repeated. One
/// that dies this often will always die.
const MAX_ATTEMPTS: u32 = 3;

/// Work that blocks.
pub trait Work: Clone + Send + Unpin + 'static {
    type Output: Send + Unpin;

    fn run(&self, is_cancelled: &dyn Fn() -> bool) -> Result<Self::Output, Error>;
}

type Outcome<J> = Result<Result<<J as Work>::Output, Error>, Died>;

struct Shard<J: Work> {
    job: J,
    finish: Finish<Outcome<J>>,
}

impl<J: Work> Actor for Shard<J> {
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

pub async fn run<J: Work>(scope: &Scope, job: J) -> Result<J::Output, Error> {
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

/// Runs `workers` jobs at once. After a failure, it returns when the others have stopped.
pub async fn run_all<J: Work>(
    scope: &Scope,
    workers: usize,
    jobs: impl IntoIterator<Item = J>,
    mut take: impl FnMut(J::Output),
) -> Result<(), Error> {
    let scope = scope.child();
    let mut ended = stream::iter(jobs).map(|job| run(&scope, job)).buffer_unordered(workers);
    while let Some(result) = ended.next().await {
        match result {
            Ok(output) => take(output),
            Err(error) => {
                scope.shutdown().await;
                return Err(error);
            }
        }
    }
    Ok(())
}

async fn attempt<J: Work>(scope: &Scope, job: J) -> Outcome<J> {
    let (tell, told) = oneshot::channel();
    scope.once(|finish| Shard { job, finish }, |outcome| drop(tell.send(outcome.flatten())));
    told.await.unwrap_or(Err(Died::Cancelled))
}
