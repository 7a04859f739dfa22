use std::collections::BTreeMap;
use std::time::Duration;

use super::*;
use crate::{Column, DataDir};

const COLUMNS: [Column; 3] = [Column::Hashed, Column::Hashed, Column::Ordered];
const ORDERED: u8 = 2;

fn open(datadir: &DataDir) -> Spooled {
    let limits = Limits {
        unspooled_values: 30,
        index_bits: 16,
        cycle_values: 700,
        cycle_record_bytes: 1 << 20,
        cycle_time: Duration::MAX,
    };
    Spooled::with_limits(Database::open(datadir, "part", &COLUMNS).unwrap(), 0, limits)
}

fn key(number: u64) -> Vec<u8> {
    number.to_be_bytes().repeat(4)
}

/// Ten values, one of them written before; a record that counts commits; and others that come and go.
fn changes(commit: u64) -> Vec<Change> {
    let numbers = (commit * 9..commit * 9 + 9).chain([commit * 4]);
    let value = |number: u64| Some(format!("{number} {commit}").repeat(300).into_bytes());
    let mut changes: Vec<_> = numbers.map(|number| (0, key(number), value(number))).collect();
    changes.push((1, key(commit), Some(vec![1])));
    changes.push((ORDERED, b"commits".to_vec(), Some(commit.to_be_bytes().to_vec())));
    changes.push((ORDERED, vec![(commit * 7 % 23) as u8], Some(key(commit))));
    changes.push((ORDERED, vec![(commit * 5 % 23) as u8], None));
    changes
}

#[derive(Default)]
struct Model(BTreeMap<(u8, Vec<u8>), Vec<u8>>);

impl Model {
    fn after(commits: u64) -> Self {
        let mut model = Self::default();
        (0..commits).for_each(|commit| model.apply(changes(commit)));
        model
    }

    fn apply(&mut self, changes: Vec<Change>) {
        for (column, key, value) in changes {
            match value {
                Some(value) => self.0.insert((column, key), value),
                None => self.0.remove(&(column, key)),
            };
        }
    }

    fn scan(&self, from: &[u8], limit: usize) -> Vec<Record> {
        let records = self.0.range((ORDERED, from.to_vec())..).take(limit);
        records.map(|((_, key), value)| (key.clone(), value.clone())).collect()
    }

    fn values(&self) -> impl Iterator<Item = (u8, &[u8], &Vec<u8>)> {
        let values = self.0.range(..(ORDERED, Vec::new()));
        values.map(|((column, key), value)| (*column, &key[..], value))
    }
}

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
