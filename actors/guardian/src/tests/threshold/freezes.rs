//! Who may freeze the key, and who may take a vote back.

use super::table::{Table, seating};
use crate::testing::cluster::key;
use crate::threshold::message::KeyReply;
use crate::*;

fn freeze(table: &mut Table, voters: &[usize]) {
    for voter in voters {
        table.tell_all(&table.roster().freeze_vote(&key(*voter)).unwrap());
    }
}

#[test]
fn those_who_have_left_can_freeze_only_until_the_shares_have_moved() {
    let mut table = Table::with_key(Scheme::Ed25519);
    table.tell_all(&seating(&table.roster(), &[1, 2, 6, 7]));
    let votes = [3, 4, 5].map(|voter| table.roster().freeze_vote(&key(voter)).unwrap());
    let with_votes = |roster: Roster| {
        votes.iter().fold(roster, |roster, vote| roster.merged(vote).unwrap()).is_frozen()
    };
    assert!(with_votes(table.roster()));
    table.deal();
    assert!(!with_votes(table.roster()));
    assert!(matches!(table.stores[&3].freeze(&key(3)), Err(Error::Refused(Rule::NotMember(_)))));
}

#[test]
fn a_freeze_outlasts_the_guardians_who_voted_for_it() {
    let mut table = Table::with_key(Scheme::Ed25519);
    freeze(&mut table, &[3, 4, 5]);
    table.tell_all(&seating(&table.roster(), &[1, 2, 6]));
    table.deal();
    assert!(table.roster().is_frozen());
    assert!(Roster::from_bundle(&table.roster().bundle()).unwrap().is_frozen());
}

#[test]
fn a_vote_can_be_withdrawn_until_it_takes_effect() {
    let mut table = Table::with_key(Scheme::Ed25519);
    let vote = table.roster().freeze_vote(&key(1)).unwrap();
    table.tell_all(&vote);
    assert!(matches!(table.ask(1, &table.approval(1, b"pay")), Ok(KeyReply::Withheld)));

    table.tell_all(&table.stores[&1].withdraw_freeze(&key(1)).unwrap().bundle());
    table.tell_all(&vote);
    assert_eq!(table.stores[&2].roster().unwrap().freeze_voters(), []);
    table.assert_signs(&[1, 2, 3]);

    freeze(&mut table, &[1, 2, 3]);
    let late = table.stores[&1].withdraw_freeze(&key(1));
    assert!(matches!(late, Err(Error::Refused(Rule::FreezeTookEffect))));
    assert!(table.roster().is_frozen());
}
