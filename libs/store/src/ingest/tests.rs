//! parity-db itself and the audit judge what an ingest has written.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::*;
use crate::database::{Column, Database};
use crate::datadir::DataDir;
use crate::parity_files::index::Layout;
use crate::parity_files::listing::Name;
use crate::parity_files::sparse::for_each_block;
use crate::parity_files::table::Header;
use crate::part::Part;

const COLUMNS: [Column; 1] = [Column::Hashed];
const PART: Part = Part { name: "part", columns: &COLUMNS, hash_each: None, salvage: |_, _| Ok(0) };
/// parity-db's number for that column.
const COLUMN: u8 = 1;
const ANYWHERE: RangeInclusive<u64> = 0..=u64::MAX;
/// The longest value that fits in one slot.
const MAX_LEN: usize = 32_732;

type Values = BTreeMap<[u8; 32], Vec<u8>>;

struct Site(TempDir);

impl Site {
    /// A closed database to which `values` were committed.
    fn with(values: &Values) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        let db = site.open();
        commit(&db, values);
        db.reopen().unwrap();
        site
    }

    fn datadir(&self) -> DataDir {
        DataDir::open(self.0.path()).unwrap()
    }

    fn open(&self) -> Database {
        Database::open(&self.datadir(), "part", &COLUMNS).unwrap()
    }

    fn folder(&self) -> PathBuf {
        self.0.path().join("part/db")
    }

    fn begin(&self, positions: RangeInclusive<u64>) -> Ingest {
        let folder = self.folder();
        Ingest::begin(&folder, crate::audit::opening(&folder), COLUMN, positions, 0).unwrap()
    }

    /// Asserts that a full audit passes, and that the column has just `values`.
    fn assert_holds(&self, values: &Values) {
        PART.check(&self.datadir()).unwrap();
        let db = self.open();
        for (key, value) in values {
            assert!(db.get(0, key).unwrap().as_ref() == Some(value), "{key:?}");
        }
        assert_eq!(db.count(0).unwrap(), values.len() as u64);
    }

    /// The blocks of the column's files that are not zeros.
    fn blocks(&self) -> BTreeMap<(Name, u64), Vec<u8>> {
        let mut blocks = BTreeMap::new();
        for name in Listing::read(&self.folder()).unwrap().files.into_keys() {
            if let Name::Index { column: COLUMN, .. } | Name::Table { column: COLUMN, .. } = name {
                let file = File::open(self.folder().join(name.to_string())).unwrap();
                let keep = |offset, block: &[u8]| _ = blocks.insert((name, offset), block.to_vec());
                for_each_block(&file, keep).unwrap();
            }
        }
        blocks
    }

    fn write(&self, name: Name, offset: u64, bytes: &[u8]) {
        let file = File::options().write(true).open(self.folder().join(name.to_string())).unwrap();
        file.write_all_at(bytes, offset).unwrap();
    }
}

fn values(seed: u64, lens: impl IntoIterator<Item = usize>) -> Values {
    let entry = |(number, len): (usize, usize)| {
        let half = xxh3_128_with_seed(&number.to_le_bytes(), seed).to_le_bytes();
        (std::array::from_fn(|index| half[index % 16]), half.repeat(len / 16 + 1)[..len].to_vec())
    };
    lens.into_iter().enumerate().map(entry).collect()
}

fn commit(db: &Database, values: &Values) {
    db.commit(values.iter().map(|(key, value)| (0, key.to_vec(), Some(value.clone())))).unwrap();
}

fn salted<'a>(db: &Database, values: &'a Values) -> Vec<(SaltedKey, &'a [u8])> {
    let mut salted: Vec<_> = values.iter().map(|(key, v)| (db.salted(key), &v[..])).collect();
    salted.sort();
    salted
}

/// Returns the lengths of the values that were refused.
fn ingest(db: &Database, values: &Values, coming: u64) -> Vec<usize> {
    let values = salted(db, values);
    let mut refused = Vec::new();
    db.ingest(0, ANYWHERE, coming, |ingest| ingest.add(&values).map(|found| refused = found))
        .unwrap();
    refused.into_iter().map(|number| values[number].1.len()).collect()
}

