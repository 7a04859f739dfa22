//! The check of values against their keys, which needs no checksum of a file.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use reknit_store::{Column, Contents, DataDir, Database};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use xxhash_rust::xxh3::xxh3_128;

fn keys_of(values: &[&[u8]]) -> Vec<[u8; 32]> {
    let key_of = |value| xxh3_128(value).to_le_bytes().repeat(2).try_into().unwrap();
    values.iter().copied().map(key_of).collect()
}

struct Store {
    datadir: DataDir,
    _folder: TempDir,
}

impl Store {
    /// It has a value of each length, and is closed.
    fn with(lengths: impl IntoIterator<Item = usize>) -> Self {
        let folder = TempDir::new().unwrap();
        let store = Self { datadir: DataDir::open(folder.path()).unwrap(), _folder: folder };
        let database = store.open();
        for len in lengths {
            let value = vec![7; len];
            database.commit([(0, keys_of(&[&value])[0].into(), Some(value))]).unwrap();
        }
        database.close().unwrap();
        store
    }

    fn open(&self) -> Database {
        Database::open(&self.datadir, "part", &[Column::Hashed]).unwrap()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.datadir.path().join("part/db").join(name)
    }
}

fn check(database: &Database) -> Contents {
    database.check_hashes(keys_of, &CancellationToken::new()).unwrap()
}

#[test]
fn a_byte_that_rots_in_a_large_database_is_found() {
    let store = Store::with((0..140).map(|number| (1 << 20) + number));
    assert_eq!(check(&store.open()), Contents::Intact);
    store.open().close().unwrap();
    let table = File::options().write(true).open(store.file("table_01_ff")).unwrap();
    let modified = table.metadata().unwrap().modified().unwrap();
    table.write_all_at(&[8], (100 << 20) + 1000).unwrap();
    table.set_modified(modified).unwrap();
    assert_eq!(check(&store.open()), Contents::Altered);
}

#[test]
fn a_deleted_value_is_told_from_an_altered_one_until_it_is_written_again() {
    let store = Store::with([0, 1, 90, 40_000]);
    let database = store.open();
    for value in [vec![7; 90], vec![7; 40_000]] {
        let key = keys_of(&[&value])[0].to_vec();
        database.commit([(0, key.clone(), None)]).unwrap();
        assert_eq!(check(&database), Contents::Deleted);
        database.commit([(0, key, Some(value))]).unwrap();
        assert_eq!(check(&database), Contents::Intact);
    }
}

#[test]
fn an_index_that_is_being_replaced_is_no_damage() {
    let store = Store::with(0..300);
    let old = fs::read(store.file("index_01_16")).unwrap();
    let database = store.open();
    database.make_room(0, 4_000_000).unwrap();
    fs::write(store.file("index_01_16"), old).unwrap();
    assert_eq!(check(&database), Contents::Intact);
}

#[test]
fn a_cancelled_check_has_no_verdict_and_leaves_the_database_open() {
    let store = Store::with([1]);
    let database = store.open();
    let cancel = CancellationToken::new();
    cancel.cancel();
    assert!(database.check_hashes(keys_of, &cancel).is_err());
    assert_eq!(check(&database), Contents::Intact);
}
