//! One open ledger and the workers that feed it.

use std::sync::Arc;
use std::time::Duration;

use actix::{Addr, Message};
use reknit_supervise::Scope;
use tokio::time::Instant;

use super::Healer;
use super::pulse::Pulse;
use super::workers::{Fetch, LevelReader, PeerFetcher, ReadChunk, Reply};
use crate::config::Config;
use crate::error::Error;
use crate::fetch::{Answer, Job, Planner};
use crate::ledger::{Input, Ledger, Output, Standing};
use crate::report::{Heal, Mode, Outcome};
use crate::source::{FetchError, NodeSource, Request};
use crate::walk::{Chunk, Scan};

/// How often cool-downs, patience and the rate are looked at.
const TICK: Duration = Duration::from_millis(100);
/// No request goes out while this much waits for a commit, so a slow disk cannot grow memory.
const MAX_UNCOMMITTED_BYTES: usize = 32 << 20;
/// A chunk that kills this many readers in a row will kill the next one too.
const MAX_CHUNK_ATTEMPTS: u32 = 5;
/// A queue this long means a walk of a whole state, not of a difference or below a few holes.
const LONG_QUEUE: u64 = 50_000;

#[derive(Message)]
#[rtype("()")]
pub struct Scanned {
    pub epoch: u64,
    reader: usize,
    attempt: u32,
    chunk: Arc<Chunk>,
    scan: Option<Result<Scan, Error>>,
}

#[derive(Message)]
#[rtype("()")]
pub struct Fetched {
    pub epoch: u64,
    job: Job,
    answer: Option<Answer>,
}

#[derive(Message)]
#[rtype("()")]
pub struct Tick;

/// What the ledger should do next.
pub enum Next {
    Step(Box<Ledger>, Input, usize),
    Close(Box<Ledger>, Input, Outcome),
}

pub struct Run {
    pub scope: Scope,
    pub standing: Standing,
    pub pulse: Pulse,
    pub input: Input,
    epoch: u64,
    request: Heal,
    healer: Addr<Healer>,
    /// Away while a step runs.
    ledger: Option<Box<Ledger>>,
    has_stepped: bool,
    is_reading_ahead: bool,
    readers: Vec<Addr<LevelReader>>,
    idle_readers: Vec<usize>,
    /// Cancelled to call the readers back early.
    reading: Scope,
    fetchers: Vec<Addr<PeerFetcher>>,
    uncommitted_bytes: usize,
}

impl Run {
    pub fn start(
        scope: Scope,
        epoch: u64,
        healer: Addr<Healer>,
        request: Heal,
        ledger: Box<Ledger>,
        config: &Config,
    ) -> Self {
        let ticked = healer.clone();
        scope.spawn(async move {
            loop {
                tokio::time::sleep(TICK).await;
                ticked.send(Tick).await.ok();
            }
        });
        let standing = ledger.standing();
        Self {
            readers: (0..config.readers).map(|_| scope.supervise(LevelReader)).collect(),
            idle_readers: (0..config.readers).collect(),
            reading: scope.child(),
            pulse: Pulse::new(&standing, Instant::now()),
            scope,
            standing,
            input: Input::default(),
            epoch,
            request,
            healer,
            ledger: Some(ledger),
            has_stepped: false,
            is_reading_ahead: false,
            fetchers: Vec::new(),
            uncommitted_bytes: 0,
        }
    }

    pub fn add_fetcher(&mut self, source: Arc<dyn NodeSource>, timeout: Duration) {
        self.fetchers.push(self.scope.supervise(PeerFetcher { source, timeout }));
    }

    pub fn stepped(&mut self, ledger: Box<Ledger>, output: Output, planner: &mut Planner) {
        (self.ledger, self.standing, self.has_stepped) = (Some(ledger), output.standing, true);
        planner.want(output.wanted, Instant::now());
        if let Some(chunk) = output.chunks.first()
            && self.standing.queued >= LONG_QUEUE
            && !self.is_reading_ahead
        {
            self.is_reading_ahead = true;
            let (store, scope) = (chunk.store.clone(), self.scope.clone());
            drop(
                self.scope
                    .blocking("read ahead", move || store.read_ahead(&|| scope.is_cancelled())),
            );
        }
        let readers = self.idle_readers.split_off(self.idle_readers.len() - output.chunks.len());
        for (reader, chunk) in readers.into_iter().zip(output.chunks) {
            self.read(reader, Arc::new(chunk), 1);
        }
    }

