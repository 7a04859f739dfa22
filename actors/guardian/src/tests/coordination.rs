//! The coordinator's decisions, with no actor, clock or disk.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::view;
use crate::call::Call;
use crate::coordination::{Action, CallId, Coordination, TICK};
use crate::limits::DISK_INTERVAL;
use crate::store::Passes;
use crate::testing::cluster::key;
use crate::view::View;
use crate::{Error, Event, Outcome, Rule, Step};

/// A node in a roster of one guardian, which is node 1.
struct Rig {
    state: Coordination,
    view: View,
    now: Duration,
    wake: Option<Duration>,
}

impl Rig {
    fn new(node: usize) -> Self {
        let nonces = StdRng::seed_from_u64(1);
        let state = Coordination::new(Some(key(node).public()), Passes::new(), nonces);
        Self { state, view: view(1), now: Duration::ZERO, wake: None }
    }

    fn advance(&mut self) -> Vec<Action> {
        self.wake = self.state.advance(self.now, &self.view);
        std::iter::from_fn(|| self.state.next_action()).collect()
    }

    fn stored(&mut self, result: Result<(), Error>) -> Vec<Action> {
        self.state.stored(self.now, result);
        self.advance()
    }

    /// Begins a pass, and gives its first probe.
    fn probe(&mut self) -> (CallId, Call) {
        self.advance();
        first_call(self.stored(Ok(())))
    }

    fn respond(&mut self, (id, call): (CallId, Call), outcome: Option<Outcome>) -> Vec<Action> {
        let response = call.respond(&key(1), outcome);
        let signed = call.sign(&key(0));
        self.state.call_ended(self.now, &self.view, id, Some((signed, response)));
        self.advance()
    }
}

fn first_call(actions: Vec<Action>) -> (CallId, Call) {
    let call = actions.into_iter().find_map(|action| match action {
        Action::Call { id, call, .. } => Some((id, *call)),
        _ => None,
    });
    call.expect("a call was made")
}

fn has_step(actions: &[Action], wanted: Step) -> bool {
    let is_it = |action: &Action| matches!(action, Action::Emit(Event::Step { step, .. }) if *step == wanted);
    actions.iter().any(is_it)
}

#[test]
fn nothing_is_sent_or_announced_until_the_pass_is_stored() {
    let mut rig = Rig::new(0);
    assert!(matches!(rig.advance()[..], [Action::BeginPass, Action::Store(_)]));
    assert!(rig.advance().is_empty());
    let actions = rig.stored(Ok(()));
    assert!(matches!(actions[..], [Action::Call { .. }, Action::Emit(Event::PassStarted { .. })]));
}

#[test]
fn a_failed_write_is_reported_once_and_retried_after_a_pause() {
    let mut rig = Rig::new(0);
    rig.advance();
    let actions = rig.stored(Err(Error::Interrupted));
    assert!(matches!(actions[..], [Action::Emit(Event::StoreFailed(_))]));
    assert!(rig.wake.unwrap() <= DISK_INTERVAL);
    rig.now = DISK_INTERVAL - TICK;
    assert!(rig.advance().is_empty());
    assert_eq!(rig.wake, Some(DISK_INTERVAL));
    rig.now = DISK_INTERVAL;
    assert!(matches!(rig.advance()[..], [Action::Store(_)]));
    assert!(rig.stored(Err(Error::Interrupted)).is_empty());
}

#[test]
fn a_probe_gets_one_tick_before_its_window_opens() {
    let mut rig = Rig::new(0);
    rig.probe();
    assert_eq!(rig.wake, Some(TICK));
    rig.now = TICK;
    assert!(has_step(&rig.advance(), Step::Window));
}

#[test]
fn a_turn_carries_the_request_and_is_announced_done_once_stored() {
    let mut rig = Rig::new(0);
    let mut receipts = rig.state.submit(&rig.view, b"sign".into(), None).unwrap();
    let probe = rig.probe();
    let offer = first_call(rig.respond(probe, None));
    let actions = rig.respond(offer, Some(Outcome::approved("yes")));
    assert!(matches!(actions[..], [Action::Store(_)]));
    assert!(has_step(&rig.stored(Ok(())), Step::Done));

    let receipt = receipts.next().now_or_never().flatten().unwrap();
    assert_eq!(receipt.request(), b"sign");
    assert_eq!(receipts.next().now_or_never(), Some(None));
}

#[test]
fn a_frozen_key_takes_no_request_and_offers_none() {
    let mut rig = Rig::new(0);
    let _receipts = rig.state.submit(&rig.view, b"sign".into(), None).unwrap();
    rig.view.frozen = true;
    assert!(matches!(
        rig.state.submit(&rig.view, vec![1], None),
        Err(Error::Refused(Rule::Frozen))
    ));
    let probe = rig.probe();
    let (_, offer) = first_call(rig.respond(probe, None));
    assert!(offer.request.unwrap().0.is_empty());
}

#[test]
fn a_key_that_does_not_coordinate_does_nothing() {
    let mut rig = Rig::new(1);
    assert!(rig.advance().is_empty());
    assert_eq!(rig.wake, None);
    let refused = rig.state.submit(&rig.view, vec![1], None);
    assert!(matches!(refused, Err(Error::Refused(Rule::NotCoordinator))));
}

#[test]
fn a_restart_closes_the_pass_and_the_next_has_a_higher_id() {
    let mut rig = Rig::new(0);
    let (_, first) = rig.probe();
    rig.state.restart(rig.now);
    assert!(rig.advance().is_empty());
    rig.now = rig.wake.unwrap();
    let (_, second) = rig.probe();
    assert!(second.pass > first.pass);
}
