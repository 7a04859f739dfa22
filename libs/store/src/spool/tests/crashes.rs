//! What a kill, a power cut or corruption leaves of the spool. A copy of an open store is a kill.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::rig::{COLUMNS, Model, ORDERED, changes, key, open};
use crate::database::Database;
use crate::datadir::DataDir;
use crate::error::Error;
use crate::parity_files::sparse::for_each_block;
use crate::part::Part;
use crate::spool::Spooled;

/// The rig's first commits go straight to the database.
const UNSPOOLED_COMMITS: u64 = 2;
const PART: Part = Part { name: "part", columns: &COLUMNS, hash_each: None, salvage: |_, _| Ok(0) };

struct Site(TempDir);

impl Site {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A store that was killed after `commits` commits.
    fn killed_after(commits: u64) -> Self {
        let site = Self::new();
        let store = site.open();
        (0..commits).for_each(|commit| store.commit(changes(commit)).unwrap());
        site.copy()
    }

    fn datadir(&self) -> DataDir {
        DataDir::open(self.0.path()).unwrap()
    }

    fn open(&self) -> Spooled {
        open(&self.datadir())
    }

    fn copy(&self) -> Self {
        let copy = Self::new();
        copy_folder(self.0.path(), copy.0.path());
        copy
    }

    fn spool(&self) -> PathBuf {
        self.0.path().join("part/db/spool")
    }

    fn segments(&self) -> Vec<PathBuf> {
        files(&self.spool())
    }

