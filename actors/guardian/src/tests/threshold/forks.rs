//! Shares that were dealt on the branch of a fork that a pin then drops.

use super::table::{Table, seating};
use crate::testing::cluster::signed;
use crate::*;

#[test]
fn the_shares_of_a_dropped_branch_move_to_the_pinned_one() {
    let mut table = Table::with_key(Scheme::Ed25519);
    let threshold_key = table.roster().threshold_key();
    let rival = seating(&table.roster(), &[1, 2, 3, 7]);

    // The branch that will be dropped is the longer one, and has shares dealt at its end.
    table.tell_all(&seating(&table.roster(), &[1, 2, 3, 4, 6]));
    for _ in 0..2 {
        table.tell_all(&signed(table.roster().head().child(), 1..=4));
    }
    table.deal();
    table.tell_all(&rival);
    for store in table.stores.values() {
        store.pin(rival.records[0].record.hash()).unwrap();
    }
    assert!(table.roster().is_key_moving());
    let newcomers = Roster::from_bundle(&table.roster().bundle()).unwrap();
    assert_eq!(newcomers.sharing(), table.roster().sharing());

    table.deal();
    let roster = table.roster();
    assert_eq!((roster.threshold_key(), roster.key_generation()), (threshold_key, Some(3)));
    assert!(!roster.is_key_moving());
    table.assert_signs(&[1, 2, 7]);
    assert_eq!([4, 5, 6].map(|unseated| table.stored_shares(unseated)), [0; 3]);
}

#[test]
fn a_second_first_key_is_named_and_not_taken() {
    let mut table = Table::new(Scheme::Ed25519);
    let [first, second] = [table.certificate(), table.certificate()];
    let keys = [&first, &second].map(|certificate| Some(certificate.sharing.key()));
    for certificate in [first, second] {
        table.tell_all(&table.roster().bundle_of_key(certificate));
    }
    assert_eq!([table.roster().threshold_key(), table.roster().rival_key()], keys);
}
