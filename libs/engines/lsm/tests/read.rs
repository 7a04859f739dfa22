//! Reads and rewrites small databases that the three engines wrote, sound and damaged. The suite `engine` of
//! `tests/interop/run` goes much further, and writes these with its flag `-fixtures`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use reknit_exchange::{ChangeSet, Exchange, Phase};
use reknit_kv::{CancellationToken, KeyRange, Snapshot};
use reknit_lsm::{
    DamageKind, Database, Engine, Error, Layer, LayerWriter, Rewrite, is_database, is_locked,
};
use tempfile::TempDir;

const ENGINES: [&str; 3] = ["pebble-v1", "pebble-v2", "leveldb"];

type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

fn key(id: u8) -> Vec<u8> {
    format!("key{id:03}").into_bytes()
}

fn expected() -> Contents {
    let is_deleted = |id: &u8| matches!(id, 2 | 10..20 | 190..195);
    let flushed = (0..200).filter(|id| !is_deleted(id)).map(|id| (key(id), vec![id; 300]));
    let logged =
        [(key(1), b"logged".to_vec()), (key(15), b"back".to_vec()), (key(200), vec![b'U'; 33_000])];
    flushed.chain(logged).collect()
}

struct Folder(TempDir);

impl Folder {
    fn copy_of(engine: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(engine);
        for entry in fs::read_dir(fixture).unwrap() {
            let entry = entry.unwrap();
            fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
        }
        Self(folder)
    }

    fn newest(&self, is_wanted: impl Fn(&str) -> bool) -> PathBuf {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        self.0.path().join(names.filter(|name| is_wanted(name)).max().unwrap())
    }

    fn table(&self) -> PathBuf {
        self.newest(|name| name.ends_with(".sst") || name.ends_with(".ldb"))
    }

    fn log(&self) -> PathBuf {
        self.newest(|name| name.ends_with(".log"))
    }

    fn manifest(&self) -> PathBuf {
        self.newest(|name| name.starts_with("MANIFEST"))
    }

    fn open(&self) -> Database {
        Database::open(self.0.path()).unwrap()
    }
}

