//! Files that are lost, damaged or restored, and who is then dealt a share.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use age::secrecy::ExposeSecret;
use reknit_store::DataDir;

use super::table::{Table, seating};
use crate::testing::cluster::{founded, key, peer, signed};
use crate::threshold::entitlement;
use crate::threshold::message::{CeremonyPlan, KeyReply, KeyStep};
use crate::threshold::shares::Shares;
use crate::*;

const PLAN: CeremonyPlan =
    CeremonyPlan { nonce: Hash([7; 32]), scheme: Scheme::Ed25519, validator: None };

fn datadir(table: &Table, node: usize) -> PathBuf {
    table.stores[&node].folder.datadir().into()
}

fn is_refused<T>(result: Result<T, Error>, rule: Rule) -> bool {
    matches!(result, Err(Error::Refused(refusal)) if refusal == rule)
}

#[test]
fn a_guardians_key_alone_earns_no_share() {
    let mut table = Table::with_key(Scheme::Ed25519);
    let (roster, guardian) = (table.roster(), key(3).public());
    let Ok(KeyReply::Opened(mut opening)) = table.ask(3, &KeyStep::Open(PLAN)) else { panic!() };
    entitlement::check(&roster, PLAN.id(&roster), &guardian, &opening).unwrap();

    // A thief who has recorded the proof needs it for a channel of its own.
    opening.channel.0[0] ^= 1;
    entitlement::check(&roster, PLAN.id(&roster), &guardian, &opening).unwrap_err();
    opening.proof = None;
    entitlement::check(&roster, PLAN.id(&roster), &guardian, &opening).unwrap_err();

    fs::remove_file(table.shares_file(3)).unwrap();
    table.restart(3);
    assert!(is_refused(table.ask(3, &KeyStep::Open(PLAN)), Rule::NotEntitled(guardian)));
}

#[test]
fn a_claim_counts_once_a_threshold_has_voted_and_only_for_its_directory() {
    let mut table = Table::with_key(Scheme::Ed25519);
    fs::remove_file(table.shares_file(3)).unwrap();
    let mut record = table.roster().head().child();
    record.grant(table.stores[&3].claim(key(3).public(), peer(3)).unwrap());
    let unentitled = || Rule::NotEntitled(key(3).public());
    table.tell_all(&signed(record.clone(), [1, 3]));
    assert!(is_refused(table.ask(3, &KeyStep::Open(PLAN)), unentitled()));

    table.tell_all(&signed(record, [1, 2, 3]));
    let (claim, aside) = (datadir(&table, 3).join("guardian/claim"), datadir(&table, 3).join("x"));
    fs::rename(&claim, &aside).unwrap();
    assert!(is_refused(table.ask(3, &KeyStep::Open(PLAN)), unentitled()));
    fs::rename(&aside, &claim).unwrap();
    table.deal();
    table.assert_signs(&[3, 4, 5]);

    fs::remove_file(table.shares_file(3)).unwrap();
    assert!(is_refused(table.ask(3, &KeyStep::Open(PLAN)), unentitled()));
}

#[test]
fn a_share_survives_white_space_and_any_one_wrong_byte() {
    let mut table = Table::with_key(Scheme::Ed25519);
    let (file, bundle) = (table.shares_file(1), table.roster().bundle());
    let sound = fs::read_to_string(&file).unwrap();
    for untidy in [format!("{sound}\n"), format!("\u{feff}{} ", sound.replace('\n', "\r\n"))] {
        fs::write(&file, untidy).unwrap();
        table.stores[&1].check().unwrap();
    }
    let secret = sound.find("\"secret\"").unwrap();
    for at in [0, 40, secret, secret + 20, sound.len() - 2] {
        let mut damaged = sound.clone().into_bytes();
        damaged[at] ^= 4;
        fs::write(&file, damaged).unwrap();
        let advice = table.stores[&1].check().unwrap_err().to_string();
        assert!(advice.contains("keep it") && !advice.contains("delete"), "{advice}");
        assert!(table.tell(1, &bundle), "byte {at}");
        for aside in table.stores[&1].folder.list("shares.").unwrap() {
            fs::remove_file(aside).unwrap();
        }
    }
    table.assert_signs(&[1, 2, 3]);
}

#[test]
fn a_roster_with_no_spare_guardian_takes_a_flag() {
    let table = Table::with_key(Scheme::Ed25519);
    let record = seating(&table.roster(), &[1, 2]).records.remove(0).record;
    let store = &table.stores[&1];
    assert!(is_refused(store.propose(record.clone()), Rule::NoSpare));
    let proposal = store.clone().allowing_no_spare().propose(record).unwrap();
    assert!(is_refused(store.sign(&key(1), &proposal), Rule::NoSpare));
    store.clone().allowing_no_spare().sign(&key(1), &proposal).unwrap();
    assert_eq!(fs::metadata(datadir(&table, 1).join("guardian")).unwrap().mode() & 0o777, 0o700);
}

