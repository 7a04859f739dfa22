//! The actor that owns the pool's state and its store.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use reknit_store::DataDir;
use reknit_supervise::{Ctx, Scope};

use super::claims::{Claimed, Claims};
use super::messages::*;
use super::standing::Standing;
use super::state::PoolState;
use super::store::Store;
use crate::env::Env;
use crate::error::Error;
use crate::format::item::verify;
use crate::report::{Event, Tally};

/// How often expired buckets are dropped, and a failed write is made again.
const SWEEP_INTERVAL: Duration = Duration::from_secs(15);
/// Buckets handed to the delivery actor at once.
const DELIVERY_ROUND: usize = 128;

/// Owns the retained evidence. A host sends it [`Add`], [`Committed`] and [`QuorumSubmitted`].
pub struct Pool {
    env: Env,
    state: PoolState,
    claims: Claims,
    /// Taken only to be closed.
    store: Option<Arc<Store>>,
    scope: Scope,
}

/// An answer that waits, and keeps the mailbox waiting, until the store has every change.
type Saved<T> = AtomicResponse<Pool, Result<T, Error>>;

impl Pool {
    /// Loads the pool and starts its actor. Also gives the folder for spool files.
    pub(crate) async fn open(
        scope: &Scope,
        datadir: &DataDir,
        env: Env,
    ) -> Result<(Addr<Self>, PathBuf), Error> {
        let datadir = datadir.clone();
        let opener = env.clone();
        let open = scope.blocking("open evidence", move || {
            let store = Store::open(&datadir, opener.lost_writes)?;
            let mut state = store.load(&opener.config)?;
            state.expire(opener.host.now());
            store.save(&state.unsaved())?;
            state.saved();
            Ok::<_, Error>((store, state))
        });
        let (store, state) = open.await??;
        let folder = store.folder().into();
        let store = Some(Arc::new(store));
        let pool = Self { env, state, claims: Claims::default(), store, scope: scope.clone() };
        Ok((scope.supervise(pool), folder))
    }

    fn count(&mut self, progress: &Progress, mut tally: Tally, rejected: usize) {
        tally += Tally::rejected(rejected);
        self.state.totals.imported += tally;
        progress.send_modify(|progress| *progress += tally);
    }

    fn drop_outdated(&mut self) {
        self.state.expire(self.env.host.now());
        if let Some(active_set) = self.env.active_set().filter(|set| set.knows_signers) {
            self.state.settle_rivals(&active_set);
        }
    }

    fn save<T: 'static>(&mut self, answer: T, ctx: &Ctx<Self>) -> Saved<T> {
        let unsaved = self.state.unsaved();
        let Some(store) = self.store.clone().filter(|_| !unsaved.is_empty()) else {
            return AtomicResponse::new(Box::pin(fut::ready(Ok(answer))));
        };
        let write = ctx.scope().blocking("save evidence", move || store.save(&unsaved));
        let write = async { Ok(write.await??) }.into_actor(self);
        AtomicResponse::new(Box::pin(write.map(|written, pool, _| {
            pool.note_write(&written);
            written.map(|()| answer)
        })))
    }

    fn note_write(&mut self, written: &Result<(), Error>) {
        let error = written.as_ref().err().map(Error::to_string);
        match &error {
            None => self.state.saved(),
            Some(error) if self.state.totals.store_error.is_none() => {
                tracing::error!(%error, "cannot write the evidence pool");
                self.env.emit(Event::StoreFailed(error.clone()));
            }
            Some(_) => {}
        }
        self.state.totals.store_error = error;
    }
}

impl Actor for Pool {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        ctx.run_interval(SWEEP_INTERVAL, |_, ctx| ctx.address().do_send(Sweep));
    }
}

impl Supervised for Pool {}

impl Drop for Pool {
    /// Closing waits for the disk, so it is a job of the scope that is being joined.
    fn drop(&mut self) {
        if self.scope.is_cancelled() && tokio::runtime::Handle::try_current().is_ok() {
            let store = self.store.take();
            // The job runs whether or not its result is awaited.
            let _closing = self.scope.blocking("close evidence", move || drop(store));
        }
    }
}

