//! The healer's children: level readers and peer fetchers.

use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, Handler, Message, Supervised};
use reknit_supervise::{Ctx, Scope};

use crate::error::Error;
use crate::fetch::{Answer, Matched};
use crate::source::{NodeSource, Request};
use crate::walk::{Chunk, Scan};

/// The way back for one piece of work. Dropped unanswered, it answers with none, so the healer
/// hears exactly once, however the worker dies.
pub struct Reply<T>(Option<Box<dyn FnOnce(Option<T>) + Send>>);

impl<T> Reply<T> {
    pub fn new(deliver: impl FnOnce(Option<T>) + Send + 'static) -> Self {
        Self(Some(Box::new(deliver)))
    }

    pub fn send(mut self, result: T) {
        if let Some(deliver) = self.0.take() {
            deliver(Some(result));
        }
    }
}

impl<T> Drop for Reply<T> {
    fn drop(&mut self) {
        if let Some(deliver) = self.0.take() {
            deliver(None);
        }
    }
}

/// Reads and checks chunks of one level, off the async threads.
pub struct LevelReader;

impl Actor for LevelReader {
    type Context = Ctx<Self>;
}

impl Supervised for LevelReader {}

#[derive(Message)]
#[rtype("()")]
pub struct ReadChunk {
    pub chunk: Arc<Chunk>,
    /// Once this is cancelled, the reader answers with what it has.
    pub reading: Scope,
    pub reply: Reply<Result<Scan, Error>>,
}

impl Handler<ReadChunk> for LevelReader {
    type Result = ();

    fn handle(&mut self, ReadChunk { chunk, reading, reply }: ReadChunk, ctx: &mut Ctx<Self>) {
        let scope = ctx.scope().clone();
        drop(ctx.scope().blocking("scan chunk", move || {
            let scan = chunk.scan(|| reading.is_cancelled() || scope.is_cancelled());
            drop(chunk);
            reply.send(scan);
        }));
    }
}

/// Sends one source's requests, times them and checks what comes back.
pub struct PeerFetcher {
    pub source: Arc<dyn NodeSource>,
    pub timeout: Duration,
}

impl Actor for PeerFetcher {
    type Context = Ctx<Self>;
}

impl Supervised for PeerFetcher {}

#[derive(Message)]
#[rtype("()")]
pub struct Fetch(pub Request, pub Reply<Answer>);

impl Handler<Fetch> for PeerFetcher {
    type Result = ();

    fn handle(&mut self, Fetch(request, reply): Fetch, ctx: &mut Ctx<Self>) {
        let (items, scope) = (request.items.clone(), ctx.scope().clone());
        let fetch = tokio::time::timeout(self.timeout, self.source.fetch(request));
        ctx.scope().spawn(async move {
            match fetch.await {
                Err(_) => reply.send(Answer::TimedOut),
                Ok(Err(error)) => reply.send(Answer::Failed(error)),
                Ok(Ok(values)) => drop(scope.blocking("match reply", move || {
                    reply.send(Answer::Replied(Matched::new(&items, values)));
                })),
            }
        });
    }
}
