//! The scheduler with no actor, runtime or clock: the test performs its actions itself.

use std::sync::Arc;
use std::time::Duration;

use reknit_kv::CancellationToken;
use tokio::time::Instant;

use super::*;
use crate::config::Config;
use crate::fetch::{Answer, Assignment, Matched};
use crate::report::Outcome;
use crate::testing::{State, TestStore, holes};
use crate::{Bytes, Heal, Keying, NodeStore};

const MINUTE: Duration = Duration::from_secs(60);

struct Bench {
    scheduler: Scheduler<&'static str, ()>,
    store: Arc<TestStore>,
    state: State,
    now: Instant,
    is_peer_silent: bool,
    unanswered: Vec<(Epoch, Assignment)>,
    jobs: Vec<&'static str>,
    answers: Vec<(&'static str, Outcome)>,
}

impl Bench {
    /// An empty store, and one peer that holds the state.
    fn new(store_has_other_writers: bool) -> Self {
        let mut scheduler = Scheduler::new(Config::default(), store_has_other_writers);
        scheduler.peers_mut().add("peer".into(), false);
        Self {
            scheduler,
            store: TestStore::new(Keying::Hash),
            state: State::generated(30, 1, 0),
            now: Instant::now(),
            is_peer_silent: false,
            unanswered: Vec::new(),
            jobs: Vec::new(),
            answers: Vec::new(),
        }
    }

    fn tell(&mut self, event: Event<&'static str, ()>) {
        self.scheduler.handle(self.now, event);
    }

    fn ask(&mut self, caller: &'static str, request: impl FnOnce(crate::B256) -> Heal) {
        self.tell(Event::Heal(request(self.state.root), Some(caller)));
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        self.tell(Event::Tick);
        self.settle();
    }

    fn settle(&mut self) {
        while let Some(action) = self.scheduler.next_action() {
            self.perform(action);
        }
    }

    /// Performs actions up to the job of this name, and returns that one.
    fn hold(&mut self, name: &str) -> Action<&'static str, ()> {
        loop {
            match self.scheduler.next_action().unwrap() {
                Action::Run(epoch, job) if job.name() == name => return Action::Run(epoch, job),
                action => self.perform(action),
            }
        }
    }

    fn perform(&mut self, action: Action<&'static str, ()>) {
        match action {
            Action::Run(epoch, job) => {
                self.jobs.push(job.name());
                let result =
                    job.run(self.store.clone(), Config::default(), &CancellationToken::new());
                self.tell(Event::JobEnded(epoch, result));
            }
            Action::Read(epoch, reading) => {
                let scan = reading.chunk.scan(&CancellationToken::new());
                self.tell(Event::Scanned(epoch, reading, Some(scan)));
            }
            Action::Fetch(epoch, assignment, _) if self.is_peer_silent => {
                self.unanswered.push((epoch, assignment));
            }
            Action::Fetch(epoch, assignment, _) => self.reply(epoch, assignment),
            Action::Answer(caller, report) => self.answers.push((caller, report.unwrap().outcome)),
            _ => {}
        }
    }

    fn reply(&mut self, epoch: Epoch, assignment: Assignment) {
        let values = self.state.items.iter().filter(|(item, _)| assignment.items.contains(item));
        let values = values.map(|(_, value)| Bytes::from(value.clone())).collect();
        let answer = Answer::Replied(Matched::new(&assignment.items, values));
        self.tell(Event::Fetched(epoch, assignment, Some(answer)));
    }

    fn healed(store_has_other_writers: bool) -> Self {
        let mut bench = Self::new(store_has_other_writers);
        bench.ask("first", Heal::root);
        bench.settle();
        assert_eq!(std::mem::take(&mut bench.answers), [("first", Outcome::Complete)]);
        bench.jobs.clear();
        bench
    }

    fn count(&self, name: &str) -> usize {
        self.jobs.iter().filter(|job| **job == name).count()
    }
}

#[test]
fn equal_requests_share_a_walk_and_others_wait_their_turn() {
    let mut bench = Bench::new(false);
    bench.ask("rescan", Heal::rescan);
    bench.ask("verify", Heal::verify);
    bench.ask("heal", Heal::root);
    bench.settle();
    assert_eq!(bench.answers, ["rescan", "heal", "verify"].map(|name| (name, Outcome::Complete)));
    assert_eq!(bench.count("open walk"), 2);
    assert_eq!(holes(&*bench.store, bench.state.root), []);
}

