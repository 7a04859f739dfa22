//! The data directory and its databases, on a real disk.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use reknit_store::{Column, DataDir, Database, Error, file};

const COLUMNS: [Column; 2] = [Column::Hashed, Column::Ordered];

#[test]
fn commits_survive_closing_and_values_can_be_overwritten() {
    let dir = tempfile::tempdir().unwrap();
    let datadir = DataDir::open(dir.path().join("données du nœud")).unwrap();
    let db = Database::open(&datadir, "part", &COLUMNS).unwrap();
    let put = |column, key: &[u8], value: &[u8]| (column, key.to_vec(), Some(value.to_vec()));
    db.commit([put(0, &[7; 32], b"bad"), put(1, b"a", b"1"), put(1, b"b", b"2")]).unwrap();
    db.commit([put(0, &[7; 32], b"good"), put(1, b"c", b"3"), (1, b"b".to_vec(), None)]).unwrap();
    db.close().unwrap();

    let db = Database::open(&datadir, "part", &COLUMNS).unwrap();
    assert_eq!(db.get(0, &[7; 32]).unwrap().unwrap(), b"good");
    assert_eq!(db.scan(1, b"b", 9).unwrap(), [(b"c".to_vec(), b"3".to_vec())]);
}

#[test]
fn a_second_open_is_refused_until_the_first_closes() {
    let dir = tempfile::tempdir().unwrap();
    let datadir = DataDir::open(dir.path()).unwrap();
    let first = Database::open(&datadir, "part", &COLUMNS).unwrap();
    assert!(matches!(Database::open(&datadir, "part", &COLUMNS), Err(Error::Locked(_))));
    drop(first);
    Database::open(&datadir, "part", &COLUMNS).unwrap();
}

#[test]
fn newer_and_foreign_directories_are_named_and_left_untouched() {
    for (name, text, expected) in [
        ("FORMAT", "reknit 2\n", "format version 2, newer"),
        ("FORMAT", "something else", "not a reknit data directory"),
        ("CURRENT", "MANIFEST-000001", "it holds \"CURRENT\""),
    ] {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(name), text).unwrap();
        let error = DataDir::open(dir.path()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(dir.path().join(name)).unwrap(), text);
    }
}

#[test]
fn a_database_whose_creation_was_cut_short_is_created_again() {
    let dir = tempfile::tempdir().unwrap();
    let datadir = DataDir::open(dir.path()).unwrap();
    fs::create_dir_all(dir.path().join("part/db.new")).unwrap();
    fs::write(dir.path().join("part/db.new/metadata"), "vers").unwrap();
    Database::open(&datadir, "part", &COLUMNS).unwrap().close().unwrap();
}

#[test]
fn files_are_private_and_create_never_overwrites() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("key");
    file::create(&path, "\u{feff}one".as_bytes()).unwrap();
    assert!(file::create(&path, b"two").is_err());
    assert_eq!(file::read_text(&path).unwrap(), "one");
    let endless = file::read_text("/dev/zero".as_ref()).unwrap_err().to_string();
    assert!(endless.contains("larger than 64 MiB"), "{endless}");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn making_room_grows_the_index_and_loses_no_key() {
    let dir = tempfile::tempdir().unwrap();
    let datadir = DataDir::open(dir.path()).unwrap();
    let mut db = Database::open(&datadir, "part", &COLUMNS).unwrap();
    for (round, keys) in [(0, 0), (1, 10_000_000), (2, 5_000_000)] {
        db.commit((0..50).map(|key| (0, vec![round * 50 + key; 32], Some(vec![key])))).unwrap();
        db.make_room(0, keys).unwrap();
    }
    db.close().unwrap();
    db = Database::open(&datadir, "part", &COLUMNS).unwrap();
    assert!((0..150).all(|key| db.get(0, &[key; 32]).unwrap() == Some(vec![key % 50])));
    assert!(dir.path().join("part/db/index_01_19").metadata().unwrap().len() > 256 << 20);
}

#[test]
fn a_socket_is_not_replaced_by_a_file() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("socket");
    let _socket = std::os::unix::net::UnixListener::bind(&path).unwrap();
    let error = reknit_store::file::replace(&path, b"text").unwrap_err();
    assert!(error.to_string().contains("not a regular file") && !path.is_file());
}
