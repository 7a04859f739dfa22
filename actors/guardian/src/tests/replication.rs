//! The roster actor's decisions, with no actor, clock or disk.

use std::time::SystemTime;

use reknit_net::PeerId;
use tokio::time::Instant;

use super::{secs, view};
use crate::limits::MAX_STRANGER_STREAMS;
use crate::replication::{Action, Found, Replication, Snapshot};
use crate::sync::Witness;
use crate::testing::cluster::{key, peer};
use crate::whereabouts::{Seen, Whereabouts};
use crate::{Error, Event, Roster};

/// Guardian 1 of three, configured with itself and the coordinator.
fn state() -> Replication {
    let whereabouts = Whereabouts::new(Seen::default(), (Instant::now(), SystemTime::now()));
    Replication::new(
        Some(key(1).public()),
        peer(1),
        [peer(0), peer(1)].into(),
        view(3),
        whereabouts,
    )
}

/// The syncs and the events that are due.
fn drain(state: &mut Replication) -> (Vec<PeerId>, Vec<Event>) {
    let (mut syncs, mut events) = (Vec::new(), Vec::new());
    while let Some(action) = state.next_action() {
        match action {
            Action::Sync(peer) => syncs.push(peer),
            Action::Emit(event) => events.push(event),
            _ => {}
        }
    }
    (syncs, events)
}

fn frozen(roster: &Roster) -> Roster {
    let mut frozen = roster.clone();
    for guardian in 1..=3 {
        frozen = frozen.merged(&roster.freeze_vote(&key(guardian)).unwrap()).unwrap();
    }
    frozen
}

fn on_disk(roster: Roster) -> Found {
    Found {
        stored: Ok(Snapshot { stamp: vec![1], roster, floor: secs(30), doubt: Default::default() }),
        wanted: None,
    }
}

#[test]
fn news_during_a_sync_brings_exactly_one_more() {
    let (now, mut state) = (Instant::now(), state());
    for _ in 0..3 {
        state.sync_all(now);
    }
    assert_eq!(drain(&mut state).0, [peer(0)]);
    state.sync_ended(now, peer(0), Some(Witness::Current));
    assert_eq!(drain(&mut state).0, [peer(0)]);
    state.sync_ended(now, peer(0), Some(Witness::Current));
    assert_eq!(drain(&mut state).0, []);
}

#[test]
fn strangers_can_start_only_so_many_syncs() {
    let (now, mut state) = (Instant::now(), state());
    for _ in 0..100 {
        state.sync_requested(now, PeerId::random());
    }
    assert_eq!(drain(&mut state).0.len(), 2 + MAX_STRANGER_STREAMS);
}

#[test]
fn a_change_on_disk_is_announced_and_passed_on_once() {
    let (now, mut state) = (Instant::now(), state());
    let roster = frozen(&state.roster());
    state.adopt(now, on_disk(roster.clone())).unwrap();
    assert_eq!(drain(&mut state), (vec![peer(0)], vec![Event::Frozen]));
    state.adopt(now, on_disk(roster)).unwrap();
    state.sync_ended(now, peer(0), Some(Witness::Current));
    assert_eq!(drain(&mut state), (vec![], vec![]));
}

#[test]
fn a_freeze_that_cannot_be_stored_still_freezes() {
    let (now, mut state) = (Instant::now(), state());
    let thawed = Roster::clone(&state.roster());
    let unwritten = Found { stored: Err(Error::Interrupted), wanted: Some(frozen(&thawed)) };
    state.adopt(now, unwritten).unwrap_err();
    assert!(matches!(drain(&mut state).1[..], [Event::StoreFailed(_), Event::Frozen]));
    state.adopt(now, on_disk(thawed)).unwrap();
    assert!(state.status(now).frozen);
}

#[test]
fn being_in_touch_dates_from_the_start_of_a_completed_sync() {
    let (start, mut state) = (Instant::now(), state());
    state.locate(start, key(0).public(), peer(0));
    state.sync_ended(start + secs(1), peer(0), None);
    assert_eq!(state.status(start + secs(1)).in_touch, None);
    state.sync_all(start + secs(2));
    state.sync_ended(start + secs(5), peer(0), Some(Witness::Current));
    assert_eq!(state.status(start + secs(9)).in_touch, Some(secs(7)));
}

#[test]
fn a_key_outside_the_roster_is_not_located() {
    let mut state = state();
    state.locate(Instant::now(), key(9).public(), peer(9));
    assert!(!state.is_located(&key(9).public(), peer(9)));
    assert!(state.next_action().is_none());
}
