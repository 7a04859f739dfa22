//! What a guardian will and will not sign for a coordinator that ignores the rules.

use super::table::{Table, seating, sign_step};
use crate::testing::cluster::{key, signed};
use crate::threshold::message::{KeyReply, KeyStep};
use crate::*;

fn rule(reply: Result<KeyReply, Error>) -> Rule {
    match reply {
        Err(Error::Refused(rule)) => rule,
        other => panic!("{other:?}"),
    }
}

#[test]
fn only_its_own_approval_of_these_bytes_gets_a_share() {
    let mut table = Table::with_key(Scheme::Ed25519);
    for step in [
        KeyStep::Commit(table.receipt(1, b"pay", Outcome::declined("no"))),
        KeyStep::Commit(table.receipt(1, b"pay", Outcome::checked_in())),
        table.approval(2, b"pay"),
        table.approval(1, b""),
    ] {
        assert_eq!(rule(table.ask(1, &step)), Rule::NotApproved);
    }
    let mut forged = table.receipt(1, b"pay", Outcome::declined(""));
    forged.outcome.verdict = Verdict::Approved;
    assert!(matches!(table.ask(1, &KeyStep::Commit(forged)), Err(Error::Forged(_))));

    let commitments = table.commitments(&[1, 2, 3], b"pay");
    assert_eq!(rule(table.ask(1, &sign_step(b"steal", &commitments))), Rule::NotApproved);
}

#[test]
fn a_nonce_serves_once_and_dies_with_the_process() {
    let mut table = Table::with_key(Scheme::Bip340);
    let first = table.commitments(&[1, 2, 3], b"pay");
    let mut second = first.clone();
    second.extend(table.commitments(&[3], b"pay"));
    assert!(matches!(table.ask(1, &sign_step(b"pay", &first)), Ok(KeyReply::Signed(_))));
    table.restart(2);
    for (node, commitments) in [(1, &first), (1, &second), (2, &first)] {
        assert_eq!(rule(table.ask(node, &sign_step(b"pay", commitments))), Rule::SpentNonce);
    }
    for _ in 0..limits::MAX_NONCES {
        table.commitments(&[3], b"pay");
    }
    assert_eq!(rule(table.ask(3, &sign_step(b"pay", &second))), Rule::SpentNonce);
}

#[test]
fn voters_withhold_their_shares_though_each_vote_is_hidden_from_the_rest() {
    let mut table = Table::with_key(Scheme::Ed25519);
    let commitments = table.commitments(&[1, 2, 3], b"pay");
    for node in 1..=3 {
        // The vote is on disk, and has not reached the running node's view.
        let stale = table.view(node);
        assert!(!table.stores[&node].freeze(&key(node)).unwrap().is_frozen());
        for step in [sign_step(b"pay", &commitments), table.approval(node, b"pay")] {
            assert_eq!(table.ask_under(&stale, node, &step).unwrap(), KeyReply::Withheld);
        }
    }
    let rest = table.commitments(&[4, 5], b"pay");
    let refusal = table.ask(4, &sign_step(b"pay", &rest)).unwrap_err();
    assert_eq!(refusal.to_string(), "a signature needs 3 signers");
}

#[test]
fn shares_move_while_frozen_and_an_unfreezing_voids_old_approvals() {
    let mut table = Table::with_key(Scheme::Ed25519);
    let before = table.approval(4, b"pay");
    for node in 1..=3 {
        table.tell_all(&table.roster().freeze_vote(&key(node)).unwrap());
    }
    assert_eq!(table.ask(4, &before).unwrap(), KeyReply::Withheld);
    table.tell_all(&seating(&table.roster(), &[1, 2, 3, 4, 6]));
    table.deal();
    table.tell_all(&signed(table.roster().head().unfreezing_child(), 1..=3));
    assert_eq!(rule(table.ask(4, &before)), Rule::NotApproved);
    table.assert_signs(&[1, 4, 6]);
}

