//! The actor that imports one batch: decode, admit, claim, verify, insert.

use std::collections::VecDeque;

use actix::prelude::*;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use reknit_supervise::{Ctx, Died, Finish, Scope};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::budget::{Budget, Grant, Resource};
use super::services::Services;
use crate::error::Error;
use crate::format::batch::{BatchReader, Chunk, check_batch};
use crate::format::item::{Item, verify};
use crate::format::malformed::Malformed;
use crate::host::interface::ask;
use crate::pool::claims::{Claimed, Ticket};
use crate::pool::messages::{Claim, Insert, Progress};

/// A batch that did not end its transfer.
#[derive(Debug)]
pub enum Imported {
    /// Every attestation was accepted, already held or rejected for good.
    Whole,
    /// Some of it was left out, for this reason. Later batches still import.
    Incomplete(Error),
}

struct ImportWorker(Finish<Result<Imported, Error>>);

#[derive(Message)]
#[rtype(result = "()")]
struct ImportBatch {
    services: Services,
    batch: Bytes,
    progress: Progress,
}

impl Services {
    /// Starts a worker. The result comes, and `memory` is given back, once it has been joined.
    pub fn import(
        &self,
        scope: &Scope,
        batch: Bytes,
        memory: Option<Grant>,
        progress: Progress,
    ) -> impl Future<Output = Result<Imported, Error>> + use<> {
        let (report, result) = oneshot::channel();
        let worker = scope.once(ImportWorker, move |result| {
            let _ = report.send(result);
            // The grant is held until the worker has been joined.
            drop(memory);
        });
        worker.do_send(ImportBatch { services: self.clone(), batch, progress });
        async { result.await.unwrap_or(Err(Died::Cancelled))? }
    }
}

impl Actor for ImportWorker {
    type Context = Ctx<Self>;
}

impl Handler<ImportBatch> for ImportWorker {
    type Result = ();

    fn handle(
        &mut self,
        ImportBatch { services, batch, progress }: ImportBatch,
        ctx: &mut Ctx<Self>,
    ) {
        let pipeline = Pipeline {
            services,
            scope: ctx.scope().clone(),
            progress,
            verifying: VecDeque::new(),
            contested: VecDeque::new(),
            left_out: None,
        };
        let import = pipeline.run(batch).into_actor(self);
        ctx.spawn(import.map(|result, worker, ctx| worker.0.with(result, ctx)));
    }
}

type Verifying = BoxFuture<'static, Result<(Vec<Item>, usize), Died>>;

/// Chunks are verified side by side, and inserted in the batch's order.
struct Pipeline {
    services: Services,
    scope: Scope,
    progress: Progress,
    verifying: VecDeque<(Verifying, Ticket)>,
    /// What other workers were verifying. It is never more than the batch.
    contested: VecDeque<(Vec<Item>, CancellationToken)>,
    left_out: Option<Error>,
}

impl Pipeline {
    async fn run(mut self, batch: Bytes) -> Result<Imported, Error> {
        let whole = batch.clone();
        let cancel = self.scope.token();
        let check = move || check_batch(&whole, &cancel);
        match self.scope.blocking("check batch", check).await? {
            Err(voided @ Malformed::NoSubject(_)) => {
                return Ok(Imported::Incomplete(voided.into()));
            }
            checked => checked?,
        }
        let config = &self.services.env.config;
        let threads = config.threads();
        if config.reject_inactive_signers && self.services.env.active_set().is_none() {
            self.services.env.read_active_set().await?;
        }
        let mut reader = BatchReader::new(batch, config.network);
        while !reader.is_finished() {
            let decode = move || (reader.next_chunk(), reader);
            let (chunk, rest) = self.scope.blocking("decode batch", decode).await?;
            reader = rest;
            let admitted = self.admit(chunk?).await;
            self.claim(admitted).await?;
            // One more than the threads, so that none idles while the oldest is inserted.
            self.insert_all_but(threads).await?;
        }
        // A worker waits for another only while it holds no ticket, so none can wait in a ring.
        self.insert_all_but(0).await?;
        while let Some((items, rival)) = self.contested.pop_front() {
            rival.cancelled().await;
            self.claim(Chunk { items, rejected: 0 }).await?;
            self.insert_all_but(0).await?;
        }
        Ok(self.left_out.map_or(Imported::Whole, Imported::Incomplete))
    }

    async fn admit(&mut self, Chunk { items, rejected }: Chunk) -> Chunk {
        let env = &self.services.env;
        let mut admitted = Chunk { items: Vec::with_capacity(items.len()), rejected };
        for item in items {
            match ask(env.config.host_timeout, env.host.admit(&item.subject)).await {
                Ok(true) => admitted.items.push(item),
                Ok(false) => admitted.rejected += item.attestations.len(),
                Err(error) => self.left_out = Some(error),
            }
        }
        admitted
    }

    async fn claim(&mut self, Chunk { items, rejected }: Chunk) -> Result<(), Error> {
        let claim = Claim { items, rejected, progress: self.progress.clone() };
        let Claimed { to_verify, ticket, contested } = self.services.pool.send(claim).await??;
        self.contested.extend(contested);
        if !to_verify.is_empty() {
            let thread = Budget::acquire(&self.services.budget, Resource::Threads, 1).await?;
            let job = self.scope.blocking("verify", move || {
                let _thread = thread;
                verify(to_verify)
            });
            self.verifying.push_back((job.boxed(), ticket));
        }
        Ok(())
    }

    async fn insert_all_but(&mut self, newest: usize) -> Result<(), Error> {
        while self.verifying.len() > newest
            && let Some((job, _ticket)) = self.verifying.pop_front()
        {
            let (verified, rejected) = job.await?;
            let progress = self.progress.clone();
            self.services
                .pool
                .send(Insert { verified, rejected, delivered: false, progress })
                .await??;
        }
        Ok(())
    }
}
