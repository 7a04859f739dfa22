//! Fuzz targets. Each lays its input out as a database in a temporary folder and reads all of it.
//!
//! An input's first byte chooses the engine and the circumstances. The rest is [`seal`]ed first.

use std::fs;
use std::path::{Path, PathBuf};

use reknit_kv::CancellationToken;

use super::seal;
use crate::coding::put_varint;
use crate::database::Database;
use crate::edit::tag;
use crate::error::Error;
use crate::key::{COMPARER, Trailer, kind};

pub(super) const ENGINES: [&str; 3] = ["pebble-v1", "pebble-v2", "leveldb"];

/// Parts the files in an input of [`fuzz_log`].
pub(super) const SEPARATOR: &[u8] = b"NEXT";

pub(super) mod mode {
    /// The low bits choose among the engines.
    pub const ENGINE: u8 = 3;
    pub const NO_MANIFEST: u8 = 4;
    /// The manifest says that the table is longer.
    pub const CUT: u8 = 8;
}

/// The input is a database's only table.
pub fn fuzz_table(input: &[u8]) {
    let Some((&mode, table)) = input.split_first() else { return };
    let table = seal::table(table);
    let dir = tempfile::tempdir().unwrap();
    let write = |name: &str, contents: &[u8]| fs::write(dir.path().join(name), contents).unwrap();
    if engine(mode) == "leveldb" {
        write("000002.ldb", &table);
    } else {
        write("000002.sst", &table);
        write("OPTIONS-000003", b"");
    }
    if mode & mode::NO_MANIFEST == 0 {
        write("CURRENT", b"MANIFEST-000001\n");
        write("MANIFEST-000001", &manifest_of_table(table.len() + usize::from(mode & mode::CUT)));
    }
    read_all(dir.path());
}

/// The input replaces a fixture's manifest, its log, and then its options or `CURRENT`. A fourth
/// part is a later log.
pub fn fuzz_log(input: &[u8]) {
    let Some((&mode, input)) = input.split_first() else { return };
    let dir = tempfile::tempdir().unwrap();
    let fixture = Fixture::of(engine(mode));
    for name in &fixture.names {
        fs::copy(fixture.dir.join(name), dir.path().join(name)).unwrap();
    }
    let mut parts = seal::split(input, SEPARATOR);
    for name in fixture.replaced().into_iter().chain(["000009.log"]) {
        let Some(part) = parts.next() else { break };
        fs::write(dir.path().join(name), seal::log(part)).unwrap();
    }
    if mode & mode::NO_MANIFEST != 0 {
        fs::remove_file(dir.path().join(fixture.newest("MANIFEST"))).unwrap();
    }
    read_all(dir.path());
}

fn engine(mode: u8) -> &'static str {
    ENGINES[usize::from(mode & mode::ENGINE) % ENGINES.len()]
}

/// A small database that a real engine wrote.
pub(super) struct Fixture {
    pub dir: PathBuf,
    pub names: Vec<String>,
}

impl Fixture {
    pub fn of(engine: &str) -> Self {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(engine);
        let entries = fs::read_dir(&dir).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        Self { names: names.collect(), dir }
    }

    fn newest(&self, pattern: &str) -> &str {
        let names = self.names.iter().filter(|name| !name.starts_with("marker"));
        names.filter(|name| name.contains(pattern)).max().map_or("CURRENT", String::as_str)
    }

    pub fn replaced(&self) -> [&str; 3] {
        ["MANIFEST", ".log", "OPTIONS"].map(|pattern| self.newest(pattern))
    }
}

/// A manifest that lists table 2 in level 1, with the keys from `a` to `z`.
fn manifest_of_table(size: usize) -> Vec<u8> {
    let put_bytes = |edit: &mut Vec<u8>, bytes: &[u8]| {
        put_varint(edit, bytes.len() as u64);
        edit.extend_from_slice(bytes);
    };
    let mut edit = vec![tag::COMPARER as u8];
    put_bytes(&mut edit, COMPARER.as_bytes());
    for field in [tag::NEW_TABLE, 1, 2, size as u64] {
        put_varint(&mut edit, field);
    }
    let trailer = Trailer::new(1, kind::SET).0.to_le_bytes();
    for key in [b"a", b"z"] {
        put_bytes(&mut edit, &[&key[..], &trailer].concat());
    }
    let length = (edit.len() as u16).to_le_bytes();
    let whole_record = [1];
    seal::log(&[seal::SOUND, &length, &whole_record, &edit].concat())
}

/// Nothing in the files may stop a read, except a feature that geth does not use.
fn read_all(dir: &Path) {
    match Database::open(dir).and_then(|database| read_in_every_way(&database)) {
        Ok(()) | Err(Error::Unsupported(_)) => {}
        Err(error) => panic!("{error}"),
    }
}

fn read_in_every_way(database: &Database) -> Result<(), Error> {
    let mut probes = vec![b"key".to_vec(), b"key015".to_vec(), b"l".to_vec()];
    let mut cursor = database.cursor(&[], &[]);
    let mut count = 0_u32;
    while let Some((key, _)) = cursor.next()? {
        count += 1;
        if count.is_power_of_two() {
            probes.push(key.to_vec());
        }
    }
    let mut cursor = database.cursor(b"key005", b"key150");
    probes.sort();
    for key in &probes {
        database.get(key)?;
        database.approximate_size(key, b"key150");
        cursor.seek(key);
        cursor.next()?;
    }
    database.verify_metadata(&CancellationToken::new())?;
    database.verify(&[], &[], &CancellationToken::new())
}
