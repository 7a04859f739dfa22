//! Seeded harms to a table of many small data files, judged against a list of its items.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_disk::Disk;
use reknit_freezer::{Codec, Directory, Flaw, Folder, Layout, Numbers, Opening, Rewrite, Table};
use reknit_kv::CancellationToken;

type Files = BTreeMap<String, Vec<u8>>;

const LAYOUT: Layout =
    Layout { name: "t", codec: Codec::Snappy, is_prunable: true, is_optional: false };
const END: u64 = 60;

fn item(number: u64) -> Vec<u8> {
    let mut random = ChaCha8Rng::seed_from_u64(number);
    let noise: Vec<u8> = (0..random.random_range(1..400)).map(|_| random.random()).collect();
    noise.repeat(random.random_range(1..4))
}

/// Ten items to a file, of which those before `tail` are removed or hidden.
fn files(tail: u64) -> Files {
    let removed = tail / 10 * 10;
    let entry = |file: u64, offset: u64| (file << 32 | offset).to_be_bytes()[2..].to_vec();
    let (mut files, mut index) = (Files::new(), entry(removed / 10, removed));
    for number in removed..END {
        let data = files.entry(format!("t.{:04}.cdat", number / 10)).or_default();
        data.extend(snap::raw::Encoder::new().compress_vec(&item(number)).unwrap());
        index.extend(entry(number / 10, data.len() as u64));
    }
    files.insert("t.meta".into(), alloy_rlp::encode(vec![2, tail, index.len() as u64]));
    files.insert("t.cidx".into(), index);
    files
}

fn open(files: &Files) -> Table {
    Table::open_all(&(Arc::new(files.clone()) as _), &[LAYOUT], 0).unwrap().remove(0)
}

fn wrong(table: &Table, needed: Range<u64>) -> Numbers {
    let (mut wrong, mut reader) = (Numbers::default(), table.reader(END));
    needed.filter(|n| reader.get(*n).unwrap() != Some(&item(*n))).for_each(|n| wrong.insert(n));
    wrong
}

/// Gives the new files, the items that had to be replaced, and the old files that went.
fn mend(files: &Files, needed: Range<u64>) -> (Files, Numbers, usize) {
    let table = open(files);
    let (lost, scratch) = (wrong(&table, needed.clone()), tempfile::tempfile().unwrap());
    let mut table = table
        .salvage(&lost, needed.clone(), scratch, &mut |_| Ok(None), &CancellationToken::new())
        .unwrap();
    let lost = wrong(&table, needed.clone());
    table.reject(&lost, needed.start);
    let rewrite =
        Rewrite::plan(&table, needed.clone(), &lost, Arc::new(|number| Ok(item(number)))).unwrap();
    assert!(wrong(&rewrite.preview(), needed).is_empty());
    let folder = tempfile::tempdir().unwrap();
    rewrite.write(folder.path(), true, &CancellationToken::new()).unwrap();
    let mut mended = files.clone();
    mended.retain(|name, _| !rewrite.outdated().contains(name));
    for name in Directory::open(&Disk::default(), folder.path()).unwrap().sizes().into_keys() {
        let contents = std::fs::read(folder.path().join(&name)).unwrap();
        assert!(mended.insert(name, contents).is_none(), "a kept file is overwritten");
    }
    (mended, lost, rewrite.outdated().len())
}

#[test]
fn a_lost_or_cut_index_costs_no_item_and_no_data_file() {
    for (tail, length) in [(0, 0), (0, 100), (25, 0), (25, 130)] {
        let mut harmed = files(tail);
        harmed.get_mut("t.cidx").unwrap().truncate(length);
        let (mended, lost, outdated) = mend(&harmed, tail..END);
        assert_eq!((lost.len(), outdated), (0, 2));
        assert_eq!(mended, files(tail));
    }
}

#[test]
fn without_an_index_a_bad_data_file_costs_only_its_own_items() {
    let mut harmed = files(0);
    harmed.remove("t.cidx");
    harmed.remove("t.0002.cdat");
    assert_eq!(mend(&harmed, 0..END).1, Numbers::from(20..30));
}

