//! The peer manager's state, with no actor or socket.

use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::B256;
use tokio::time::Instant;

use super::manager::{Action, Conduct, Id, MAX_ENTRIES, PeerManager, REVIEW_INTERVAL};
use crate::chain::{Chain, Checksum};
use crate::connection::{Cause, Change, Ending};
use crate::discovery::{Node, Offer};
use crate::message::{Eth, Snap};
use crate::session::{Peer, Session};
use crate::status::ForkId;
use crate::{NodeKey, testing};

const SECOND: Duration = Duration::from_secs(1);
const GENESIS: B256 = B256::repeat_byte(1);

fn chain() -> Chain {
    Chain::with_config(GENESIS, br#"{"londonBlock": 5}"#)
}

fn our_fork() -> ForkId {
    ForkId { checksum: *chain().checksums.first().unwrap(), next: 0 }
}

fn other_fork() -> ForkId {
    ForkId { checksum: Checksum::repeat_byte(7), next: 0 }
}

fn node(number: u16, offer: Offer) -> Node {
    let key = NodeKey::from_secret(B256::left_padding_from(&(number + 1).to_be_bytes()).0).unwrap();
    Node { offer, ..Node::new(key.0.public_key(), [127, 0, 0, 1].into(), 2000, 2000 + number) }
}

fn good_node(number: u16) -> Node {
    node(number, Offer::Eth { fork: our_fork(), has_snap: true })
}

fn peer(genesis: B256, fork: ForkId) -> Peer {
    let mut session = Session::new(Snap::V1);
    session.receive(&testing::hello(&[("eth", 69), ("snap", 1)])).unwrap();
    session.receive(&testing::status(Eth::V69)).unwrap();
    let mut peer = session.established().unwrap().clone();
    peer.status.genesis = genesis;
    peer.status.fork = fork;
    peer
}

struct Bench {
    manager: PeerManager,
    now: Instant,
}

impl Bench {
    /// Named peers and then found ones get the ids from 0 up.
    fn new(target: usize, named: u16, found: u16) -> Self {
        let now = Instant::now();
        let enodes = (0..named).map(|number| good_node(number).enode()).collect();
        let mut manager = PeerManager::new(target, enodes, now);
        manager.keep_to(chain());
        (named..named + found).for_each(|number| manager.found(&good_node(number), now));
        Self { manager, now }
    }

    fn after(&mut self, time: Duration) -> Vec<Action> {
        self.now += time;
        self.manager.advance(self.now);
        std::iter::from_fn(|| self.manager.next_action()).collect()
    }

    fn actions(&mut self) -> Vec<Action> {
        self.after(Duration::ZERO)
    }

    fn meet(&mut self, id: Id, peer: Peer) {
        self.manager.changed(id, Change::Connected(Arc::new(peer)), self.now);
    }

    fn connect(&mut self, id: Id) {
        self.meet(id, peer(GENESIS, our_fork()));
    }

    fn end(&mut self, id: Id, cause: Cause, redial_after: Duration) {
        let ending = Ending { why: "gone".into(), cause, redial_at: self.now + redial_after };
        self.manager.changed(id, Change::Ended(ending), self.now);
    }

    /// Peers 0 and 1 are connected, and 2 and 3 wait for a place.
    fn full() -> Self {
        let mut bench = Self::new(2, 0, 2);
        bench.actions();
        bench.connect(0);
        bench.connect(1);
        [2, 3].into_iter().for_each(|number| bench.manager.found(&good_node(number), bench.now));
        assert_eq!(bench.after(REVIEW_INTERVAL), []);
        bench
    }
}

#[test]
fn dials_the_most_promising_nodes_and_none_of_another_chain() {
    let mut bench = Bench::new(1, 0, 0);
    let offers = [
        Offer::Unknown,
        Offer::Eth { fork: other_fork(), has_snap: true },
        Offer::NoEth,
        Offer::Eth { fork: our_fork(), has_snap: false },
        Offer::Eth { fork: our_fork(), has_snap: true },
    ];
    for (number, offer) in (0..).zip(offers) {
        bench.manager.found(&node(number, offer), bench.now);
        bench.manager.found(&node(number, offer), bench.now);
    }
    assert_eq!(bench.actions(), [2, 1, 0].map(Action::Dial));
    assert!(bench.manager.census().ends_with("1 on another chain, 3 yet to be tried"));
}

#[test]
fn keeps_no_more_than_the_target_and_replaces_one_that_leaves() {
    let mut bench = Bench::new(1, 0, 6);
    assert_eq!(bench.actions(), [0, 1, 2, 3].map(Action::Dial));
    bench.connect(0);
    bench.connect(1);
    assert_eq!(bench.actions(), [Action::HangUp(1)]);
    bench.end(0, Cause::Other, SECOND);
    assert_eq!(bench.actions(), [Action::HangUp(0), Action::Dial(4), Action::Dial(5)]);
}

#[test]
fn redials_a_full_node_for_good_but_never_sooner_than_it_allows() {
    for (cause, expected) in [(Cause::Full, 116), (Cause::Other, 15)] {
        let mut bench = Bench::new(1, 0, 1);
        let mut dials = Vec::new();
        for second in 0..3580 {
            if bench.after(SECOND).contains(&Action::Dial(0)) {
                dials.push(second);
                bench.end(0, cause, 31 * SECOND);
            }
        }
        assert_eq!(dials.len(), expected);
        assert!(dials.is_sorted_by(|earlier, later| later - earlier >= 31));
    }
}

#[test]
fn a_liar_is_replaced_and_never_dialled_again() {
    let mut bench = Bench::full();
    bench.manager.judge(0, Conduct::Lied("a false range".into()));
    assert_eq!(bench.actions(), [Action::HangUp(0), Action::Dial(2), Action::Dial(3)]);
    bench.manager.found(&good_node(0), bench.now);
    assert_eq!(bench.after(3600 * SECOND), []);
    assert!(bench.manager.census().contains("1 banned"));
}

#[test]
fn a_slow_or_useless_peer_makes_way_only_if_another_waits() {
    for conduct in [Conduct::Supplied(99), Conduct::Failed("late".into()), Conduct::Lacked] {
        let mut bench = Bench::full();
        let is_amount = matches!(conduct, Conduct::Supplied(_));
        bench.manager.judge(0, Conduct::Supplied(if is_amount { 1000 } else { 1 }));
        bench.manager.judge(1, conduct.clone());
        assert_eq!(bench.after(REVIEW_INTERVAL)[..2], [Action::HangUp(1), Action::Dial(2)]);

        let mut alone = Bench::new(1, 0, 1);
        alone.actions();
        alone.connect(0);
        for _ in 0..3 {
            alone.manager.judge(0, conduct.clone());
            assert_eq!(alone.after(REVIEW_INTERVAL), []);
        }
    }
}

#[test]
fn a_named_peer_is_redialled_while_the_table_is_full() {
    let mut bench = Bench::new(1, 1, 1);
    assert_eq!(bench.actions(), [0, 1].map(Action::Dial));
    bench.connect(1);
    assert!(bench.manager.awaits_named());
    bench.end(0, Cause::Full, 301 * SECOND);
    assert!(!bench.manager.awaits_named());
    assert_eq!(bench.after(300 * SECOND), []);
    assert_eq!(bench.after(SECOND), [Action::Dial(0)]);
}

#[test]
fn names_a_peer_of_another_chain() {
    let mut bench = Bench::new(4, 1, 2);
    bench.actions();
    bench.meet(0, peer(B256::repeat_byte(9), our_fork()));
    bench.meet(1, peer(B256::repeat_byte(9), our_fork()));
    bench.meet(2, peer(GENESIS, other_fork()));
    let actions = bench.actions();
    assert!(matches!(actions[..], [Action::Dismiss(0, _), Action::HangUp(1), Action::HangUp(2)]));
    let trouble = &bench.manager.named_troubles()[0];
    assert!(trouble.contains("another chain") && trouble.contains("0x0909"), "{trouble}");
    assert!(bench.manager.census().ends_with("found, 2 on another chain"));
    assert!(!bench.manager.misses_named());
}

#[test]
fn a_named_peer_vouches_for_a_fork_that_the_database_does_not_know() {
    let mut bench = Bench::new(4, 1, 0);
    let upgraded = node(1, Offer::Eth { fork: other_fork(), has_snap: true });
    bench.manager.found(&upgraded, bench.now);
    assert_eq!(bench.actions(), [Action::Dial(0)]);
    bench.meet(0, peer(GENESIS, other_fork()));
    bench.manager.found(&upgraded, bench.now);
    assert_eq!(bench.actions(), [Action::Dial(1)]);
    bench.meet(1, peer(GENESIS, other_fork()));
    assert_eq!(bench.manager.census(), "of the nodes that discovery found, 1 connected");
}

#[test]
fn offers_snap_2_to_a_node_that_has_nothing_else() {
    let mut bench = Bench::new(1, 0, 1);
    bench.actions();
    bench.end(0, Cause::OnlySnap2, SECOND);
    assert_eq!(bench.after(SECOND), [Action::HangUp(0), Action::Dial(0)]);
    assert_eq!(bench.manager.entries[&0].snap, Snap::V2);
}

#[test]
fn a_flood_of_nodes_displaces_no_peer_and_pauses_discovery() {
    let mut bench = Bench::full();
    assert!(bench.manager.wants_nodes(bench.now));
    for number in 4..MAX_ENTRIES as u16 + 200 {
        bench.manager.found(&node(number, Offer::Unknown), bench.now);
    }
    assert_eq!(bench.manager.entries.len(), MAX_ENTRIES);
    assert!((0..4).all(|id| bench.manager.entries.contains_key(&id)));
    assert!(!bench.manager.wants_nodes(bench.now));
}
