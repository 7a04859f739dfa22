//! What the scheduler is told, and what it asks to be done.
//!
//! `W` is the way back to someone who asked for a heal, and `A` to someone who abandoned one.

use std::sync::Arc;

use reknit_trie::B256;

use super::job::{Done, Job};
use crate::error::Error;
use crate::fetch::{Answer, Assignment};
use crate::report::{self, Heal, Report};
use crate::scan::{Chunk, Scan};
use crate::source::Request;

/// Counts the scheduler's phases. Work carries the one in which it began, so that no late result
/// reaches a later run.
pub type Epoch = u64;

/// Who met damage in the store, and which.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(not(feature = "serve"), allow(dead_code))]
pub enum Fault {
    #[default]
    MetByHost,
    CorruptForPeer,
    /// A peer asked for something that this root lacks here.
    HoleForPeer(B256),
}

/// One chunk on its way to a reader and back.
pub struct Reading {
    pub reader: usize,
    pub attempt: u32,
    pub chunk: Arc<Chunk>,
}

#[expect(clippy::large_enum_variant, reason = "an event is handled at once, and never stored")]
pub enum Event<W, A> {
    Heal(Heal, Option<W>),
    Cancel,
    Abandon(Option<A>),
    Fault(Fault),
    /// With no result, the reader died.
    Scanned(Epoch, Reading, Option<Result<Scan, Error>>),
    /// With no answer, the fetcher died.
    Fetched(Epoch, Assignment, Option<Answer>),
    JobEnded(Epoch, Result<Done, Error>),
    /// Time has passed, or the peers have changed.
    Tick,
}

pub enum Action<W, A> {
    /// Run this off the async threads, once all stopped workers have ended.
    Run(Epoch, Job),
    /// Tell the running job to end early.
    Interrupt,
    StartWorkers,
    StopWorkers,
    /// Have the readers answer with what they have.
    RecallReaders,
    Read(Epoch, Reading),
    ReadAhead,
    Fetch(Epoch, Assignment, Request),
    Answer(W, Result<Report, Error>),
    ConfirmAbandon(A, Result<(), Error>),
    Publish(report::Event),
}