#[test]
fn a_forked_guardian_neither_signs_nor_deals() {
    let mut table = Table::with_key(Scheme::Ed25519);
    let first = table.roster();
    table.tell_all(&seating(&first, &[1, 2, 3, 4]));
    table.tell_all(&seating(&first, &[1, 2, 3, 5]));
    for step in [table.approval(1, b"pay"), KeyStep::Check] {
        assert_eq!(rule(table.ask(1, &step)), Rule::Forked);
    }
}

#[test]
fn a_new_record_binds_before_the_shares_have_moved() {
    let mut table = Table::with_key(Scheme::Ed25519);
    let unseated = table.commitments(&[5], b"pay");
    table.tell_all(&seating(&table.roster(), &[1, 2, 3, 4, 6, 7]));
    let mut commitments = table.commitments(&[1, 2, 3], b"pay");
    let refusal = table.ask(1, &sign_step(b"pay", &commitments)).unwrap_err();
    assert_eq!(refusal.to_string(), "a signature needs 4 signers");
    commitments.extend(unseated);
    let refusal = rule(table.ask(2, &sign_step(b"pay", &commitments)));
    assert_eq!(refusal, Rule::NotMember(key(5).public()));
    table.assert_signs(&[1, 2, 3, 4]);
}

#[test]
fn mangled_commitments_panic_no_signer_and_spend_its_nonce() {
    for scheme in [Scheme::Ed25519, Scheme::Bip340] {
        let mut table = Table::with_key(scheme);
        let sound = table.commitments(&[2, 3], b"pay");
        let length = sound[&key(2).public()].points.0.len();
        for at in (0..length).step_by(3) {
            let mut commitments = sound.clone();
            commitments.extend(table.commitments(&[1], b"pay"));
            let bytes = &mut commitments.get_mut(&key(2).public()).unwrap().points.0;
            bytes[at..].fill(if at % 2 == 0 { 0 } else { 0xff });
            let step = sign_step(b"pay", &commitments);
            let _ = table.ask(1, &step);
            assert_eq!(rule(table.ask(1, &step)), Rule::SpentNonce);
        }
        let mut padded = sound[&key(2).public()].points.clone();
        padded.0.push(0);
        assert!(!scheme.suite().is_commitment(&padded));
    }
}

#[test]
fn a_coordinator_cannot_commit_in_a_guardians_name() {
    let mut table = Table::with_key(Scheme::Ed25519);
    // Place 5 weighs the same in {1, 4, 5} as in {2, 3, 5}.
    let stolen = table.commitments(&[2, 3], b"pay");
    let mut commitments = table.commitments(&[5], b"pay");
    commitments.insert(key(1).public(), stolen[&key(2).public()].clone());
    commitments.insert(key(4).public(), stolen[&key(3).public()].clone());
    assert!(matches!(table.ask(5, &sign_step(b"pay", &commitments)), Err(Error::Forged(_))));

    let mut of_two_requests = table.commitments(&[1, 2], b"another");
    of_two_requests.extend(table.commitments(&[5], b"pay"));
    assert!(matches!(table.ask(5, &sign_step(b"pay", &of_two_requests)), Err(Error::Forged(_))));
}

#[test]
fn what_was_signed_is_on_disk_before_the_share_leaves() {
    let mut table = Table::with_key(Scheme::Ed25519);
    let signed_by = |table: &Table, node: usize| {
        let mut requests = Vec::new();
        let take = |entry: SignedRequest| requests.push(entry.request);
        let unreadable = table.stores[&node].signed_requests(take).unwrap();
        (requests, unreadable)
    };
    table.assert_signs(&[1, 2, 3]);
    let journal = table.shares_file(1).with_file_name("signed");
    let torn = std::fs::read_to_string(&journal).unwrap() + "{\"time\":";
    std::fs::write(&journal, torn).unwrap();
    table.restart(1);
    table.assert_signs(&[1, 2, 3]);
    assert_eq!(signed_by(&table, 1), (vec![b"pay".to_vec(); 2], 1));
    assert_eq!(signed_by(&table, 4), (Vec::new(), 0));

    std::fs::create_dir(table.shares_file(4).with_file_name("signed")).unwrap();
    let commitments = table.commitments(&[1, 2, 4], b"pay");
    assert!(matches!(table.ask(4, &sign_step(b"pay", &commitments)), Err(Error::Store(_))));
}