    fn read(&self, reader: usize, chunk: Arc<Chunk>, attempt: u32) {
        let (healer, epoch, work) = (self.healer.clone(), self.epoch, chunk.clone());
        let reply =
            Reply::new(move |scan| healer.do_send(Scanned { epoch, reader, attempt, chunk, scan }));
        self.readers[reader].do_send(ReadChunk {
            chunk: work,
            reading: self.reading.clone(),
            reply,
        });
    }

    pub fn scanned(
        &mut self,
        Scanned { reader, attempt, chunk, scan, .. }: Scanned,
        planner: &mut Planner,
    ) -> Result<(), Error> {
        match scan {
            Some(scan) => {
                let scan = scan?;
                if !scan.holes.is_empty() {
                    planner.renew_patience(Instant::now());
                }
                self.input.scans.push((chunk, scan));
                self.idle_readers.push(reader);
            }
            None if attempt < MAX_CHUNK_ATTEMPTS => self.read(reader, chunk, attempt + 1),
            None => {
                return Err(Error::stopped(format!("a reader died {attempt} times on one chunk")));
            }
        }
        Ok(())
    }

    pub fn fetched(&mut self, Fetched { job, answer, .. }: Fetched, planner: &mut Planner) {
        let died = || Answer::Failed(FetchError::Local("its fetcher died".into()));
        let mut values = planner.settle(job, answer.unwrap_or_else(died), Instant::now());
        self.uncommitted_bytes += values.iter().map(|(_, value)| value.len()).sum::<usize>();
        self.input.fetched.append(&mut values);
    }

    /// Sends every request that can go out.
    pub fn dispatch(&mut self, planner: &mut Planner) {
        let now = Instant::now();
        while self.uncommitted_bytes < MAX_UNCOMMITTED_BYTES
            && let Some(job) = planner.next_job(now)
        {
            let (healer, epoch, peer) = (self.healer.clone(), self.epoch, job.peer);
            let request = Request::new(self.request.root, job.items.clone());
            let reply = Reply::new(move |answer| healer.do_send(Fetched { epoch, job, answer }));
            self.fetchers[peer].do_send(Fetch(request, reply));
        }
    }

    /// Gives the ledger its next job, if it is here and there is one.
    pub fn next(&mut self, stopping: Option<Outcome>, planner: &mut Planner) -> Option<Next> {
        if stopping == Some(Outcome::Superseded) {
            // The next root inherits the walk, so what the readers hold is worth waiting for.
            self.reading.cancel();
            if self.idle_readers.len() < self.readers.len() {
                return None;
            }
        }
        self.ledger.as_ref()?;
        if self.standing.has_backlog {
            self.input.shelved.extend(planner.shed(Instant::now()));
        }
        let has_news =
            !self.has_stepped || !self.input.scans.is_empty() || !self.input.fetched.is_empty();
        let ending = stopping.or_else(|| if has_news { None } else { self.natural_end(planner) });
        if ending.is_none() && !has_news && self.input.is_empty() {
            return None;
        }
        self.uncommitted_bytes = 0;
        let (ledger, input) = (self.ledger.take()?, std::mem::take(&mut self.input));
        Some(match ending {
            Some(outcome) => Next::Close(ledger, input, outcome),
            None => Next::Step(ledger, input, self.idle_readers.len()),
        })
    }

    /// The outcome if holes remain. Only the ledger can say that none do.
    fn natural_end(&self, planner: &Planner) -> Option<Outcome> {
        if self.standing.queued > 0 {
            None
        } else if self.standing.holes == 0 || self.request.mode == Mode::Verify {
            Some(Outcome::Incomplete)
        } else {
            planner
                .is_starved(self.request.patience?, Instant::now())
                .then_some(Outcome::RootUnavailable)
        }
    }
}