fn scan(database: &dyn Snapshot) -> Contents {
    let mut contents = Contents::new();
    let mut cursor = database.cursor(&KeyRange::ALL);
    while let Some((key, value)) = cursor.next().unwrap() {
        contents.insert(key.to_vec(), value.to_vec());
    }
    contents
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Requires damage of this kind in each engine, and that it covers every key that differs.
fn assert_found(kind: DamageKind, loses_keys: bool, harm: impl Fn(&Folder)) {
    for engine in ENGINES {
        let folder = Folder::copy_of(engine);
        harm(&folder);
        let database = folder.open();
        let (contents, expected) = (scan(&database), expected());
        let damage = database.damage();
        assert!(damage.iter().any(|one| one.kind == kind), "{engine}: {damage:?}");
        assert_eq!(contents != expected, loses_keys, "{engine}");
        for key in (0..=200).map(key).filter(|key| contents.get(key) != expected.get(key)) {
            let mut lost = damage.iter().filter_map(|one| one.lost.as_ref());
            assert!(lost.any(|range| range.contains(&key)), "{engine}: {key:?}, {damage:?}");
        }
    }
}

#[test]
fn a_sound_database_reads_as_it_was_written() {
    for engine in ENGINES {
        let folder = Folder::copy_of(engine);
        let (database, expected) = (folder.open(), expected());
        assert_eq!(database.engine() == Engine::LevelDb, engine == "leveldb");
        assert_eq!(scan(&database), expected);
        for key in (0..=201).map(key) {
            assert_eq!(database.get(&key).unwrap().as_ref(), expected.get(&key));
        }
        database.verify_metadata(&CancellationToken::new()).unwrap();
        database.verify(&[], &[], &CancellationToken::new()).unwrap();
        assert_eq!(database.damage(), []);
    }
}

#[test]
fn a_cursor_keeps_to_its_range_and_never_moves_back() {
    let folder = Folder::copy_of("pebble-v2");
    let database = folder.open();
    let mut cursor = database.cursor(&key(2), &key(21));
    let mut next_after_seek = |id| {
        cursor.seek(&key(id));
        cursor.next().unwrap().map(|(key, _)| key.to_vec())
    };
    assert_eq!(next_after_seek(0), Some(key(3)));
    assert_eq!(next_after_seek(10), Some(key(15)));
    assert_eq!(next_after_seek(4), Some(key(20)));
    assert_eq!(next_after_seek(20), None);
}

#[test]
fn a_flipped_bit_is_put_back() {
    for file in [Folder::table, Folder::log, Folder::manifest] {
        assert_found(DamageKind::FlippedBit, false, |folder| {
            edit(&file(folder), |bytes| bytes[20] ^= 4)
        });
    }
}

#[test]
fn a_damaged_table_loses_only_what_is_reported() {
    assert_found(DamageKind::BadBlock, true, |folder| {
        edit(&folder.table(), |bytes| bytes[500..520].fill(7))
    });
    assert_found(DamageKind::CutTable, true, |folder| {
        edit(&folder.table(), |bytes| bytes.truncate(2000))
    });
    assert_found(DamageKind::LostTable, true, |folder| fs::remove_file(folder.table()).unwrap());
}

#[test]
fn a_table_is_read_without_its_footer() {
    let zero_footer = |bytes: &mut Vec<u8>| bytes.last_chunk_mut::<40>().unwrap().fill(0);
    assert_found(DamageKind::BadTableIndex, false, |folder| edit(&folder.table(), zero_footer));
}

#[test]
fn a_database_is_read_without_its_manifest() {
    assert_found(DamageKind::BadManifest, false, |folder| {
        fs::remove_file(folder.manifest()).unwrap()
    });
}

#[test]
fn a_cut_manifest_loses_nothing() {
    for engine in ENGINES {
        let folder = Folder::copy_of(engine);
        for _ in 0..fs::metadata(folder.manifest()).unwrap().len() {
            edit(&folder.manifest(), |bytes| bytes.truncate(bytes.len() - 1));
            assert_eq!(scan(&folder.open()), expected(), "{engine}");
        }
    }
}

#[test]
fn a_cut_manifest_is_found_when_no_log_shows_the_gap() {
    assert_found(DamageKind::BadManifest, true, |folder| {
        edit(&folder.manifest(), |bytes| bytes.truncate(60));
        edit(&folder.log(), Vec::clear);
    });
}

#[test]
fn a_damaged_log_is_told_from_a_torn_one() {
    assert_found(DamageKind::BadLog, true, |folder| {
        edit(&folder.log(), |bytes| bytes[20..30].fill(7))
    });
    assert_found(DamageKind::LostLog, true, |folder| fs::remove_file(folder.log()).unwrap());
    for engine in ENGINES {
        let folder = Folder::copy_of(engine);
        edit(&folder.log(), |bytes| bytes.truncate(1000));
        let database = folder.open();
        assert_eq!(database.get(&key(1)).unwrap().unwrap(), b"logged");
        assert_eq!(database.get(&key(200)).unwrap(), None);
        assert_eq!(database.damage(), []);
    }
}

#[test]
fn only_leveldb_may_have_an_empty_log_after_a_torn_one() {
    for engine in ENGINES {
        let folder = Folder::copy_of(engine);
        edit(&folder.log(), |bytes| bytes.truncate(1000));
        File::create(folder.0.path().join("000020.log")).unwrap();
        assert_eq!(folder.open().damage().is_empty(), engine == "leveldb", "{engine}");
    }
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let folder = Folder::copy_of("pebble-v2");
    File::create(folder.0.path().join("marker.format-version.000002.019")).unwrap();
    let refusal = Database::open(folder.0.path()).err().unwrap();
    assert!(matches!(refusal, Error::Unsupported(feature) if feature.ends_with("version 19")));
}

#[test]
fn other_folders_are_no_database() {
    let dir = tempfile::tempdir().unwrap();
    File::create(dir.path().join("000001.log")).unwrap();
    assert!(!is_database(dir.path()));
    assert!(matches!(Database::open(dir.path()), Err(Error::NoDatabase(_))));
    assert!(is_database(Folder::copy_of("leveldb").0.path()));
}

#[test]
fn only_a_write_changes_the_fingerprint() {
    let folder = Folder::copy_of("leveldb");
    let database = folder.open();
    let before = database.fingerprint();
    scan(&database);
    assert_eq!(folder.open().fingerprint(), before);
    edit(&folder.log(), |bytes| bytes.push(0));
    assert_ne!(database.fingerprint(), before);
}

#[test]
fn a_lock_counts_while_it_is_held() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("LOCK");
    assert!(!is_locked(&path).unwrap());
    let file = File::create(&path).unwrap();
    file.lock().unwrap();
    assert!(is_locked(&path).unwrap());
    file.unlock().unwrap();
    assert!(!is_locked(&path).unwrap());
}

fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect()
}

fn prepare(rewrite: Rewrite) -> Result<Exchange, reknit_exchange::Error> {
    let databases = vec![Box::new(rewrite) as _];
    let changes = ChangeSet { databases, folders: Vec::new(), note: "a note".into() };
    Exchange::prepare(&changes, &CancellationToken::new())
}

