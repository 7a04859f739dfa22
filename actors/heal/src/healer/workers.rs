//! The healer's children: level readers and peer fetchers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, Addr, Handler, Message, Recipient, Supervised};
use futures::future::BoxFuture;
use reknit_kv::CancellationToken;
use reknit_supervise::{Ctx, Scope};
use tokio::sync::Semaphore;

use crate::config::Config;
use crate::error::Error;
use crate::fetch::{Answer, Matched, SourceId};
use crate::range::{self, RangeResult};
use crate::scan::{Chunk, Scan};
use crate::source::{FetchError, NodeSource, Request};
use crate::store::NodeStore;

/// How often cool-downs, patience and the rate are looked at.
const TICK: Duration = Duration::from_millis(100);

/// Replies that are checked at once, over all peers. Two keep the one walker busy, and the others
/// wait as they came, in a tenth of the memory.
const CHECKS_AT_ONCE: usize = 2;

/// All that works for one run, in one scope.
pub struct Workers {
    scope: Scope,
    readers: Vec<Addr<LevelReader>>,
    /// Cancelled to call the readers back early.
    reading: Scope,
    /// Each is started when its source is first asked.
    fetchers: BTreeMap<SourceId, (Addr<PeerFetcher>, Scope)>,
    checks: Arc<Semaphore>,
    request_timeout: Duration,
}

impl Workers {
    pub fn start(scope: Scope, config: &Config) -> Self {
        Self {
            readers: (0..config.readers).map(|_| scope.supervise(LevelReader)).collect(),
            reading: scope.child(),
            fetchers: BTreeMap::new(),
            checks: Arc::new(Semaphore::new(CHECKS_AT_ONCE)),
            request_timeout: config.request_timeout,
            scope,
        }
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Cancels them all, and returns their scope for joining.
    pub fn stop(self) -> Scope {
        self.scope.cancel();
        self.scope
    }

    pub fn tick<M: Message<Result = ()> + Send + 'static>(
        &self,
        healer: Recipient<M>,
        tick: fn() -> M,
    ) {
        self.scope.spawn(async move {
            loop {
                tokio::time::sleep(TICK).await;
                healer.send(tick()).await.ok();
            }
        });
    }

    pub fn read(&self, reader: usize, chunk: Arc<Chunk>, reply: Reply<Result<Scan, Error>>) {
        self.readers[reader].do_send(ReadChunk { chunk, cancel: self.reading.token(), reply });
    }

    pub fn recall_readers(&self) {
        self.reading.cancel();
    }

    pub fn read_ahead(&self, store: Arc<dyn NodeStore>) {
        let cancel = self.scope.token();
        let read = move || store.read_ahead(&cancel);
        let _started = self.scope.blocking("read ahead", read);
    }

    pub fn fetch(&mut self, id: SourceId, source: &Arc<dyn NodeSource>, fetch: Fetch) {
        let (fetcher, _) = self.fetchers.entry(id).or_insert_with(|| {
            let scope = self.scope.child();
            let fetcher = PeerFetcher {
                source: source.clone(),
                checks: self.checks.clone(),
                timeout: self.request_timeout,
            };
            (scope.supervise(fetcher), scope)
        });
        fetcher.do_send(fetch);
    }

    pub fn stop_fetcher(&mut self, id: SourceId) {
        if let Some((_, scope)) = self.fetchers.remove(&id) {
            scope.cancel();
        }
    }
}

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
struct LevelReader;

impl Actor for LevelReader {
    type Context = Ctx<Self>;
}

impl Supervised for LevelReader {}

#[derive(Message)]
#[rtype("()")]
struct ReadChunk {
    chunk: Arc<Chunk>,
    /// Once this is cancelled, the reader answers with what it has.
    cancel: CancellationToken,
    reply: Reply<Result<Scan, Error>>,
}

impl Handler<ReadChunk> for LevelReader {
    type Result = ();

    fn handle(&mut self, ReadChunk { chunk, cancel, reply }: ReadChunk, ctx: &mut Ctx<Self>) {
        let _started = ctx.scope().blocking("scan chunk", move || {
            let scan = chunk.scan(&cancel);
            drop(chunk);
            reply.send(scan);
        });
    }
}

/// Sends one source's requests, times them and checks what comes back.
struct PeerFetcher {
    source: Arc<dyn NodeSource>,
    checks: Arc<Semaphore>,
    timeout: Duration,
}

impl Actor for PeerFetcher {
    type Context = Ctx<Self>;
}

impl Supervised for PeerFetcher {}

#[derive(Message)]
#[rtype("()")]
pub struct Fetch {
    pub request: Request,
    /// Set to ask for this much of the leaves below the request's items.
    pub range_bytes: Option<u64>,
    pub reply: Reply<Answer>,
}

impl Handler<Fetch> for PeerFetcher {
    type Result = ();

    fn handle(&mut self, Fetch { request, range_bytes, reply }: Fetch, ctx: &mut Ctx<Self>) {
        let items = request.items.clone();
        if let Some(max_bytes) = range_bytes {
            let fetch =
                self.source.fetch_range(range::request_for(request.root, &items, max_bytes));
            let build = move |leaves| Answer::Ranged(RangeResult::new(&items, &leaves));
            return self.await_and_check(fetch, build, reply, ctx);
        }
        let fetch = self.source.fetch(request);
        let check = move |values| Answer::Replied(Matched::new(&items, values));
        self.await_and_check(fetch, check, reply, ctx);
    }
}

impl PeerFetcher {
    fn await_and_check<T: Send + 'static>(
        &self,
        fetch: BoxFuture<'static, Result<T, FetchError>>,
        check: impl FnOnce(T) -> Answer + Send + 'static,
        reply: Reply<Answer>,
        ctx: &mut Ctx<Self>,
    ) {
        let scope = ctx.scope().clone();
        let checks = self.checks.clone();
        let fetch = tokio::time::timeout(self.timeout, fetch);
        ctx.scope().spawn(async move {
            match fetch.await {
                Err(_) => reply.send(Answer::TimedOut),
                Ok(Err(error)) => reply.send(Answer::Failed(error)),
                Ok(Ok(sent)) => {
                    let permit = checks.acquire_owned().await;
                    let _started = scope.blocking("match reply", move || {
                        reply.send(check(sent));
                        drop(permit);
                    });
                }
            }
        });
    }
}