#[test]
fn what_a_crash_leaves_is_no_flaw() {
    let mut crashed = files(25);
    crashed.get_mut("t.cidx").unwrap().extend([0; 20]);
    let table = open(&crashed);
    assert_eq!((table.tail(), table.usable().unwrap()), (25, END));
    assert_eq!(table.flaw(END).unwrap(), None);
    crashed.insert("t.meta".into(), alloy_rlp::encode(vec![2_u64, 25, 12]));
    assert_eq!(open(&crashed).flaw(END).unwrap(), Some(Flaw::Meta));
}

#[test]
fn any_harms_end_in_a_sound_table() {
    for seed in 0..1500 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut harmed = files([0, 0, 25, 30][seed as usize % 4]);
        for _ in 0..random.random_range(1..5) {
            let names: Vec<_> = harmed.keys().cloned().collect();
            let name = names.get(random.random_range(0..names.len() + 3));
            let name = name.map_or("t.cidx", String::as_str);
            let Some(file) = harmed.get_mut(name).filter(|file| !file.is_empty()) else { continue };
            let at = random.random_range(0..file.len());
            match random.random_range(0..4) {
                0 => file[at] ^= 1 << random.random_range(0..8),
                1 => file[at..].iter_mut().take(64).for_each(|byte| *byte = 0),
                2 => file.truncate(at),
                _ => drop(harmed.remove(name)),
            }
        }
        let needed = [0, 0, 25, 30, 7][seed as usize % 5]..END;
        let table = open(&mend(&harmed, needed.clone()).0);
        let reach = (table.tail(), table.usable().unwrap(), table.flaw(END).unwrap());
        assert_eq!(reach, (needed.start, END, None), "seed {seed}");
        assert_eq!(table.opening(true).unwrap(), Opening::Items(needed.clone()), "seed {seed}");
        assert!(wrong(&table, needed).is_empty(), "seed {seed}");
    }
}

#[test]
fn geth_cuts_a_table_at_the_first_thing_amiss() {
    let opening = |harm: fn(&mut Files)| {
        let mut harmed = files(25);
        harm(&mut harmed);
        open(&harmed).opening(true).unwrap()
    };
    assert_eq!(opening(|_| {}), Opening::Items(25..END));
    let zero_an_entry = |files: &mut Files| files.get_mut("t.cidx").unwrap()[120..126].fill(0);
    assert_eq!(opening(zero_an_entry), Opening::Items(25..39));
    assert_eq!(opening(|files| drop(files.remove("t.0005.cdat"))), Opening::Items(25..50));
    assert_eq!(opening(|files| drop(files.remove("t.0003.cdat"))), Opening::Refused);
    assert_eq!(opening(|files| files.get_mut("t.meta").unwrap().fill(0)), Opening::Refused);
}

#[test]
fn an_offset_renumbers_the_items_and_not_the_files() {
    let mut harmed = files(0);
    harmed.remove("t.cidx");
    let table = Table::open_all(&(Arc::new(harmed) as _), &[LAYOUT], 1000).unwrap().remove(0);
    let (needed, scratch) = (1000..1000 + END, tempfile::tempfile().unwrap());
    let lost = Numbers::from(needed.clone());
    let table = table
        .salvage(&lost, needed.clone(), scratch, &mut |_| Ok(None), &CancellationToken::new())
        .unwrap();
    assert_eq!(table.reader(0).get(1007).unwrap(), Some(&item(7)[..]));

    let rewrite = Rewrite::plan(&table, needed, &Numbers::default(), Arc::new(|_| panic!()));
    let folder = tempfile::tempdir().unwrap();
    rewrite.unwrap().write(folder.path(), true, &CancellationToken::new()).unwrap();
    for name in ["t.cidx", "t.meta"] {
        assert_eq!(std::fs::read(folder.path().join(name)).unwrap(), files(0)[name]);
    }
}
