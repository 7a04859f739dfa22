//! A validator's guardians on real disks, against a coordinator that wants two signatures at one place.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::table::{Table, node_of, seating};
use crate::payload::Payload;
use crate::testing::cluster::{key, signed};
use crate::tests::seeds;
use crate::threshold::message::{Commitment, KeyStep};
use crate::validator::chain::Validator;
use crate::validator::cosigner::Nonces;
use crate::validator::mark::Mark;
use crate::validator::mark_keeper::MarkKeeper;
use crate::validator::message::{Answer, Ask, Order, Outcome, Readiness};
use crate::validator::proto;
use crate::validator::signable::Signable;
use crate::*;

pub fn chain() -> ChainId {
    "guarded-1".parse().unwrap()
}

pub fn prevote(height: i64, block: u8) -> Signable {
    let block_id = Some(proto::BlockId { hash: vec![block; 32], ..Default::default() });
    let vote = proto::Vote { kind: proto::PREVOTE, height, block_id, ..Default::default() };
    Signable::of_vote(chain(), &vote).unwrap()
}

/// A table of 3 of 4, with one stream to each guardian.
struct Bench {
    table: Table,
    streams: BTreeMap<usize, (Nonces, Vec<Commitment>)>,
}

impl Bench {
    fn new() -> Self {
        let mut table = Table::new(Scheme::Ed25519);
        table.tell_all(&seating(&table.roster(), &[1, 2, 3, 4]));
        table.validator = Some(Validator { chain: chain(), imported: None });
        table.deal();
        let mut bench = Self { table, streams: BTreeMap::new() };
        bench.confirm_all(&[1, 2, 3, 4]);
        bench
    }

    fn ask(&mut self, node: usize, ask: Ask) -> Answer {
        let (nonces, stock) = self.streams.entry(node).or_default();
        let answer = self.table.cosign(node, nonces, ask).unwrap();
        match &answer.readiness {
            Readiness::Ready { commitments, all: false } => stock.extend_from_slice(commitments),
            Readiness::Ready { commitments, all: true } => stock.clone_from(commitments),
            _ => stock.clear(),
        }
        answer
    }

    /// Returns whether the node's mark is confirmed afterwards.
    fn confirm(&mut self, node: usize, witnesses: &[usize]) -> bool {
        let Readiness::Unconfirmed(challenge) = self.ask(node, Ask::Probe).readiness else {
            return true;
        };
        let mut testimonies = BTreeMap::new();
        for &witness in witnesses.iter().filter(|witness| **witness != node) {
            if let Outcome::Testimony(given) = self.ask(witness, Ask::Testify(challenge)).outcome {
                testimonies.insert(key(witness).public(), given);
            }
        }
        matches!(self.ask(node, Ask::Confirm(testimonies)).readiness, Readiness::Ready { .. })
    }

    fn confirm_all(&mut self, nodes: &[usize]) {
        assert!(nodes.iter().all(|node| self.confirm(*node, nodes)));
    }

    /// None if a signer has no commitment left.
    fn order(&mut self, signable: Signable, signers: &[usize]) -> Option<Order> {
        let mut commitments = BTreeMap::new();
        for node in signers {
            commitments.insert(key(*node).public(), self.streams.get_mut(node)?.1.pop()?);
        }
        Some(Order { signable, commitments: Some(commitments), extension: None })
    }

    fn gives_share(&mut self, node: usize, order: &Order) -> bool {
        matches!(self.ask(node, Ask::Sign(order.clone())).outcome, Outcome::Shares(_))
    }

    fn signs(&mut self, signable: Signable, signers: &[usize]) -> bool {
        let order = self.order(signable, signers).unwrap();
        signers.iter().filter(|node| self.gives_share(**node, &order)).count() == signers.len()
    }

    fn restart(&mut self, node: usize) {
        self.table.restart(node);
        self.streams.remove(&node);
    }

    /// As a snapshot of its disk would, which leaves no trace.
    fn roll_back(&mut self, node: usize) {
        let mut marks = MarkKeeper::open(self.table.stores[&node].folder.clone()).unwrap();
        marks.replace(Mark::default()).unwrap();
        self.restart(node);
    }

    fn mark_file(&self, node: usize) -> std::path::PathBuf {
        self.table.stores[&node].folder.path_of("mark")
    }
}

#[test]
fn a_nonce_serves_one_session_of_one_stream_and_one_start() {
    let mut bench = Bench::new();
    let order = bench.order(prevote(1, 1), &[1, 2, 3]).unwrap();
    assert!(bench.gives_share(1, &order));
    assert!(!bench.gives_share(1, &order));
    assert!(!bench.gives_share(1, &Order { signable: prevote(2, 1), ..order.clone() }));

    let from_another = bench.table.cosign(2, &mut Nonces::default(), Ask::Sign(order.clone()));
    assert!(matches!(from_another.unwrap().outcome, Outcome::Failed(_)));
    assert!(bench.gives_share(2, &order));

    // Even the nonces themselves are void, as after a panic that the stream outlives.
    bench.table.restart(3);
    assert!(bench.confirm(3, &[1, 2]) && !bench.gives_share(3, &order));
}

