//! A host whose answers a test can change.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};

use crate::format::subject::Subject;
use crate::host::active_set::ActiveSet;
use crate::host::interface::{Answer, Host};
use crate::pool::bucket::Holding;

/// What a [`TestHost`] says, and what it has been given.
#[derive(Debug, Default)]
pub struct Answers {
    /// The node's status; none makes the check fail.
    pub active: Option<bool>,
    /// The active set.
    pub active_set: ActiveSet,
    /// How long each admission takes.
    pub admission_delay: Duration,
    /// Subjects that are refused.
    pub refused: Vec<Subject>,
    /// Subjects whose admission and delivery fail.
    pub failing: Vec<Subject>,
    /// Whether every delivery fails.
    pub delivery_fails: bool,
    /// Each delivery that succeeded.
    pub delivered: Vec<Holding>,
    /// How far the wall clock has jumped ahead of tokio's.
    pub clock_jump: Duration,
}

/// Its wall clock follows tokio's.
#[derive(Debug)]
pub struct TestHost {
    answers: Mutex<Answers>,
    started: Instant,
}

impl TestHost {
    /// An inactive node with no peers.
    pub fn new() -> Arc<Self> {
        let answers = Mutex::new(Answers { active: Some(false), ..Answers::default() });
        Arc::new(Self { answers, started: Instant::now() })
    }

    /// Its answers, to read or change.
    pub fn answers(&self) -> MutexGuard<'_, Answers> {
        self.answers.lock()
    }
}

impl Host for TestHost {
    fn is_active(&self) -> Answer<'_, bool> {
        Box::pin(async { Ok(self.answers().active.ok_or("no status")?) })
    }

    fn active_set(&self) -> Answer<'_, ActiveSet> {
        Box::pin(async { Ok(self.answers().active_set.clone()) })
    }

    fn admit<'a>(&'a self, subject: &'a Subject) -> Answer<'a, bool> {
        Box::pin(async {
            let delay = self.answers().admission_delay;
            if !delay.is_zero() {
                sleep(delay).await;
            }
            let answers = self.answers();
            if answers.failing.contains(subject) {
                return Err("cannot read the errata".into());
            }
            Ok(!answers.refused.contains(subject))
        })
    }

    fn deliver(&self, holding: Holding) -> Answer<'_, ()> {
        Box::pin(async {
            let mut answers = self.answers();
            if answers.delivery_fails || answers.failing.contains(&holding.item.subject) {
                return Err("cannot submit".into());
            }
            answers.delivered.push(holding);
            Ok(())
        })
    }

    fn now(&self) -> SystemTime {
        let epoch = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
        epoch + self.started.elapsed() + self.answers().clock_jump
    }
}