impl Handler<Claim> for Pool {
    type Result = Saved<Claimed>;

    fn handle(&mut self, claim: Claim, ctx: &mut Ctx<Self>) -> Self::Result {
        let active_set = self.env.active_set();
        let standing = Standing::new(active_set.as_deref(), self.env.host.now());
        let only = active_set.as_deref().filter(|_| self.env.config.reject_inactive_signers);
        let (claimed, tally) = self.claims.sort(claim.items, &self.state, standing, only);
        self.count(&claim.progress, tally, claim.rejected);
        // After a failed write, a duplicate is of something that the store still lacks.
        self.save(claimed, ctx)
    }
}

impl Handler<Insert> for Pool {
    type Result = Saved<()>;

    fn handle(&mut self, insert: Insert, ctx: &mut Ctx<Self>) -> Self::Result {
        let active_set = self.env.active_set();
        let standing = Standing::new(active_set.as_deref(), self.env.host.now());
        let tally = self.state.insert(&insert.verified, insert.delivered, standing);
        self.count(&insert.progress, tally, insert.rejected);
        self.state.enforce_quota(active_set.as_deref());
        self.save((), ctx)
    }
}

impl Handler<Add> for Pool {
    type Result = ResponseActFuture<Self, Result<Tally, Error>>;

    fn handle(&mut self, Add(item): Add, ctx: &mut Ctx<Self>) -> Self::Result {
        let pool = ctx.address();
        let scope = ctx.scope().clone();
        let add = async move {
            let progress = Progress::default();
            let claim = Claim { items: vec![item], rejected: 0, progress: progress.clone() };
            let Claimed { to_verify: mut items, contested, .. } = pool.send(claim).await??;
            items.extend(contested.into_iter().flat_map(|(contested, _)| contested));
            let (verified, rejected) = scope.blocking("verify", move || verify(items)).await?;
            pool.send(Insert { verified, rejected, delivered: true, progress: progress.clone() })
                .await??;
            Ok(*progress.borrow())
        };
        Box::pin(add.into_actor(self))
    }
}

impl Handler<Committed> for Pool {
    type Result = Saved<bool>;

    fn handle(&mut self, Committed(id, signers): Committed, ctx: &mut Ctx<Self>) -> Self::Result {
        let held = self.state.mark_committed(id, &signers);
        self.save(held, ctx)
    }
}

impl Handler<QuorumSubmitted> for Pool {
    type Result = Saved<bool>;

    fn handle(&mut self, submitted: QuorumSubmitted, ctx: &mut Ctx<Self>) -> Self::Result {
        let held = self.state.mark_submitted(submitted.0, self.env.host.now());
        self.save(held, ctx)
    }
}

impl Handler<Delivered> for Pool {
    type Result = Saved<()>;

    fn handle(&mut self, Delivered(taken): Delivered, ctx: &mut Ctx<Self>) -> Self::Result {
        for bucket in &taken {
            self.state.mark_delivered(bucket);
        }
        self.save((), ctx)
    }
}

impl Handler<Sweep> for Pool {
    type Result = Saved<()>;

    fn handle(&mut self, _: Sweep, ctx: &mut Ctx<Self>) -> Self::Result {
        self.drop_outdated();
        self.save((), ctx)
    }
}

impl Handler<Snapshot> for Pool {
    type Result = MessageResult<Snapshot>;

    fn handle(&mut self, _: Snapshot, _: &mut Ctx<Self>) -> Self::Result {
        self.drop_outdated();
        MessageResult(self.state.snapshot())
    }
}

impl Handler<Undelivered> for Pool {
    type Result = MessageResult<Undelivered>;

    fn handle(&mut self, Undelivered { after }: Undelivered, _: &mut Ctx<Self>) -> Self::Result {
        MessageResult(self.state.undelivered(after, DELIVERY_ROUND))
    }
}

impl Handler<GetPoolStatus> for Pool {
    type Result = MessageResult<GetPoolStatus>;

    fn handle(&mut self, _: GetPoolStatus, _: &mut Ctx<Self>) -> Self::Result {
        MessageResult(self.state.status())
    }
}