#[test]
fn a_restored_guardian_has_its_share_and_neither_votes_twice_nor_has_a_nonce() {
    let mut table = Table::with_key(Scheme::Ed25519);
    let (home, owner) = (datadir(&table, 2), age::pq::Identity::generate());
    let (backup, age_key) = (home.with_file_name("backup"), home.with_file_name("age-key"));
    fs::write(&age_key, owner.to_string().expose_secret()).unwrap();
    let commitments = table.commitments(&[1, 2, 3], b"pay");
    let encrypted = table.stores[&2].back_up(&key(2), &owner.to_public().to_string()).unwrap();
    assert!(!String::from_utf8_lossy(&encrypted).contains("secret"));
    fs::write(&backup, encrypted).unwrap();

    let proposal = |seats: &[usize]| {
        let record = seating(&table.roster(), seats).records.remove(0).record;
        table.stores[&1].propose(record).unwrap()
    };
    let (first, rival) = (proposal(&[1, 2, 3, 4]), proposal(&[1, 2, 3, 5]));
    let vote = table.stores[&2].sign(&key(2), &first).unwrap();
    fs::remove_dir_all(&home).unwrap();

    let key_file = home.join("guardian.key");
    let stranger = home.with_file_name("other-key");
    fs::write(&stranger, age::pq::Identity::generate().to_string().expose_secret()).unwrap();
    GuardianStore::restore(&home, &key_file, &backup, &stranger).unwrap_err();
    let restored = GuardianStore::restore(&home, &key_file, &backup, &age_key).unwrap();
    assert_eq!((restored.key, restored.lacks_share), (Some(key(2).public()), false));
    let store = GuardianStore::open(&DataDir::open(&home).unwrap()).unwrap();
    assert!(is_refused(store.sign(&key(2), &rival), Rule::MayHaveVoted));

    table.restart(2);
    assert!(is_refused(table.ask(2, &table.approval(2, b"pay")), Rule::NotCaughtUp));
    store.note_caught_up().unwrap();
    let step = super::table::sign_step(b"pay", &commitments);
    assert!(is_refused(table.ask(2, &step), Rule::SpentNonce));
    table.assert_signs(&[1, 2, 3]);
    assert!(is_refused(store.sign(&key(2), &rival), Rule::MayHaveVoted));

    // As the advice goes: every proposal file is submitted first.
    store.merge(&vote).unwrap();
    store.resume_voting().unwrap();
    let signed_first = Rule::SignedRival(first.records.last().unwrap().record.hash());
    assert!(is_refused(store.sign(&key(2), &rival), signed_first));
}

#[test]
fn a_vote_to_recover_that_cannot_be_met_can_be_undone() {
    let mut table = Table::with_key(Scheme::Ed25519);
    table.deal();
    table.tell_all(&signed(table.roster().recovering_child(1).unwrap(), 1..=3));
    assert_eq!(table.roster().recovering_from(), Some(1));
    table.tell_all(&signed(table.roster().recovering_child(2).unwrap(), 1..=3));
    assert_eq!(table.roster().recovering_from(), None);
    table.deal();
    table.assert_signs(&[1, 2, 3]);
}

#[test]
fn a_guardian_that_joins_again_after_losing_its_folder_does_not_vote_twice() {
    let table = Table::with_key(Scheme::Ed25519);
    let record = seating(&table.roster(), &[1, 2, 3, 4]).records.remove(0).record;
    let proposal = table.stores[&1].propose(record).unwrap();
    fs::remove_dir_all(datadir(&table, 2).join("guardian")).unwrap();
    let datadir = DataDir::open(datadir(&table, 2)).unwrap();
    let store = GuardianStore::join(&datadir, &founded(5, Timing::default())).unwrap();
    assert!(is_refused(store.sign(&key(2), &proposal), Rule::MayHaveVoted));
    table.stores[&3].sign(&key(3), &proposal).unwrap();
}

#[test]
fn backups_of_an_older_generation_bring_the_key_back_by_a_vote() {
    let mut table = Table::with_key(Scheme::Ed25519);
    let threshold_key = table.roster().threshold_key();
    let backups = [1, 2, 3].map(|node| Shares::read(&table.stores[&node].folder).unwrap());
    table.deal();
    // Guardian 3 has not lost its share, and its backup is needed all the same.
    for node in [1, 2, 4] {
        fs::remove_file(table.shares_file(node)).unwrap();
    }
    for (node, backup) in (1..).zip(backups) {
        let folder = &table.stores[&node].folder;
        let mut shares = Shares::read(folder).unwrap();
        shares.restore(backup, &table.roster());
        folder.write(&shares).unwrap();
    }
    table.tell_all(&table.roster().bundle());
    let mut advice = || {
        let reply = |node| (key(node).public(), table.ask(node, &KeyStep::Check).unwrap());
        let replies = (1..=5).map(reply).collect();
        let roster = table.roster();
        ShareCount::of(&roster, roster.sharing().unwrap(), &replies).advice().unwrap()
    };
    assert!(advice().ends_with("`reknit guardian recover 1`"));
    let mut granted = table.roster().head().child();
    granted.grant(table.stores[&4].claim(key(4).public(), peer(4)).unwrap());
    table.tell_all(&signed(granted, 1..=3));
    table.tell_all(&signed(table.roster().recovering_child(1).unwrap(), 1..=3));
    table.deal();
    assert_eq!(table.roster().threshold_key(), threshold_key);
    table.assert_signs(&[1, 4, 5]);
    assert_eq!(table.stored_shares(3), 1);
}
