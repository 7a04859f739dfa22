//! The rules of records, votes and calls, with real keys and real files.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use reknit_store::DataDir;
use tempfile::TempDir;

use super::{secs, seeds};
use crate::call::Call;
use crate::duty::{Duty, Task};
use crate::payload::Payload;
use crate::testing::cluster::{founded, key, signed, timing};
use crate::testing::fuzz::frame;
use crate::*;

fn roster(guardians: usize) -> Roster {
    Roster::from_bundle(&founded(guardians, Timing::default())).unwrap()
}

fn store(guardians: usize) -> (GuardianStore, TempDir) {
    let dir = TempDir::new().unwrap();
    let datadir = DataDir::open(dir.path()).unwrap();
    (GuardianStore::join(&datadir, &founded(guardians, Timing::default())).unwrap(), dir)
}

fn with_grace(parent: &Record, seconds: u64) -> Record {
    let mut child = parent.child();
    child.timing.grace_window = secs(seconds);
    child
}

fn rule<T: std::fmt::Debug>(result: Result<T, Error>) -> Rule {
    match result {
        Err(Error::Refused(rule)) => rule,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

fn call(roster: &Roster, record: &Record, pass: u64, request: Option<&str>) -> Call {
    let (group, guardian, pace) = (roster.group(), key(1).public(), record.timing.pace());
    let request = request.map(|text| Payload(text.into()));
    Call { group, pass, nonce: Hash([1; 32]), record: record.hash(), guardian, pace, request }
}

#[test]
fn an_invalid_record_names_its_fault() {
    let parent = roster(4).head().clone();
    type Spoil = fn(&mut Record);
    let faults: [(Spoil, &str); 10] = [
        (|r| r.guardians[1] = r.guardians[0], "appears twice"),
        (|r| r.coordinator = r.guardians[0], "appears twice"),
        (|r| r.guardians[0] = PublicKey([0; 32]), "not a usable"),
        (|r| r.guardians.clear(), "1 to 255"),
        (|r| r.threshold = 2, "threshold is 3 to 4"),
        (|r| r.version += 1, "next version"),
        (|r| (r.epoch, r.threshold) = (1, 4), "changes nothing else"),
        (|r| r.timing.short_window = secs(29), "at least three probe intervals (30s)"),
        (|r| r.timing.pause = secs(9), "the pause (9s) must be"),
        (|r| r.timing.pause += std::time::Duration::from_nanos(1), "whole milliseconds"),
    ];
    for (spoil, cause) in faults {
        let mut record = parent.child();
        spoil(&mut record);
        let error = record.validate(Some(&parent)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_record_needs_a_threshold_of_its_parent_and_of_its_own() {
    let first = roster(3);
    assert!(Roster::from_bundle(&signed(first.head().clone(), [1, 2])).is_err());
    let record =
        Record { guardians: [3, 4, 5].map(|n| key(n).public()).into(), ..first.head().child() };
    for (signers, version) in [(&[1, 2, 3][..], 1), (&[3, 4, 5], 1), (&[1, 3, 4], 2)] {
        let merged = first.merged(&signed(record.clone(), signers.iter().copied())).unwrap();
        assert_eq!(merged.head().version, version, "{signers:?}");
    }
}

#[test]
fn forged_replayed_foreign_and_repeated_votes_change_nothing() {
    let (ours, theirs) = (roster(3), roster(4));
    let record = with_grace(ours.head(), 90);
    let one_vote = signed(record.clone(), [1]);
    let pending = ours.merged(&one_vote).unwrap();
    assert_eq!(pending.merged(&one_vote).unwrap(), pending);
    for signature in [
        Signature([7; 64]),
        key(1).sign(&record.statement()),
        key(2).sign(&record.refusal()),
        key(2).sign(&with_grace(ours.head(), 91).statement()),
        key(2).sign(&Record { group: Some(theirs.group()), ..record.clone() }.statement()),
    ] {
        let mut bundle = one_vote.clone();
        bundle.records[0].signatures.insert(key(2).public(), signature);
        assert!(matches!(pending.merged(&bundle), Err(Error::Forged(_))));
    }
    assert_eq!(rule(pending.merged(&signed(record, [1, 9]))), Rule::NotMember(key(9).public()));

    let (text, spelt) = (json::pretty(&one_vote), format!("\"{}\": ", key(1).public()));
    let vote = text.lines().find(|line| line.contains(&spelt)).unwrap();
    let twice = text.replace(vote, &format!("{vote},{}", vote.to_uppercase()));
    assert_eq!(ours.merged(&serde_json::from_str(&twice).unwrap()).unwrap(), pending);

    let mut freeze = ours.freeze_vote(&key(1)).unwrap();
    freeze.freezes.push(freeze.freezes[0].clone());
    assert_eq!(ours.merged(&freeze).unwrap().freeze_votes(), (1, 2));
    let foreign = theirs.freeze_vote(&key(2)).unwrap();
    assert!(matches!(ours.merged(&foreign), Err(Error::OtherGroup { .. })));
    assert!(matches!(
        ours.merged(&Bundle { group: ours.group(), ..foreign }),
        Err(Error::Forged(_))
    ));
}

#[test]
fn a_freeze_counts_by_any_record_of_its_epoch_and_ends_with_it() {
    let first = roster(3);
    let others =
        Record { guardians: [4, 5, 6].map(|n| key(n).public()).into(), ..first.head().child() };
    let mut roster = first.merged(&signed(others, 1..=6)).unwrap();
    let votes = [1, 4, 2].map(|n| roster.freeze_vote(&key(n)).unwrap());
    for (vote, frozen) in votes.iter().zip([false, false, true]) {
        roster = roster.merged(vote).unwrap();
        assert_eq!(roster.is_frozen(), frozen);
    }
    let marks_from = roster.last_roster_record();
    roster = roster.merged(&signed(roster.head().unfreezing_child(), [4, 5])).unwrap();
    assert_eq!((roster.is_frozen(), roster.last_roster_record()), (false, marks_from));
    assert!(votes.iter().all(|vote| roster.merged(vote).unwrap() == roster));
}

#[test]
fn a_guardian_says_which_rule_refuses() {
    let (store, _dir) = store(3);
    let head = roster(3).head().clone();
    let file = |record| Bundle {
        records: vec![head.clone().into(), Proposal::from(record)],
        ..roster(3).bundle()
    };
    let sign = |record| store.sign(&key(1), &file(record));
    let fast = Record { timing: timing([9000, 6000, 3000, 1000, 1000]), ..head.child() };
    assert!(matches!(rule(sign(fast.clone())), Rule::BelowFloor { .. }));
    store.refuse(&key(1), &file(fast)).unwrap();
    assert_eq!(rule(sign(head.unfreezing_child())), Rule::NotFrozen);
    assert_eq!(rule(store.sign(&key(7), &file(head.child()))), Rule::NotMember(key(7).public()));

    store.freeze(&key(1)).unwrap();
    assert!(store.freeze(&key(2)).unwrap().is_frozen());
    assert!(matches!(rule(sign(with_grace(&head, 59))), Rule::ShortensWhileFrozen(_)));
    assert!(matches!(rule(store.propose(with_grace(&head, 59))), Rule::ShortensWhileFrozen(_)));
    let mut duty = Duty::default();
    let longer =
        Call { pace: with_grace(&head, 80).timing.pace(), ..call(&roster(3), &head, 1, None) };
    duty.admit(&longer, &roster(3), secs(0)).unwrap();
    store.folder.write(&duty).unwrap();
    assert!(rule(sign(with_grace(&head, 70))).to_string().contains("from 1m 20s to 1m 10s"));

    let (first, second) = (with_grace(&head, 90), with_grace(&head, 100));
    assert_eq!(sign(first.clone()).unwrap(), sign(first.clone()).unwrap());
    assert_eq!(rule(store.refuse(&key(1), &file(first.clone()))), Rule::AlreadySigned);
    for refuser in [2, 3] {
        assert_eq!(rule(sign(second.clone())), Rule::SignedRival(first.hash()));
        store.merge(&store.refuse(&key(refuser), &file(first.clone())).unwrap()).unwrap();
    }
    assert_eq!(rule(store.sign(&key(2), &file(first))), Rule::AlreadyRefused);
    assert_eq!(store.merge(&sign(second).unwrap()).unwrap().conflicts(), []);
}

#[test]
fn combined_votes_keep_their_subject_though_one_carries_a_defeated_rival() {
    let (store, _dir) = store(3);
    let [loser, winner] =
        [70, 80].map(|grace| store.propose(with_grace(roster(3).head(), grace)).unwrap());
    store.sign(&key(1), &loser).unwrap();
    for refuser in [2, 3] {
        store.merge(&store.refuse(&key(refuser), &loser).unwrap()).unwrap();
    }
    let [released, plain] = [1, 2].map(|signer| store.sign(&key(signer), &winner).unwrap());
    for (mut all, other) in [(plain.clone(), released.clone()), (released, plain)] {
        all.combine(other).unwrap();
        let subject = all.subject().unwrap().0;
        assert_eq!((subject.record.timing.grace_window, subject.signatures.len()), (secs(80), 2));
    }
}

#[test]
fn of_two_rivals_signed_at_once_only_one_is() {
    let (store, _dir) = store(3);
    let files = (61..69).map(|grace| store.propose(with_grace(roster(3).head(), grace)).unwrap());
    let files: Vec<_> = files.collect();
    let signed = std::thread::scope(|threads| {
        let signers: Vec<_> =
            files.iter().map(|file| threads.spawn(|| store.sign(&key(1), file))).collect();
        signers.into_iter().filter_map(|signer| signer.join().unwrap().ok()).count()
    });
    assert_eq!(signed, 1);
}

#[test]
fn a_fork_freezes_keeps_proof_and_ends_with_a_pin() {
    let first = roster(3);
    let (ours, rival) = (with_grace(first.head(), 70), with_grace(first.head(), 80));
    let forked = first.merged(&signed(ours.clone(), [1, 2])).unwrap();
    let forked = forked.merged(&signed(rival.clone(), [2, 3])).unwrap();
    assert!(forked.is_frozen());
    assert_eq!(
        forked.conflicts().iter().map(|c| c.guardian).collect::<Vec<_>>(),
        [key(2).public()]
    );
    assert_eq!(forked.merged(&signed(ours.child(), 1..=3)).unwrap(), forked);
    for (chosen, other) in [(&ours, &rival), (&rival, &ours)] {
        let mut pinned = forked.clone();
        pinned.pin(chosen.hash()).unwrap();
        let pinned = pinned.merged(&signed(other.clone(), 1..=3)).unwrap();
        assert_eq!((pinned.head(), pinned.is_frozen()), (chosen, false));
        assert_eq!(pinned.merged(&signed(chosen.child(), 1..=3)).unwrap().head().version, 3);
    }
}

#[test]
fn signing_and_refusing_one_record_is_kept_as_proof_whenever_it_shows() {
    let first = roster(3);
    let (votes, mut refusal) =
        (signed(first.head().child(), [1, 2]), signed(first.head().child(), []));
    refusal.records[0].refuse(&key(1));
    for [early, late] in [[&votes, &refusal], [&refusal, &votes]] {
        let roster = first.merged(early).unwrap().merged(late).unwrap();
        assert_eq!(
            Vec::from_iter(roster.conflicts().iter().map(|c| c.guardian)),
            [key(1).public()]
        );
        assert_eq!((roster.head().version, roster.is_frozen()), (2, false));
        assert!(!roster.may_learn_from(&refusal));
    }
}

#[test]
fn honest_guardians_never_fork_nor_sign_below_their_floors() {
    let mut certified = 0;
    for seed in seeds(12) {
        let mut rng = StdRng::seed_from_u64(seed);
        let stores: Vec<_> = (0..4).map(|_| store(4)).collect();
        stores[0].0.set_floor(secs(40)).unwrap();
        let mut files = Vec::new();
        for _ in 0..70 {
            let node = rng.random_range(0..4);
            let (store, key) = (&stores[node].0, key(node + 1));
            let mut record = with_grace(store.roster().unwrap().head(), rng.random_range(60..120));
            record.timing.short_window = secs(rng.random_range(30..60));
            let recent = files[files.len().saturating_sub(3)..].choose(&mut rng).cloned();
            let made = match (recent, rng.random_range(0..12)) {
                (None, _) | (_, 0) => store.propose(record),
                (Some(file), 1) => store.refuse(&key, &file),
                (Some(file), _) => store.sign(&key, &file).inspect(|vote| {
                    let short_window = vote.subject().unwrap().0.record.timing.short_window;
                    assert!(short_window >= store.floor().unwrap(), "seed {seed}");
                }),
            };
            files.extend(made.inspect(|file| drop(stores[rng.random_range(0..4)].0.merge(file))));
        }
        let all = files.iter().fold(roster(4), |all, file| all.merged(file).unwrap());
        assert_eq!((all.rivals(), all.conflicts()), (&[][..], &[][..]), "seed {seed}");
        certified += all.head().version - 1;
    }
    assert!(certified > 5, "only {certified} votes passed");
}

#[test]
fn the_largest_roster_votes_and_fits_in_a_frame() {
    let mut roster = roster(255);
    assert_eq!(roster.merged(&signed(roster.head().child(), 1..=127)).unwrap().head().version, 1);
    roster = roster.merged(&signed(roster.head().child(), 1..=128)).unwrap();
    assert_eq!(roster.head().version, 2);
    // With all of the old and the new guardians voting, a record has twice these votes.
    let record = 2 * frame(&roster.bundle().records[0]).len();
    assert!((limits::MAX_RECORDS + 2) * record < limits::MAX_FRAME, "{record}");
}

#[test]
fn a_signature_fits_only_its_own_kind_group_pass_and_guardian() {
    let roster = roster(3);
    let probe = call(&roster, roster.head(), 5, None);
    let (signed, answer) = (probe.clone().sign(&key(0)), probe.respond(&key(1), None));
    signed.verify(&roster).and(probe.verify_response(&answer)).unwrap();
    let changes: [fn(&mut Call); 6] = [
        |call| call.request = Some(Payload::default()),
        |call| call.group = Hash([2; 32]),
        |call| call.pass += 1,
        |call| call.nonce = Hash([2; 32]),
        |call| call.guardian = key(2).public(),
        |call| call.pace.turn_limit += secs(1),
    ];
    for change in changes {
        let mut other = signed.clone();
        change(&mut other.call);
        assert!(other.verify(&roster).is_err() && other.call.verify_response(&answer).is_err());
    }
    assert!(matches!(probe.clone().sign(&key(2)).verify(&roster), Err(Error::Forged(_))));
    let shorter = Call { pace: with_grace(roster.head(), 59).timing.pace(), ..probe };
    assert!(matches!(rule(shorter.sign(&key(0)).verify(&roster)), Rule::ShortensRecord(_)));
}

#[test]
fn a_guardian_acts_once_a_pass_and_leaves_a_superseded_record_after_one_more() {
    let old = roster(3);
    let new = old.merged(&signed(old.head().child(), [1, 2])).unwrap();
    let (mut duty, id) = (Duty::default(), (key(0).public(), 5));
    let admit = |duty: &mut Duty, known: &Roster, named: &Roster, pass, request| {
        duty.admit(&call(known, named.head(), pass, request), known, secs(30))
    };
    assert_eq!(admit(&mut duty, &old, &old, 5, Some("a")), Ok(Task::Act(id)));
    assert_eq!(admit(&mut duty, &old, &old, 5, Some("a")), Ok(Task::Await(id)));
    duty.finish(id, Outcome::approved("x"));
    assert_eq!(
        admit(&mut duty, &new, &old, 5, Some("a")),
        Ok(Task::Repeat(Outcome::approved("x")))
    );
    assert_eq!(admit(&mut duty, &new, &old, 5, Some("b")), Err(Rule::ChangedPass));
    assert_eq!(admit(&mut duty, &new, &old, 4, None), Err(Rule::OldPass(5)));
    assert_eq!(admit(&mut duty, &new, &old, 6, None), Ok(Task::Answer));
    assert_eq!(admit(&mut duty, &new, &old, 7, None), Err(Rule::Superseded));
    assert_eq!(admit(&mut duty, &new, &new, 7, None), Ok(Task::Answer));

    let handed = Record { coordinator: key(9).public(), ..new.head().child() };
    let handed = new.merged(&signed(handed, [1, 2])).unwrap();
    assert_eq!(admit(&mut duty, &handed, &handed, 1, None), Ok(Task::Answer));
    assert_eq!(admit(&mut duty, &handed, &new, 8, None), Err(Rule::Superseded));
}

#[test]
fn damaged_or_missing_state_is_never_trusted() {
    for name in ["roster", "duty", "passes"] {
        let (store, dir) = store(3);
        let (path, file) = (
            dir.path().join("guardian").join(name),
            store.propose(roster(3).head().child()).unwrap(),
        );
        let whole = std::fs::read(&path).unwrap();
        let flips = (0..whole.len()).step_by(whole.len() / 20).map(|at| {
            let mut bytes = whole.clone();
            bytes[at] ^= 1;
            bytes
        });
        for bytes in flips.chain([Vec::new(), whole[..whole.len() - 2].into()]) {
            std::fs::write(&path, bytes).unwrap();
            assert!(matches!(store.sign(&key(1), &file), Err(Error::Damaged { .. })), "{name}");
        }
        std::fs::remove_file(&path).unwrap();
        assert!(store.sign(&key(1), &file).unwrap_err().to_string().contains("it is missing"));
    }
}
