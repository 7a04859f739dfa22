//! The audit of a database's files: no false alarm, and no harm that parity-db gets to see.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use reknit_store::{Column, DataDir, Database, Error, Part, RecoverableTables};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

const PART: Part =
    Part { name: "part", columns: &[Column::Hashed, Column::Ordered], hash_each: None, salvage };

type Model = BTreeMap<(u8, Vec<u8>), Vec<u8>>;

/// Keeps the ordered records as they are.
fn salvage(old: &RecoverableTables, new: &Database) -> Result<u64, Error> {
    old.for_each_record(1, |key, value| new.commit([(1, key.into(), Some(value))]))?;
    Ok(0)
}

fn open(datadir: &DataDir) -> Result<Database, Error> {
    Database::open(datadir, PART.name, PART.columns)
}

fn key(number: u64) -> Vec<u8> {
    xxh3_128(&number.to_le_bytes()).to_le_bytes().repeat(2)
}

/// Writes, overwrites and deletes values from empty to chained, over few enough keys to meet again.
fn churn(database: &Database, model: &mut Model, seed: u64) {
    let mut count: u64 = 0;
    let mut random = |below: u64| {
        count += 1;
        xxh3_64_with_seed(&count.to_le_bytes(), seed) % below
    };
    let deletions = [10, 50, 100][random(3) as usize];
    for _ in 0..20 {
        let changes = (0..random(200)).map(|_| (random(2) as u8, random(400))).collect::<Vec<_>>();
        let changes = changes.into_iter().map(|(column, number)| {
            let len = [0, 1, 90, 700, 33_000, 50_000][random(6) as usize];
            let value = (random(100) >= deletions).then(|| vec![0x80 | seed as u8; len]);
            match &value {
                Some(value) => model.insert((column, key(number)), value.clone()),
                None => model.remove(&(column, key(number))),
            };
            (column, key(number), value)
        });
        database.commit(changes).unwrap();
    }
}

fn file(datadir: &DataDir, name: &str) -> PathBuf {
    datadir.path().join("part/db").join(name)
}

fn overwrite(path: &Path, offset: u64, bytes: &[u8]) {
    File::options().write(true).open(path).unwrap().write_all_at(bytes, offset).unwrap();
}

fn cause(result: Result<impl std::fmt::Debug, Error>) -> String {
    match result {
        Err(Error::Damaged { cause, .. }) => cause,
        other => panic!("{other:?}"),
    }
}

#[test]
fn no_history_of_writes_is_taken_for_damage_and_every_record_can_be_salvaged() {
    let dir = tempfile::tempdir().unwrap();
    let datadir = DataDir::open(dir.path()).unwrap();
    let mut model = Model::new();
    for seed in 0..24 {
        let database = open(&datadir).unwrap();
        churn(&database, &mut model, seed);
        if seed == 20 {
            database.make_room(0, 4_000_000).unwrap();
        }
        if seed % 2 == 1 {
            database.close().unwrap();
        }
    }
    PART.check(&datadir).unwrap();
    PART.rebuild(&datadir).unwrap();
    let ordered = model.into_iter().filter(|((column, _), _)| *column == 1);
    let expected: Vec<_> = ordered.map(|((_, key), value)| (key, value)).collect();
    assert!(open(&datadir).unwrap().scan(1, &[], usize::MAX).unwrap() == expected);
}

#[test]
fn what_would_make_parity_db_crash_or_loop_is_found_with_no_inventory() {
    let huge = u64::MAX >> 8;
    for (name, offset, number, expected) in [
        ("table_01_00", 8, 2, "header"),
        ("table_01_00", 8, huge, "header"),
        ("table_01_00", 0, 1, "free slots"),
        ("table_01_00", 32, 3, "malformed"),
        ("table_01_ff", 4096 + 2, huge, "malformed"),
        ("table_01_ff", 2 * 4096 + 2, 2, "long value"),
        ("index_01_16", 16 << 10, 0x0fff_ff00, "names a value"),
        ("index_01_16", 16 << 10, 0x0177, "table_01_77"),
        ("table_02_00", 32 + 2, 0, "tree"),
        ("table_02_00", 32 + 2, 1 << 8, "tree"),
        ("metadata", 8, 8, "metadata"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let datadir = DataDir::open(dir.path()).unwrap();
        let database = open(&datadir).unwrap();
        let values = [(0, 1), (0, 2), (0, 3), (0, 40_000), (1, 100)];
        database
            .commit(values.map(|(column, len)| (column, key(len), Some(vec![7; len as usize]))))
            .unwrap();
        database.close().unwrap();
        fs::remove_file(file(&datadir, "inventory")).unwrap();
        overwrite(&file(&datadir, name), offset, &u64::to_le_bytes(number));
        let cause = cause(open(&datadir));
        assert!(cause.contains(expected), "{name} at {offset}: {cause}");
    }
}

#[test]
fn a_database_that_changed_while_closed_opens_only_without_its_inventory() {
    let dir = tempfile::tempdir().unwrap();
    let datadir = DataDir::open(dir.path()).unwrap();
    let write = |number: u64| {
        let database = open(&datadir).unwrap();
        database.commit([(0, key(number), Some(vec![1]))]).unwrap();
        database.close().unwrap();
    };
    write(1);
    let stale = fs::read(file(&datadir, "inventory")).unwrap();
    write(2);
    fs::write(file(&datadir, "inventory"), stale).unwrap();
    assert!(cause(open(&datadir)).contains("has changed since it was closed"));
    fs::remove_file(file(&datadir, "inventory")).unwrap();
    assert_eq!(open(&datadir).unwrap().get(0, &key(2)).unwrap(), Some(vec![1]));
}

#[test]
fn a_file_that_is_cut_while_it_is_open_is_never_read_again() {
    let dir = tempfile::tempdir().unwrap();
    let datadir = DataDir::open(dir.path()).unwrap();
    let database = open(&datadir).unwrap();
    database.commit([(0, key(1), Some(vec![1]))]).unwrap();
    database.close().unwrap();

    let database = open(&datadir).unwrap();
    assert!(datadir.find_damage().is_empty());
    File::create(file(&datadir, "table_01_00")).unwrap();
    assert_eq!(datadir.find_damage()[0].0, "part");
    assert_eq!(cause(database.get(0, &key(1))), "table_01_00 is cut");
    assert_eq!(cause(database.commit([(0, key(2), None)])), "table_01_00 is cut");
    assert_eq!(cause(database.close()), "table_01_00 is cut");
    assert_eq!(cause(open(&datadir)), "table_01_00 is cut");
}
