//! The work on the store that the scheduler hands out. Jobs block, and run one at a time.

use std::sync::Arc;

use reknit_kv::CancellationToken;

use crate::checkpoint::{self, Checkpoint};
use crate::config::Config;
use crate::error::Error;
use crate::journal::Cached;
use crate::report::{Counts, Heal, Outcome, Report};
use crate::store::NodeStore;
use crate::walker::{self, Closed, Input, Output, Walker};

pub enum Job {
    Open {
        request: Heal,
        cached: Cached,
        counts: Counts,
    },
    Step {
        walker: Box<Walker>,
        input: Input,
        idle_readers: usize,
    },
    /// Reports on the walk, for callers who give up on it while others stay.
    Report {
        walker: Box<Walker>,
    },
    Close {
        walker: Box<Walker>,
        input: Input,
        outcome: Outcome,
    },
    /// Changes the checkpoint between requests.
    Amend {
        cached: Cached,
        events: Vec<checkpoint::Event>,
    },
    /// Gives its error back. As a job, it comes after all else of the run that failed.
    Fail(Error),
}

pub enum Done {
    Opened(Box<Walker>),
    Stepped(Box<Walker>, Result<Output, Error>),
    Reported(Box<Walker>, Report),
    Closed(Box<Closed>),
    Amended(Result<Box<Checkpoint>, Error>),
}

impl Job {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Open { .. } => "open walk",
            Self::Step { .. } => "step walk",
            Self::Report { .. } => "report walk",
            Self::Close { .. } => "close walk",
            Self::Amend { .. } => "amend checkpoint",
            Self::Fail(_) => "fail walk",
        }
    }

    pub fn run(
        self,
        store: Arc<dyn NodeStore>,
        config: Config,
        cancel: &CancellationToken,
    ) -> Result<Done, Error> {
        match self {
            Self::Open { request, cached, counts } => {
                let walker = Walker::open(store, config, request, cached, counts, cancel)?;
                Ok(Done::Opened(Box::new(walker)))
            }
            Self::Step { mut walker, input, idle_readers } => {
                let output = walker.step(input, idle_readers, cancel);
                Ok(Done::Stepped(walker, output))
            }
            Self::Report { walker } => {
                let report = walker.report(Outcome::RootUnavailable)?;
                Ok(Done::Reported(walker, report))
            }
            Self::Close { walker, input, outcome } => {
                let closed = walker.close(input, outcome, cancel)?;
                Ok(Done::Closed(Box::new(closed)))
            }
            Self::Amend { cached, events } => {
                let amend = |checkpoint| walker::amend(&*store, &config, checkpoint, &events);
                let amended = cached.resolve(&*store, &config, cancel).and_then(amend);
                Ok(Done::Amended(amended.map(Box::new)))
            }
            Self::Fail(error) => Err(error),
        }
    }
}