    /// A power cut may lose all that parity-db has not synced, which is its WAL.
    fn lose_wal(&self) {
        for path in files(&self.0.path().join("part/db")) {
            if path.file_name().unwrap().to_string_lossy().starts_with("log") {
                fs::remove_file(path).unwrap();
            }
        }
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    paths.sort();
    paths
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for path in files(from) {
        let target = to.join(path.file_name().unwrap());
        if path.is_dir() {
            copy_folder(&path, &target);
            continue;
        }
        let (file, copy) = (File::open(path).unwrap(), File::create(target).unwrap());
        copy.set_len(file.metadata().unwrap().len()).unwrap();
        for_each_block(&file, |offset, block| copy.write_all_at(block, offset).unwrap()).unwrap();
    }
}

/// The number of the commit after the last one whose records `store` has.
fn commits_in(store: &Spooled) -> u64 {
    let records = store.scan(ORDERED, b"commits", 1).unwrap();
    u64::from_be_bytes(records[0].1[..].try_into().unwrap()) + 1
}

/// Asserts that `store` has just the model's records, and a value for each of its keys.
fn assert_holds(store: &Spooled, model: &Model) {
    assert_eq!(store.scan(ORDERED, b"", 99).unwrap(), model.scan(b"", 99));
    for (column, key, _) in model.values() {
        assert!(store.get(column, key).unwrap().is_some(), "{column} {key:?}");
    }
}

fn assert_equals(store: &Spooled, model: &Model) {
    assert_eq!(store.scan(ORDERED, b"", 99).unwrap(), model.scan(b"", 99));
    for (column, key, value) in model.values() {
        assert!(store.get(column, key).unwrap().as_ref() == Some(value), "{column} {key:?}");
    }
}

#[test]
fn a_store_that_is_killed_after_every_commit_loses_none_and_ends_its_cycles() {
    let mut site = Site::killed_after(UNSPOOLED_COMMITS + 1);
    for commit in UNSPOOLED_COMMITS + 1..50 {
        if commit % 3 == 0 {
            site.lose_wal();
        }
        let store = site.open();
        assert_equals(&store, &Model::after(commit));
        store.commit(changes(commit)).unwrap();
        let killed = site.copy();
        // The store need not be flushed, as its files are left behind.
        store.abandon();
        site = killed;
        assert!(site.segments().len() <= 2);
    }
    assert!(!site.segments()[0].ends_with("0000000000000000"));
    site.open().close().unwrap();
    assert!(!site.spool().exists());
    assert_equals(&site.open(), &Model::after(50));
}

#[test]
fn values_that_a_failed_commit_left_readable_outlast_a_kill_once_a_record_counts_on_them() {
    let site = Site::killed_after(UNSPOOLED_COMMITS + 1);
    let store = site.open();
    store.writer.lock().cycle.as_mut().unwrap().log.fail_next_append();
    let failed = changes(UNSPOOLED_COMMITS + 1);
    assert!(store.commit(failed.clone()).is_err());
    let records = failed.into_iter().filter(|(column, ..)| *column == ORDERED);
    store.commit(records).unwrap();
    // Waits for parity-db's queue, which a kill may otherwise lose with that record in it.
    store.database().reopen().unwrap();
    assert_equals(&site.copy().open(), &Model::after(UNSPOOLED_COMMITS + 2));
}

#[test]
fn a_cut_or_corrupt_log_keeps_the_commits_before_the_damage_and_takes_new_ones() {
    const COMMITS: u64 = 40;
    let killed = Site::killed_after(COMMITS);
    assert_eq!(killed.segments().len(), 2);
    let mut kept: Vec<u64> = Vec::new();
    for seed in 0..16 {
        let site = killed.copy();
        let segment = &site.segments()[seed as usize % 2];
        let mut bytes = fs::read(segment).unwrap();
        let place = xxh3_64_with_seed(b"place", seed) as usize % bytes.len();
        match seed / 2 {
            0 => bytes.clear(),
            // The first frame's length becomes nearly 4 GiB.
            1 => bytes[3] = 0xff,
            2..5 => bytes.truncate(place),
            _ => bytes[place] ^= 1,
        }
        fs::write(segment, bytes).unwrap();
        if seed == 0 {
            fs::remove_file(segment).unwrap();
        }
        if seed % 3 == 2 {
            site.lose_wal();
        }

        let store = site.open();
        let commits = commits_in(&store);
        let mut model = Model::after(commits);
        assert_holds(&store, &model);
        kept.push(commits);
        // This commit has new keys, at an offset that the database had marked as flushed.
        store.commit(changes(1000)).unwrap();
        model.apply(changes(1000));
        let killed_again = site.copy();
        store.abandon();
        if seed % 3 == 1 {
            killed_again.lose_wal();
        }
        let store = killed_again.open();
        assert_holds(&store, &model);
        store.abandon();
    }
    assert!(kept.iter().all(|commits| (UNSPOOLED_COMMITS..COMMITS).contains(commits)), "{kept:?}");
    let after_first_segment = kept[1];
    for pair in kept.chunks(2) {
        assert!(pair[0] < after_first_segment && after_first_segment <= pair[1], "{kept:?}");
    }
}

#[test]
fn a_torn_last_commit_is_all_that_is_lost_though_recovery_is_killed_too() {
    let site = Site::killed_after(12);
    let segment = File::options().write(true).open(site.segments().pop().unwrap()).unwrap();
    segment.set_len(segment.metadata().unwrap().len() - 1).unwrap();
    let _recovered = site.open();
    assert_holds(&site.copy().open(), &Model::after(11));
    assert_eq!(commits_in(&site.copy().open()), 11);
}

#[test]
fn a_log_is_not_replayed_into_another_database() {
    let stranger = Site::killed_after(12);
    let site = Site::killed_after(5);
    copy_folder(&stranger.spool(), &site.spool());
    let store = site.open();
    assert_eq!(commits_in(&store), UNSPOOLED_COMMITS);
    store.close().unwrap();

    copy_folder(&stranger.spool(), &site.spool());
    assert_eq!(commits_in(&site.open()), UNSPOOLED_COMMITS);
    assert!(!site.spool().exists());
}

#[test]
fn a_log_that_outlives_its_flush_undoes_no_later_commit() {
    let site = Site::killed_after(12);
    let before = site.copy();
    let store = site.open();
    store.flush().unwrap();
    store.commit(changes(12)).unwrap();
    store.close().unwrap();
    copy_folder(&before.spool(), &site.spool());
    assert_equals(&site.open(), &Model::after(13));
}

#[test]
fn a_check_leaves_the_log_and_a_rebuild_drops_it() {
    let site = Site::killed_after(12);
    PART.check(&site.datadir()).unwrap();
    assert_equals(&site.copy().open(), &Model::after(12));
    PART.rebuild(&site.datadir()).unwrap();
    assert!(!site.spool().exists());
    assert_eq!(site.open().scan(ORDERED, b"", 99).unwrap(), []);
}

#[test]
fn a_rewrite_reads_the_old_log_and_keeps_it_if_it_fails() {
    let site = Site::killed_after(12);
    let rewrite = |succeeds: bool| {
        Database::rewrite(&site.datadir(), "part", &COLUMNS, |old, new| {
            let (old, new) = (Spooled::open(old, 0)?, Spooled::open(new, 0)?);
            assert_equals(&old, &Model::after(12));
            new.commit([(0, key(1), Some(vec![7]))])?;
            old.abandon();
            new.close()?;
            if succeeds { Ok(()) } else { Err(Error::Locked(PathBuf::new())) }
        })
    };
    rewrite(false).unwrap_err();
    rewrite(true).unwrap();
    let store = site.open();
    assert_eq!(store.scan(ORDERED, b"", 99).unwrap(), []);
    assert_eq!([1, 2].map(|number| store.get(0, &key(number)).unwrap()), [Some(vec![7]), None]);
}

#[test]
fn the_killed_spool_of_format_1_opens_whole() {
    let archive = include_bytes!("../../../../../tests/fixtures/format-1/killed-spool.tar.gz");
    let site = Site::new();
    tar::Archive::new(flate2::read::GzDecoder::new(&archive[..])).unpack(site.0.path()).unwrap();
    assert_eq!(site.segments().len(), 2);
    let store = site.open();
    assert_eq!(store.database().get(ORDERED, b"commits").unwrap().unwrap(), 1u64.to_be_bytes());
    assert_equals(&store, &Model::after(30));
    store.close().unwrap();
    assert_equals(&site.open(), &Model::after(30));
}