#[test]
fn it_signs_nothing_but_the_votes_of_its_chain() {
    let mut bench = Bench::new();
    let mut foreign = prevote(9, 1);
    foreign.chain = "other-1".parse().unwrap();
    assert!(!bench.signs(foreign, &[1, 2, 3]));
    assert!(!bench.signs(prevote(9, 1), &[1, 2]));
    let mut extended = bench.order(prevote(9, 1), &[1, 2, 3]).unwrap();
    extended.extension = Some((Payload(vec![1]), extended.commitments.take().unwrap()));
    assert!(!bench.gives_share(1, &extended));
    let commitments = extended.extension.unwrap().1;
    let raw = KeyStep::Sign { request: prevote(9, 1).into(), commitments };
    assert!(matches!(bench.table.ask(2, &raw), Err(Error::Refused(Rule::ValidatorOnly))));
    assert!(bench.signs(prevote(1, 1), &[1, 2, 3]), "no mark has moved");
}

#[test]
fn no_share_leaves_before_its_mark_is_stored() {
    let mut bench = Bench::new();
    std::fs::remove_file(bench.mark_file(1)).unwrap();
    std::fs::create_dir(bench.mark_file(1)).unwrap();
    for _ in 0..2 {
        let order = bench.order(prevote(1, 1), &[1, 2, 3]).unwrap();
        let nonces = &mut bench.streams.get_mut(&1).unwrap().0;
        assert!(matches!(bench.table.cosign(1, nonces, Ask::Sign(order)), Err(Error::Store(_))));
    }
}

#[test]
fn a_restart_needs_a_threshold_and_a_copy_does_not_count_towards_it() {
    let mut bench = Bench::new();
    let old = std::fs::read(bench.mark_file(1)).unwrap();
    assert!(bench.signs(prevote(5, 1), &[1, 2, 3]));
    bench.restart(1);
    assert!(!bench.confirm(1, &[4]) && bench.confirm(1, &[3, 4]));

    std::thread::sleep(Duration::from_millis(80));
    for damage in [&old[..], &old[..100], &[]] {
        std::fs::write(bench.mark_file(1), damage).unwrap();
        bench.restart(1);
        assert!(!bench.confirm(1, &[3, 4]) && bench.confirm(1, &[2, 3, 4]));
        let order = bench.order(prevote(5, 2), &[1, 2, 4]).unwrap();
        assert!(!bench.gives_share(1, &order));
    }
}

#[test]
fn a_copy_that_is_moved_into_place_does_not_count_however_soon_it_was_made() {
    let mut bench = Bench::new();
    let (mark, copy) = (bench.mark_file(1), bench.mark_file(1).with_extension("copy"));
    bench.roll_back(1);
    std::fs::copy(&mark, &copy).unwrap();
    std::fs::rename(&copy, &mark).unwrap();
    bench.restart(1);
    assert!(!bench.confirm(1, &[3, 4]) && bench.confirm(1, &[2, 3, 4]));
}

#[test]
fn two_that_have_forgotten_do_not_take_the_word_of_the_one_other_signer() {
    let mut bench = Bench::new();
    assert!(bench.signs(prevote(5, 1), &[1, 2, 3]));
    for node in [1, 2] {
        std::fs::remove_file(bench.mark_file(node)).unwrap();
        bench.restart(node);
    }
    bench.roll_back(3);
    assert!([1, 2, 3].iter().all(|node| !bench.confirm(*node, &[1, 2, 3, 4])));
}

#[test]
fn testimony_to_an_earlier_start_confirms_nothing() {
    let mut bench = Bench::new();
    bench.restart(1);
    let Readiness::Unconfirmed(challenge) = bench.ask(1, Ask::Probe).readiness else { panic!() };
    let testimonies =
        [2, 3, 4].map(|node| match bench.ask(node, Ask::Testify(challenge)).outcome {
            Outcome::Testimony(testimony) => (key(node).public(), testimony),
            other => panic!("{other:?}"),
        });
    bench.restart(1);
    let replayed = bench.table.cosign(1, &mut Nonces::default(), Ask::Confirm(testimonies.into()));
    assert!(matches!(replayed, Err(Error::Forged(_))));
}

#[test]
fn a_session_that_was_held_back_cannot_finish_after_a_signer_forgot_it() {
    let mut bench = Bench::new();
    let held_back = bench.order(prevote(5, 1), &[1, 2, 3]).unwrap();
    assert!(bench.gives_share(1, &held_back));
    bench.roll_back(1);
    assert!(bench.confirm(1, &[2, 4]));
    assert!(!bench.gives_share(2, &held_back));
}

