use reknit_trie::B256;

use std::time::Duration;

use reknit_trie::Item;
use tokio::time::Instant;

use super::planner::ASK_AGAIN_AFTER;
use super::*;
use crate::config::Config;
use crate::source::FetchError;

const MINUTE: Duration = Duration::from_secs(60);

/// A planner that wants one item.
fn with_peers(count: usize, now: Instant) -> Planner {
    let mut planner = Planner::new(&Config::default());
    for number in 0..count {
        planner.peers_mut().add(format!("peer {number}"), false);
    }
    planner.want(vec![Item::root(B256::ZERO)], now);
    planner
}

fn nothing() -> Answer {
    Answer::Replied(Matched { values: vec![None], unrequested: false })
}

#[test]
fn a_hole_found_late_gets_the_whole_patience() {
    let start = Instant::now();
    let mut planner = with_peers(1, start);
    assert!(planner.is_starved(start, MINUTE, start + 60 * MINUTE));
    planner.renew_patience(start + 60 * MINUTE);
    assert!(!planner.is_starved(start, MINUTE, start + 60 * MINUTE));
    assert!(planner.is_starved(start, MINUTE, start + 61 * MINUTE));
}

#[test]
fn each_of_many_peers_is_asked_once_for_what_the_others_lack() {
    let now = Instant::now();
    let mut planner = with_peers(200, now);
    let mut asked = std::collections::BTreeSet::new();
    while let Some(assignment) = planner.next_assignment(now) {
        assert!(asked.insert(assignment.source));
        planner.settle(assignment, nothing(), now);
    }
    assert_eq!(asked.len(), 200);
}

#[test]
fn a_late_reply_is_not_held_against_whoever_came_next() {
    let now = Instant::now();
    let mut planner = with_peers(1, now);
    let old = planner.next_assignment(now).unwrap();
    planner.peers_mut().remove("peer 0");
    assert!(!planner.is_starved(now, MINUTE, now), "another may come");
    let newcomer = planner.peers_mut().add("peer 0".into(), false);

    planner.settle(old, Answer::Failed(FetchError::Violation("bad".into())), now);
    assert_eq!(planner.next_assignment(now).map(|assignment| assignment.source), newcomer);
}

#[test]
fn leaving_clears_no_ban() {
    let now = Instant::now();
    let mut planner = with_peers(1, now);
    let assignment = planner.next_assignment(now).unwrap();
    planner.settle(assignment, Answer::Failed(FetchError::Violation("bad".into())), now);
    planner.peers_mut().remove("peer 0");
    assert_eq!(planner.peers().statuses(), []);
    planner.peers_mut().add("peer 0".into(), false);
    assert!(planner.peers().statuses()[0].banned);
    assert!(planner.next_assignment(now + MINUTE).is_none());
}

#[test]
fn after_a_local_failure_the_items_wait_and_the_peer_loses_nothing() {
    let now = Instant::now();
    let mut planner = with_peers(2, now);
    let assignment = planner.next_assignment(now).unwrap();
    planner.settle(assignment, Answer::Failed(FetchError::Local("full".into())), now);
    assert!(planner.next_assignment(now).is_none());
    assert!(planner.next_assignment(now + ASK_AGAIN_AFTER).is_some());
    assert!(planner.peers().statuses().iter().all(|peer| peer.trouble.is_none()));
}

#[test]
fn besus_empty_trie_is_not_had_and_no_lie() {
    let now = Instant::now();
    let mut planner = with_peers(1, now);
    let assignment = planner.next_assignment(now).unwrap();
    let matched = Matched::new(&assignment.items, vec![vec![0x80].into()]);
    assert_eq!(planner.settle(assignment, Answer::Replied(matched), now), []);
    assert!(!planner.peers().statuses()[0].banned);
    assert!(planner.next_assignment(now + MINUTE).is_some());

    let code = Item::code(alloy_primitives::keccak256([0x80]), B256::ZERO);
    assert_eq!(Matched::new(&[code], vec![vec![0x80].into()]).values, [Some(vec![0x80])]);
}

/// Says whether the next request is for a range.
fn asks_by_range(planner: &mut Planner, now: Instant) -> bool {
    planner.next_assignment(now).unwrap().range.is_some()
}

/// A planner with one peer, whose walk resumes with a hole in each of two storage tries.
fn resumed(healed: u64, done: u64, now: Instant) -> Planner {
    let mut planner = Planner::new(&Config::default());
    planner.peers_mut().add("peer".into(), false);
    planner.resume(healed, done);
    let path = reknit_trie::Nibbles::from_nibbles([3]);
    let hole = |byte| Item::node(B256::repeat_byte(byte), Some(B256::repeat_byte(byte)), path);
    planner.want_subtrees([1, 2].map(hole).into(), now);
    planner
}

#[test]
fn only_a_walk_that_fetched_most_of_a_large_part_resumes_by_ranges() {
    let now = Instant::now();
    let walks = [(90_000, 100_000), (40_000, 100_000), (90, 100), (0, 0)];
    let by_range = walks.map(|(healed, done)| asks_by_range(&mut resumed(healed, done, now), now));
    assert_eq!(by_range, [true, false, false, false]);
}

#[test]
fn a_resumed_walk_goes_back_to_single_nodes_once_the_store_held_a_range() {
    let now = Instant::now();
    for (held, goes_on) in [(1, true), (9, false)] {
        let mut planner = resumed(90_000, 100_000, now);
        assert!(asks_by_range(&mut planner, now));
        let mut verdict = Verdict::new(Vec::new(), 0.0, false);
        (verdict.nodes, verdict.held) = (10, held);
        planner.learn(verdict, now);
        assert_eq!(asks_by_range(&mut planner, now), goes_on);
    }
}