#[test]
fn parity_db_reads_replaces_and_adds_to_what_was_ingested() {
    let mut all = values(1, 0..40);
    let site = Site::with(&all);
    let db = site.open();
    let new = values(2, (0..140).chain([532; 1200]).chain([MAX_LEN]));
    assert_eq!(ingest(&db, &new, 0), []);
    all.extend(new);
    let later = [values(2, (0..100).rev()), values(3, 0..140)];
    for values in later {
        commit(&db, &values);
        all.extend(values);
    }
    db.close().unwrap();
    site.assert_holds(&all);
}

#[test]
fn a_value_that_is_stored_is_skipped_and_one_that_differs_or_needs_a_chain_is_refused() {
    let stored = values(1, [50, 60, 70]);
    let site = Site::with(&stored);
    let mut again = values(1, [50, 60, 200, MAX_LEN + 1]);
    again.values_mut().find(|value| value.len() == 60).unwrap()[59] ^= 1;
    let mut refused = ingest(&site.open(), &again, 0);
    refused.sort();
    assert_eq!(refused, [60, 200, MAX_LEN + 1]);
    site.assert_holds(&stored);
}

#[test]
fn a_full_page_refuses_further_keys() {
    let site = Site::with(&Values::new());
    let key = |number: u64| SaltedKey { position: number << 20, in_slot: [1; 26] };
    let values: Vec<_> = (0..66).map(|number| (key(number), &b"value"[..])).collect();
    let mut ingest = site.begin(ANYWHERE);
    assert_eq!(ingest.add(&values).unwrap(), [64, 65]);
    ingest.finish().unwrap();
    PART.check(&site.datadir()).unwrap();
}

#[test]
fn whichever_blocks_of_an_unfinished_ingest_reached_the_disk_it_is_taken_back() {
    let (old, new) = (values(1, [40, 90].repeat(50)), values(2, [40, 90, 300].repeat(200)));
    let site = Site::with(&old);
    let sorted = salted(&site.open(), &new);
    let (_, sorted) = sorted.split_at(200);
    let positions = sorted[0].0.position..=sorted[sorted.len() - 1].0.position;
    let before = site.blocks();
    for seed in 0..6 {
        let mut ingest = site.begin(positions.clone());
        let record = fs::read(site.folder().join(undo::FILE)).unwrap();
        ingest.add(sorted).unwrap();
        ingest.finish().unwrap();
        fs::write(site.folder().join(undo::FILE), record).unwrap();
        // The first seed loses no block, as in a kill. The others are power cuts.
        for (number, (name, offset)) in site.blocks().into_keys().enumerate() {
            if xxh3_128_with_seed(&number.to_le_bytes(), seed) % 6 < u128::from(seed) {
                site.write(name, offset, before.get(&(name, offset)).unwrap_or(&vec![0; 512]));
            }
        }
        site.assert_holds(&old);
        let after = site.blocks();
        assert!(before.iter().all(|(place, block)| after.get(place) == Some(block)));
        assert!(!site.folder().join(undo::FILE).exists());
    }
}

#[test]
fn a_failed_ingest_leaves_the_database_open_and_as_it_was() {
    let (mut all, new) = (values(1, 0..9), values(2, [500; 300]));
    let site = Site::with(&all);
    let db = site.open();
    let failed = db.ingest(0, ANYWHERE, 0, |ingest| {
        ingest.add(&salted(&db, &new))?;
        Err(Error::Locked(PathBuf::new()))
    });
    assert!(matches!(failed, Err(Error::Locked(_))));
    assert!(new.keys().all(|key| db.get(0, key).unwrap().is_none()));
    assert_eq!(ingest(&db, &new, 0), []);
    db.close().unwrap();
    all.extend(new);
    site.assert_holds(&all);
}

#[test]
fn a_corrupt_record_is_damage() {
    let site = Site::with(&values(1, 0..9));
    drop(site.begin(ANYWHERE));
    let mut record = fs::read(site.folder().join(undo::FILE)).unwrap();
    record[30] ^= 1;
    fs::write(site.folder().join(undo::FILE), record).unwrap();
    assert!(matches!(PART.check(&site.datadir()), Err(Error::Damaged { .. })));
}