#[test]
fn marks_move_with_the_shares_and_old_shares_stop_once_they_are_dealt() {
    let mut bench = Bench::new();
    assert!(bench.signs(prevote(5, 1), &[2, 3, 4]));
    let change = seating(&bench.table.roster(), &[1, 5, 6, 7]);
    bench.table.tell_all(&change);
    let certificate = bench.table.certificate();
    // Those who leave are never shown the certificate.
    let news = bench.table.roster().bundle_of_key(certificate);
    assert!([1, 5, 6, 7].iter().all(|node| bench.table.tell(*node, &news)));
    bench.confirm_all(&[1, 5, 6, 7]);
    bench.confirm_all(&[2, 3, 4]);
    assert!(!bench.signs(prevote(5, 2), &[5, 6, 7]));
    assert!(!bench.signs(prevote(6, 2), &[2, 3, 4]));
    assert!(bench.signs(prevote(6, 1), &[5, 6, 7]));
}

#[test]
fn a_guardian_without_its_mark_is_no_dealer() {
    let mut bench = Bench::new();
    for node in [1, 2] {
        std::fs::remove_file(bench.mark_file(node)).unwrap();
        bench.restart(node);
    }
    let failure = bench.table.ceremony(&[], |_, _, _| {}).unwrap_err();
    assert!(format!("{failure:?}").contains("until its mark is confirmed"));
}

#[test]
fn older_shares_bring_no_mark_back() {
    let mut bench = Bench::new();
    let file = |bench: &Bench, node: usize| bench.table.stores[&node].folder.path_of("shares");
    let backups = [1, 2, 3, 4].map(|node| (node, std::fs::read(file(&bench, node)).unwrap()));
    bench.table.deal();
    for (node, backup) in backups {
        std::fs::write(file(&bench, node), backup).unwrap();
    }
    bench.table.tell_all(&signed(bench.table.roster().recovering_child(1).unwrap(), 1..=4));
    bench.table.deal();
    assert_eq!(bench.table.roster().key_generation(), Some(3));
    assert!(!bench.confirm(1, &[2, 3, 4]));
}

#[test]
fn while_shares_are_due_the_next_record_must_overlap() {
    let mut table = Bench::new().table;
    table.tell_all(&seating(&table.roster(), &[1, 2, 3, 5]));
    let propose = |nodes: &[usize]| {
        table.stores[&1].propose(seating(&table.roster(), nodes).records.remove(0).record)
    };
    assert!(matches!(propose(&[1, 2, 6, 7]), Err(Error::Refused(Rule::MovesTooFar(_)))));
    propose(&[1, 2, 3, 6]).unwrap();
}

/// Shares are asked for in any order, and held back for any time, while guardians restart or, one at a
/// time, lose their marks or are rolled back.
#[test]
fn no_order_of_calls_and_losses_gives_two_signatures() {
    let mut places_signed = 0;
    for seed in seeds(4) {
        let (mut bench, mut random) = (Bench::new(), StdRng::seed_from_u64(seed));
        let mut sessions: Vec<(Order, Vec<usize>)> = Vec::new();
        let mut signed = BTreeMap::new();
        for step in 0..250 {
            let mut nodes = [1, 2, 3, 4];
            nodes.shuffle(&mut random);
            let is_ready = |bench: &mut Bench, node| bench.confirm(node, &[]);
            match random.random_range(0..20) {
                0 => bench.restart(nodes[0]),
                1 if nodes.iter().all(|node| is_ready(&mut bench, *node)) => {
                    bench.roll_back(nodes[0])
                }
                2 if nodes.iter().all(|node| is_ready(&mut bench, *node)) => {
                    std::fs::remove_file(bench.mark_file(nodes[0])).unwrap();
                    bench.restart(nodes[0]);
                }
                3..=5 => {
                    for node in nodes {
                        bench.confirm(node, &nodes[random.random_range(0..2)..]);
                    }
                }
                6..=9 => {
                    let vote = prevote(1 + step / 30, *[1, 2].choose(&mut random).unwrap());
                    sessions
                        .extend(bench.order(vote, &nodes[..3]).map(|order| (order, Vec::new())));
                }
                _ => {
                    let recent = sessions.len().saturating_sub(random.random_range(1..3));
                    let Some((order, given)) = sessions.get_mut(recent) else { continue };
                    let signers = order.commitments.iter().flatten().map(|(key, _)| node_of(key));
                    let Some(node) = signers.into_iter().find(|node| !given.contains(node)) else {
                        continue;
                    };
                    if bench.gives_share(node, order) {
                        given.push(node);
                    }
                    if given.len() == 3 {
                        let first =
                            signed.entry(order.signable.place).or_insert(order.signable.clone());
                        assert_eq!(*first, order.signable, "seed {seed}");
                    }
                }
            }
        }
        places_signed += signed.len();
    }
    assert!(places_signed > 0);
}