#[test]
fn a_rewrite_is_sound_has_its_patch_and_can_be_undone() {
    let harms: [fn(&Folder); 3] = [
        |_| {},
        |folder| edit(&folder.table(), |bytes| bytes[100] ^= 1),
        |folder| fs::remove_file(folder.manifest()).unwrap(),
    ];
    for (engine, harm) in ENGINES.into_iter().flat_map(|engine| harms.map(|harm| (engine, harm))) {
        let (folder, scratch) = (Folder::copy_of(engine), tempfile::tempdir().unwrap());
        harm(&folder);
        let before = files(folder.0.path());
        let database = folder.open();
        database.verify_tables(|_| true).unwrap();
        let mut patch = LayerWriter::new(&database, scratch.path());
        patch.put(&key(1), &[]).unwrap();
        patch.put(&key(2), b"patched").unwrap();
        let layer = patch.flush().unwrap();
        let mut patched = expected();
        patched.remove(&key(1));
        patched.insert(key(2), b"patched".to_vec());
        assert_eq!(scan(&database.with(layer)), patched);

        let rewrite = Rewrite::plan(&database, layer, &database.damage()).unwrap();
        drop(prepare(rewrite).unwrap());
        assert_eq!(scan(&folder.open()), expected(), "{engine}");
        let mut exchange = Exchange::last(folder.0.path()).unwrap().unwrap();
        assert_eq!((exchange.phase(), exchange.note().as_str()), (Phase::Swapping, Some("a note")));
        exchange.finish().unwrap();
        let rewritten = folder.open();
        rewritten.verify_tables(|_| true).unwrap();
        assert_eq!((scan(&rewritten), rewritten.damage()), (patched, Vec::new()), "{engine}");

        let later_log = folder.0.path().join("000099.log");
        fs::write(&later_log, "").unwrap();
        assert!(exchange.is_outdated().unwrap());
        fs::remove_file(later_log).unwrap();
        assert!(!exchange.is_outdated().unwrap());
        exchange.undo().unwrap();
        assert_eq!(files(folder.0.path()), before, "{engine}");
    }
}

#[test]
fn a_rewrite_refuses_damage_that_came_after_its_plan() {
    let folder = Folder::copy_of("pebble-v2");
    edit(&folder.table(), |bytes| bytes[100] ^= 1);
    let database = folder.open();
    database.verify_tables(|_| true).unwrap();
    let rewrite = Rewrite::plan(&database, &Layer::default(), &database.damage()).unwrap();
    edit(&folder.table(), |bytes| bytes[1000..1100].fill(7));
    let before = files(folder.0.path());
    let refused = prepare(rewrite).unwrap_err();
    assert_eq!(refused.to_string(), Error::MoreDamage("000005.sst".into()).to_string());
    assert_eq!(files(folder.0.path()), before);
}

#[test]
fn a_rewrite_takes_no_more_space_than_it_announces() {
    // A deletion of a short key is the entry that grows most on its way from a WAL to a table.
    let keys = (0..400_000_u32).map(|id| id.wrapping_mul(0x9e37_79b1).to_le_bytes());
    let deletions: Vec<Vec<u8>> = keys.map(|key| [&[0, 4], &key[..]].concat()).collect();
    for engine in ENGINES {
        let (folder, output) = (Folder::copy_of(engine), tempfile::tempdir().unwrap());
        fs::write(folder.log(), wal_of(&deletions)).unwrap();
        edit(&folder.table(), |bytes| bytes[100] ^= 1);
        let database = folder.open();
        database.verify_tables(|_| true).unwrap();
        let rewrite = Rewrite::plan(&database, &Layer::default(), &database.damage()).unwrap();
        rewrite.write(output.path(), &CancellationToken::new()).unwrap();
        let written: u64 = files(output.path()).values().map(|file| file.len() as u64).sum();
        assert!((4_000_000..=rewrite.bytes()).contains(&written), "{engine}: {written}");
    }
}

/// A WAL with one batch of encoded `operations`.
fn wal_of(operations: &[Vec<u8>]) -> Vec<u8> {
    const CHUNK_PAYLOAD: usize = (32 << 10) - 7;
    let (sequence, count) = (1000_u64.to_le_bytes(), (operations.len() as u32).to_le_bytes());
    let batch = [&sequence[..], &count, &operations.concat()].concat();
    let last = batch.len().div_ceil(CHUNK_PAYLOAD) - 1;
    let mut wal = Vec::new();
    for (position, payload) in batch.chunks(CHUNK_PAYLOAD).enumerate() {
        let kind = match (position == 0, position == last) {
            (true, true) => 1,
            (true, false) => 2,
            (false, false) => 3,
            (false, true) => 4,
        };
        let crc = crc32c::crc32c_append(crc32c::crc32c(&[kind]), payload);
        wal.extend(crc.rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes());
        wal.extend((payload.len() as u16).to_le_bytes());
        wal.push(kind);
        wal.extend(payload);
    }
    wal
}
