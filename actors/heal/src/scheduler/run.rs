//! One open walk: what its readers and fetchers have brought, and what it should do next.

use std::collections::VecDeque;
use std::sync::Arc;

use reknit_trie::{B256, Item};
use tokio::time::Instant;

use super::action::{Action, Epoch, Reading};
use super::job::Job;
use super::pulse::Pulse;
use crate::error::Error;
use crate::fetch::{Answer, Assignment, Planner};
use crate::report::{Heal, Mode, Outcome};
use crate::scan::Scan;
use crate::source::{FetchError, Request};
use crate::walker::{Input, Output, Progress, Walker};

/// No request goes out while this much waits for a commit, so a slow disk cannot grow memory.
const MAX_UNCOMMITTED_BYTES: usize = 12 << 20;
/// A step takes no further range once it has this much. It holds several copies of what it takes.
const STEP_RANGE_BYTES: usize = 2 << 20;
/// A chunk that kills this many readers in a row will kill the next one too.
const MAX_CHUNK_ATTEMPTS: u32 = 5;
/// A queue this long means a walk of a whole state, not of a difference or below a few holes.
const LONG_QUEUE: u64 = 50_000;

/// Which of a request's callers have waited for peers as long as they meant to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GivenUp {
    None,
    Some,
    All,
}

pub struct Run {
    pub progress: Progress,
    pub pulse: Pulse,
    pub input: Input,
    /// Away while a job has it.
    pub walker: Option<Box<Walker>>,
    epoch: Epoch,
    root: B256,
    mode: Mode,
    has_stepped: bool,
    is_reading_ahead: bool,
    is_recalling: bool,
    readers: usize,
    idle_readers: Vec<usize>,
    uncommitted_bytes: usize,
}

impl Run {
    pub fn new(
        epoch: Epoch,
        request: &Heal,
        walker: Box<Walker>,
        readers: usize,
        now: Instant,
    ) -> Self {
        let progress = walker.progress();
        Self {
            pulse: Pulse::new(&progress, now),
            progress,
            input: Input::default(),
            walker: Some(walker),
            epoch,
            root: request.root,
            mode: request.mode,
            has_stepped: false,
            is_reading_ahead: false,
            is_recalling: false,
            readers,
            idle_readers: (0..readers).collect(),
            uncommitted_bytes: 0,
        }
    }

    /// Hands a step's chunks to the idle readers, and its holes to the planner.
    pub fn stepped<W, A>(
        &mut self,
        output: Output,
        planner: &mut Planner,
        actions: &mut VecDeque<Action<W, A>>,
        now: Instant,
    ) {
        self.progress = output.progress;
        self.has_stepped = true;
        self.want(output.wanted, planner, now);
        if self.progress.queued >= LONG_QUEUE && !self.is_reading_ahead {
            self.is_reading_ahead = true;
            actions.push_back(Action::ReadAhead);
        }
        let still_idle = self.idle_readers.len() - output.chunks.len();
        let readers = self.idle_readers.split_off(still_idle);
        for (reader, chunk) in readers.into_iter().zip(output.chunks) {
            let reading = Reading { reader, attempt: 1, chunk: Arc::new(chunk) };
            actions.push_back(Action::Read(self.epoch, reading));
        }
    }

    fn want(&mut self, holes: Vec<Item>, planner: &mut Planner, now: Instant) {
        let Some(walker) = &mut self.walker else { return };
        for verdict in walker.take_verdicts() {
            planner.learn(verdict, now);
        }
        if walker.wants_subtrees() {
            planner.want_subtrees(holes, now);
        } else {
            planner.want(holes, now);
        }
    }

    pub fn scanned(&mut self, reading: Reading, scan: Scan, planner: &mut Planner, now: Instant) {
        if !scan.holes.is_empty() {
            planner.renew_patience(now);
        }
        self.input.scans.push((reading.chunk, scan));
        self.idle_readers.push(reading.reader);
    }

    /// The next try at a chunk whose reader died.
    pub fn retry<W, A>(&self, reading: Reading) -> Result<Action<W, A>, Error> {
        let attempt = reading.attempt;
        if attempt >= MAX_CHUNK_ATTEMPTS {
            return Err(Error::stopped(format!("a reader died {attempt} times on one chunk")));
        }
        Ok(Action::Read(self.epoch, Reading { attempt: attempt + 1, ..reading }))
    }

    pub fn fetched(
        &mut self,
        assignment: Assignment,
        answer: Option<Answer>,
        planner: &mut Planner,
        now: Instant,
    ) {
        let died = || Answer::Failed(FetchError::Local("its fetcher died".into()));
        let answer = answer.unwrap_or_else(died);
        if let Some(params) = assignment.range {
            let Some(fetched) = planner.settle_range(assignment, params, answer, now) else {
                return;
            };
            self.uncommitted_bytes += fetched.result.node_bytes;
            return self.input.ranges.push(fetched);
        }
        let values = planner.settle(assignment, answer, now);
        self.uncommitted_bytes += values.iter().map(|(_, value)| value.len()).sum::<usize>();
        self.input.fetched.extend(values);
    }

    /// Sends every request that can go out.
    pub fn dispatch<W, A>(
        &self,
        planner: &mut Planner,
        actions: &mut VecDeque<Action<W, A>>,
        now: Instant,
    ) {
        if self.uncommitted_bytes >= MAX_UNCOMMITTED_BYTES {
            return;
        }
        while let Some(assignment) = planner.next_assignment(now) {
            let request = Request::new(self.root, assignment.items.clone());
            actions.push_back(Action::Fetch(self.epoch, assignment, request));
        }
    }

    /// Calls the readers back, and says whether all have come.
    pub fn recall_readers<W, A>(&mut self, actions: &mut VecDeque<Action<W, A>>) -> bool {
        if !self.is_recalling {
            self.is_recalling = true;
            actions.push_back(Action::RecallReaders);
        }
        self.idle_readers.len() == self.readers
    }

    /// Gives up the items that keep holes on disk from being asked for.
    pub fn make_room(&mut self, planner: &mut Planner, now: Instant) {
        if self.walker.is_some() && self.progress.has_backlog {
            self.input.shelved.extend(planner.shed(now));
        }
    }

    /// The walker's next job, if it is here and has one.
    pub fn next_job(&mut self, stopping: Option<Outcome>, given_up: GivenUp) -> Option<Job> {
        let can_go_on = !self.has_stepped || self.input.has_news() || self.progress.has_own_work;
        let is_only_fetching = !can_go_on && self.progress.queued == 0;
        // Only the checkpoint can say that this is "complete".
        let is_over = self.progress.holes == 0 || self.mode == Mode::Verify;
        let ending = match stopping {
            Some(outcome) => Some(outcome),
            None if !is_only_fetching => None,
            None if is_over => Some(Outcome::Incomplete),
            None if given_up == GivenUp::All => Some(Outcome::RootUnavailable),
            None if given_up == GivenUp::Some => {
                return Some(Job::Report { walker: self.walker.take()? });
            }
            None => None,
        };
        if ending.is_none() && !can_go_on && self.input.shelved.is_empty() {
            return None;
        }
        let walker = self.walker.take()?;
        let range_bytes = if ending.is_some() { usize::MAX } else { STEP_RANGE_BYTES };
        let input = self.input.take(range_bytes);
        self.uncommitted_bytes =
            self.input.ranges.iter().map(|range| range.result.node_bytes).sum();
        Some(match ending {
            Some(outcome) => Job::Close { walker, input, outcome },
            None => Job::Step { walker, input, idle_readers: self.idle_readers.len() },
        })
    }
}
