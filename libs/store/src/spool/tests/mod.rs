mod crashes;
mod rig;

use self::rig::{COLUMNS, Model, ORDERED, changes, key, open};
use super::*;
use crate::datadir::DataDir;

#[test]
fn every_commit_is_visible_at_once_and_there_after_closing() {
    let dir = tempfile::tempdir().unwrap();
    let datadir = DataDir::open(dir.path()).unwrap();
    let store = open(&datadir);
    let mut model = Model::default();
    for commit in 0..120 {
        store.commit(changes(commit)).unwrap();
        model.apply(changes(commit));
        let from = [(commit % 23) as u8];
        for limit in [1, 3, 99] {
            assert_eq!(store.scan(ORDERED, &from, limit).unwrap(), model.scan(&from, limit));
        }
        let mut expected = model.values().step_by(7).map(|(_, _, value)| &value[..]);
        let keys = model.values().step_by(7).map(|(column, key, _)| (column, key));
        store.get_each(keys, |value| assert_eq!(value, expected.next())).unwrap();
    }
    assert!(
        model.values().any(|(column, key, _)| store.database().get(column, key).unwrap().is_none())
    );
    store.close().unwrap();

    let store = open(&datadir);
    assert_eq!(store.scan(ORDERED, b"", 99).unwrap(), model.scan(b"", 99));
    for (column, key, value) in model.values() {
        assert_eq!(store.get(column, key).unwrap().as_ref(), Some(value));
    }
}

#[test]
fn the_database_never_has_a_record_before_its_values() {
    let dir = tempfile::tempdir().unwrap();
    let store = open(&DataDir::open(dir.path()).unwrap());
    let db = store.database();
    let mut lags = Vec::new();
    for commit in 0..120 {
        store.commit(changes(commit)).unwrap();
        let stored = db.get(ORDERED, b"commits").unwrap().unwrap();
        let stored = u64::from_be_bytes(stored.try_into().unwrap());
        let model = Model::after(stored + 1);
        assert_eq!(db.scan(ORDERED, b"", 99).unwrap(), model.scan(b"", 99));
        assert!(model.values().all(|(column, key, _)| db.get(column, key).unwrap().is_some()));
        lags.push(commit - stored);
    }
    assert!((20..60).contains(lags.iter().max().unwrap()), "{lags:?}");
}

#[test]
fn a_deletion_reaches_a_value_that_waits() {
    let dir = tempfile::tempdir().unwrap();
    let store = open(&DataDir::open(dir.path()).unwrap());
    (0..9).for_each(|commit| store.commit(changes(commit)).unwrap());
    assert!(store.waiting.read().is_some());
    store.commit([(0, key(80), None)]).unwrap();
    assert_eq!(store.get(0, &key(80)).unwrap(), None);
    assert!(store.get(0, &key(79)).unwrap().is_some());
}

#[test]
fn keys_with_one_fingerprint_are_told_apart() {
    let mut bin = Bin::new(&std::env::temp_dir()).unwrap();
    let position = u64::from(u32::MAX);
    for (number, value) in [(1, "a"), (2, "b"), (1, "c")] {
        bin.put(position, &key(number), value.repeat(9000).as_bytes()).unwrap();
    }
    let first_byte = |number| bin.get(position, &key(number)).unwrap().map(|value| value[0]);
    assert_eq!([1, 2, 3].map(first_byte), [Some(b'c'), Some(b'b'), None]);
}

#[test]
fn a_slow_writer_still_ends_its_cycle_in_time() {
    let (limits, now) = (Limits::default(), Instant::now());
    let pace = Pace::new(&limits, 20, now);
    assert!(!pace.is_due(0, now));
    assert!(pace.is_due(BINS / 2 - 1, now + limits.cycle_time / 2));
    assert!(!pace.is_due(BINS, now + limits.cycle_time / 2));
    assert!(pace.is_due(BINS, now + limits.cycle_time));
}

#[test]
fn a_position_names_the_page_that_parity_db_writes() {
    const INDEX_HEADER: usize = 16 << 10;
    const PAGE: usize = 512;
    let dir = tempfile::tempdir().unwrap();
    let db = Database::open(&DataDir::open(dir.path()).unwrap(), "part", &COLUMNS).unwrap();
    db.commit([(0, key(7), Some(vec![1]))]).unwrap();
    let page = (db.position(&key(7)) >> 48) as usize;
    db.close().unwrap();
    let index = std::fs::read(dir.path().join("part/db/index_01_16")).unwrap();
    let mut pages = index[INDEX_HEADER..].chunks(PAGE);
    assert_eq!(pages.position(|page| page != [0; PAGE]), Some(page));
}

#[test]
fn values_that_an_ingest_refuses_are_stored_too() {
    let dir = tempfile::tempdir().unwrap();
    let datadir = DataDir::open(dir.path()).unwrap();
    let store = open(&datadir);
    // The first round is not spooled. The second replaces it, with some values too long for a slot.
    let value = |round: u64, number: u64| vec![round as u8; (1 + round * number * 1000) as usize];
    for (round, count) in [(0, 20), (1, 40)] {
        let changes = (0..count).map(|number| (0, key(number), Some(value(round, number))));
        store.commit(changes).unwrap();
    }
    assert!(store.waiting.read().is_some());
    store.close().unwrap();
    let store = open(&datadir);
    assert!((0..40).all(|number| store.get(0, &key(number)).unwrap() == Some(value(1, number))));
    assert_eq!(store.database().count(0).unwrap(), 40);
}