#[test]
fn a_record_of_an_earlier_opening_is_damage_and_clears_nothing() {
    let (mut all, later) = (values(1, [40; 9]), values(2, [40; 9]));
    let site = Site::with(&all);
    let record = site.folder().join(undo::FILE);
    drop(site.begin(ANYWHERE));
    let stale = fs::read(&record).unwrap();
    let db = site.open();
    commit(&db, &later);
    db.reopen().unwrap();
    drop(db);

    fs::write(&record, stale).unwrap();
    assert!(matches!(PART.check(&site.datadir()), Err(Error::Damaged { .. })));
    fs::remove_file(record).unwrap();
    all.extend(later);
    site.assert_holds(&all);
}

#[test]
fn a_header_that_hides_stored_values_is_damage_and_they_stay() {
    let site = Site::with(&values(1, [4; 9]));
    site.write(Name::Table { column: COLUMN, tier: 0 }, Header::FILLED_OFFSET, &[0; 8]);
    let before = site.blocks();
    let begun = Ingest::begin(&site.folder(), 0, COLUMN, ANYWHERE, 0);
    assert!(matches!(begun, Err(Error::Damaged { .. })));
    assert!(site.blocks() == before && !site.folder().join(undo::FILE).exists());
}

#[test]
fn looking_for_damage_does_not_wait_for_an_ingest() {
    let site = Site::with(&Values::new());
    let datadir = site.datadir();
    let db = Database::open(&datadir, "part", &COLUMNS).unwrap();
    db.ingest(0, ANYWHERE, 0, |_| {
        assert!(datadir.find_damage().is_empty());
        Ok(())
    })
    .unwrap();
}

#[test]
fn the_index_grows_for_what_is_coming_and_takes_in_an_older_one() {
    let (mut all, new) = (values(1, [33; 300]), values(2, [44; 300]));
    let site = Site::with(&all);
    let sizes = || Listing::read(&site.folder()).unwrap().index_bits(COLUMN).collect::<Vec<_>>();
    let path = |bits| site.folder().join(Name::Index { column: COLUMN, bits }.to_string());
    fs::hard_link(path(16), site.0.path().join("old")).unwrap();
    assert_eq!(ingest(&site.open(), &new, 3_000_000), []);
    all.extend(new);
    assert_eq!(sizes(), [17]);

    // As after a crash between the renaming and the removal, and one during a later resizing.
    fs::rename(site.0.path().join("old"), path(16)).unwrap();
    fs::write(site.folder().join(resize::DRAFT), b"torn").unwrap();
    assert_eq!(resize_index(&site.folder(), COLUMN, 16).unwrap(), 17);
    assert_eq!(sizes(), [17]);
    let pages =
        site.blocks().into_iter().filter(|((name, _), _)| matches!(name, Name::Index { .. }));
    let used = |page: &[u8]| crate::parity_files::index::entries(page).filter(|e| *e != 0).count();
    assert_eq!(pages.map(|(_, page)| used(&page)).sum::<usize>(), all.len());
    assert_eq!(fs::metadata(path(17)).unwrap().len(), Layout::new(17).unwrap().file_len());
    site.assert_holds(&all);
}

#[test]
fn a_header_that_reached_the_disk_before_the_files_new_length_is_taken_back() {
    // These fill the first table to its last byte.
    let old = values(1, [4; 8191]);
    let site = Site::with(&old);
    let table = Name::Table { column: COLUMN, tier: 0 };
    assert_eq!(Listing::read(&site.folder()).unwrap().files[&table].len, 8192 * 32);
    drop(site.begin(ANYWHERE));
    site.write(table, Header::FILLED_OFFSET, &9000u64.to_le_bytes());
    site.assert_holds(&old);
}

#[test]
fn the_unfinished_ingest_of_format_1_is_taken_back() {
    let archive = include_bytes!("../../../../tests/fixtures/format-1/killed-ingest.tar.gz");
    let site = Site(tempfile::tempdir().unwrap());
    tar::Archive::new(flate2::read::GzDecoder::new(&archive[..])).unpack(site.0.path()).unwrap();
    assert!(site.folder().join(undo::FILE).exists());
    site.assert_holds(&values(1, [40; 5]));
}