#[test]
fn another_root_takes_over_and_a_late_reply_reaches_nothing() {
    let mut bench = Bench::new(false);
    bench.is_peer_silent = true;
    bench.ask("old", Heal::root);
    bench.ask("waiting", Heal::verify);
    bench.settle();
    bench.ask("new", |_| Heal::root(crate::B256::repeat_byte(1)));
    bench.settle();
    assert_eq!(bench.answers, ["waiting", "old"].map(|name| (name, Outcome::Superseded)));

    let (epoch, assignment) = bench.unanswered.remove(0);
    let top = assignment.items[0];
    bench.reply(epoch, assignment);
    bench.settle();
    assert_eq!(bench.store.read(&top).unwrap(), None);
}

#[test]
fn a_move_names_the_complete_root_until_it_is_overtaken_or_damage_is_found() {
    let move_to = |byte| Event::Heal(Heal::root(crate::B256::repeat_byte(byte)), None);
    for setback in [move_to(2), Event::Fault(Fault::MetByHost)] {
        let mut bench = Bench::healed(false);
        bench.is_peer_silent = true;
        bench.tell(move_to(1));
        bench.settle();
        assert_eq!(bench.scheduler.status().moved_from, Some(bench.state.root));
        bench.tell(setback);
        bench.settle();
        assert_eq!(bench.scheduler.status().moved_from, None);
    }
}

#[test]
fn patience_counts_for_each_caller_from_when_they_joined() {
    let mut bench = Bench::new(false);
    bench.is_peer_silent = true;
    bench.ask("early", |root| Heal::root(root).give_up_after(3 * MINUTE));
    bench.settle();
    bench.wait(2 * MINUTE);
    bench.ask("late", |root| Heal::root(root).give_up_after(2 * MINUTE));
    bench.wait(MINUTE);
    assert_eq!(bench.answers, [("early", Outcome::RootUnavailable)]);
    assert!(bench.scheduler.status().running);
    bench.wait(MINUTE);
    assert_eq!(bench.answers[1..], [("late", Outcome::RootUnavailable)]);
    assert!(!bench.scheduler.status().running);
}

#[test]
fn requests_that_nobody_waits_for_take_no_room() {
    let mut bench = Bench::new(false);
    for _ in 0..100 {
        bench.tell(Event::Heal(Heal::root(bench.state.root), None));
    }
    assert_eq!(bench.scheduler.gate.callers().len(), 1);
}

#[test]
fn a_fault_during_the_last_commit_brings_another_walk() {
    let mut bench = Bench::new(false);
    bench.ask("heal", Heal::root);
    let close = bench.hold("close walk");
    bench.store.tamper(&bench.state.items[5].0, None);
    bench.tell(Event::Fault(Fault::MetByHost));
    bench.perform(close);
    bench.settle();
    assert_eq!((bench.count("open walk"), bench.answers.len()), (2, 1));
    assert_eq!(holes(&*bench.store, bench.state.root), []);
}

#[test]
fn a_peer_starts_a_walk_only_where_nobody_else_writes() {
    let root = Bench::new(false).state.root;
    let complete = Some(Outcome::Complete);
    for (has_other_writers, fault, walks, outcome) in [
        (false, Fault::HoleForPeer(root), 1, complete),
        (false, Fault::HoleForPeer(crate::B256::ZERO), 0, complete),
        (false, Fault::CorruptForPeer, 1, complete),
        (true, Fault::HoleForPeer(root), 0, complete),
        (true, Fault::CorruptForPeer, 0, None),
        (true, Fault::MetByHost, 1, complete),
    ] {
        let mut bench = Bench::healed(has_other_writers);
        bench.tell(Event::Fault(fault));
        bench.settle();
        let result = (bench.count("open walk"), bench.scheduler.status().outcome);
        assert_eq!(result, (walks, outcome), "{has_other_writers} {fault:?}");
    }
}

#[test]
fn a_cancel_interrupts_the_audit_of_a_stored_walk() {
    let mut bench = Bench::new(false);
    bench.is_peer_silent = true;
    bench.ask("heal", Heal::root);
    bench.settle();
    bench.scheduler.restart();
    bench.tell(Event::Tick);
    let Action::Run(epoch, open) = bench.hold("open walk") else { unreachable!() };
    bench.tell(Event::Cancel);
    assert!(matches!(bench.scheduler.next_action(), Some(Action::Interrupt)));
    let cancel = CancellationToken::new();
    cancel.cancel();
    let result = open.run(bench.store.clone(), Config::default(), &cancel);
    assert!(result.is_err());
    bench.tell(Event::JobEnded(epoch, result));
    bench.settle();
    assert_eq!(bench.answers, [("heal", Outcome::Cancelled)]);
}
