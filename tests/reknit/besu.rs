//! `check` and `repair` on databases that a real Besu wrote. The interop suite `rocksdb` has
//! RocksDB itself judge far more.

use std::fs::{self, File};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use alloy_primitives::U256;
use reknit_lsm::Database;
use serde_json::{Value, json};

use crate::common::keys::{self, Entries};
use crate::common::{Site, shared};

const CHAIN: &[u8] = &[1];
const ACCOUNTS: &[u8] = &[6];
const TRIE: &[u8] = &[9];
const TRIE_LOGS: &[u8] = &[10];
const VARIABLES: &[u8] = &[11];
const PRUNER: &[u8] = &[18];

const HEADER: u8 = 2;
const BODY: u8 = 3;
const RECEIPTS: u8 = 4;
const CANONICAL: u8 = 5;
const TOTAL_DIFFICULTY: u8 = 6;
const WHOLE_BLOCK: [u8; 5] = [HEADER, BODY, RECEIPTS, CANONICAL, TOTAL_DIFFICULTY];

struct Besu(Site);

impl Besu {
    fn new(name: &str) -> Self {
        let (site, archive) =
            (Site::new(), File::open(shared(&format!("besu/{name}.tar.gz"))).unwrap());
        tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(site.path("besu")).unwrap();
        Self(site)
    }

    fn dir(&self) -> String {
        self.0.path("besu").to_str().unwrap().into()
    }

    fn database(&self) -> PathBuf {
        self.0.path("besu/database")
    }

    fn expect(&self, code: i32, words: &[&str]) -> Value {
        let ran = self.0.run(&[&[words[0], &self.dir()], &words[1..]].concat());
        assert_eq!(ran.code, Some(code), "{words:?}\n{}\n{}", ran.json, ran.stderr);
        ran.json
    }

    fn key(&self, family: &[u8], key: &[u8]) -> Vec<u8> {
        [&[Database::open(&self.database()).unwrap().families().prefix(family).unwrap()], key]
            .concat()
    }

    fn entries(&self, family: &[u8]) -> Entries {
        keys::under(&self.database(), &self.key(family, &[]))
    }

    fn put(&self, family: &[u8], key: &[u8], value: &[u8]) {
        keys::write(&self.database(), [(self.key(family, key), value.to_vec())]);
    }

    fn hash(&self, number: u64) -> Vec<u8> {
        self.entries(CHAIN).remove(&self.key(CHAIN, &canonical_key(number))).unwrap()
    }

    fn delete(&self, heights: RangeInclusive<u64>, records: &[u8]) {
        let (chain, prefix, mut deletions) =
            (self.entries(CHAIN), self.key(CHAIN, &[]), Entries::new());
        for number in heights {
            let canonical = [prefix.clone(), canonical_key(number)].concat();
            for record in records {
                let by_hash = [&prefix[..], &[*record], &chain[&canonical]].concat();
                deletions.insert(
                    if *record == CANONICAL { canonical.clone() } else { by_hash },
                    Vec::new(),
                );
            }
        }
        keys::write(&self.database(), deletions);
    }

    fn point_head_at(&self, number: u64) {
        self.put(VARIABLES, b"chainHeadHash", &self.hash(number));
    }
}

fn canonical_key(number: u64) -> Vec<u8> {
    [&[CANONICAL][..], &U256::from(number).to_be_bytes::<32>()].concat()
}

#[test]
#[ignore = "needs the shared test data"]
fn every_real_database_is_whole_with_the_root_in_its_index() {
    let index: Value =
        serde_json::from_slice(&fs::read(shared("besu/index.json")).unwrap()).unwrap();
    assert_eq!(index.as_object().unwrap().len(), 8);
    for (name, counted) in index.as_object().unwrap() {
        let report = Besu::new(name).expect(0, &["check"]);
        assert_eq!(
            [&report["client"], &report["root"], &report["starts_at"]],
            [&json!("besu"), &counted["root"], &counted["head"]]
        );
        // Forest stores a node once, however many places it has.
        if name.starts_with("bonsai") {
            assert_eq!(report["nodes_read"], counted["nodes"], "{name}");
        }
    }
}

#[test]
#[ignore = "needs the shared test data"]
fn a_chain_that_besu_has_left_parts_out_of_is_sound() {
    let from_checkpoint = Besu::new("bonsai-mainnet-999");
    from_checkpoint.delete(1..=299, &[BODY, RECEIPTS, TOTAL_DIFFICULTY]);
    from_checkpoint.delete(300..=300, &[BODY, RECEIPTS]);
    from_checkpoint.expect(0, &["check"]);
    from_checkpoint.delete(400..=400, &[BODY, RECEIPTS]);
    assert_eq!(from_checkpoint.expect(3, &["check"])["faults"]["blocks"], 1);

    let merged = Besu::new("bonsai-500");
    merged.delete(1..=1, &[BODY, RECEIPTS]);
    merged.expect(3, &["check"]);
    merged.delete(1..=50, &[BODY, RECEIPTS]);
    merged.expect(0, &["check"]);

    let pruned = Besu::new("bonsai-mainnet-999");
    pruned.put(PRUNER, b"\x01pruningMark", &U256::from(300).to_be_bytes::<32>());
    pruned.delete(100..=100, &[BODY]);
    pruned.expect(3, &["check"]);
    pruned.delete(100..=300, &WHOLE_BLOCK);
    pruned.expect(0, &["check"]);
}

#[test]
#[ignore = "needs the shared test data"]
fn first_blocks_that_a_lost_table_had_do_not_pass_for_a_checkpoint() {
    let [besu, copy] = ["bonsai-500-wal-only"; 2].map(Besu::new);
    let chain = besu.entries(CHAIN);
    besu.delete(1..=100, &WHOLE_BLOCK);
    let (later, mut first) = (besu.entries(CHAIN), chain.clone());
    first.retain(|key, _| !later.contains_key(key));
    keys::write(&besu.database(), first);
    let files = fs::read_dir(besu.database()).unwrap().map(|file| file.unwrap().path());
    let newest_table = files.filter(|file| file.extension().is_some_and(|own| own == "sst")).max();
    fs::remove_file(newest_table.unwrap()).unwrap();

    assert_eq!(besu.expect(3, &["repair", "--yes"])["applied"], false);
    besu.expect(0, &["repair", "--yes", "--from", &copy.dir()]);
    assert!(besu.entries(CHAIN).keys().eq(chain.keys()));
}

#[test]
#[ignore = "needs the shared test data"]
fn a_head_that_the_operator_has_set_back_stays() {
    let besu = Besu::new("bonsai-500");
    besu.point_head_at(490);
    besu.delete(491..=500, &[CANONICAL]);
    assert_eq!(besu.expect(0, &["check"])["starts_at"], 490);
}

#[test]
#[ignore = "needs the shared test data"]
fn the_state_of_a_block_that_was_never_stored_is_rolled_back() {
    for name in ["bonsai-500-wal-only", "bonsai-partial-code-by-account-500"] {
        let besu = Besu::new(name);
        besu.delete(500..=500, &WHOLE_BLOCK);
        besu.point_head_at(499);
        assert_eq!(besu.expect(3, &["check"])["hazards"], json!(["no_state"]));
        besu.expect(0, &["repair", "--yes"]);
        assert_eq!(besu.entries(TRIE)[&besu.key(TRIE, b"worldBlockHash")], besu.hash(499));
        assert_eq!(besu.expect(0, &["check"])["starts_at"], 499);
    }
}

#[test]
#[ignore = "needs the shared test data"]
fn an_account_that_trie_and_flat_state_have_lost_comes_from_a_trie_log() {
    let besu = Besu::new("bonsai-500-wal-only");
    let (accounts, mut deletions) = (besu.entries(ACCOUNTS), Entries::new());
    let is_account_node = |key: &Vec<u8>| key[1..].iter().all(|nibble| *nibble < 16);
    deletions.extend(
        besu.entries(TRIE).into_keys().filter(is_account_node).map(|key| (key, Vec::new())),
    );
    deletions.extend(accounts.keys().take(1).map(|key| (key.clone(), Vec::new())));
    keys::write(&besu.database(), deletions);
    besu.expect(0, &["repair", "--yes"]);
    assert_eq!(besu.entries(ACCOUNTS), accounts);
}

#[test]
#[ignore = "needs the shared test data"]
fn a_lost_trie_log_is_given_up_only_on_request_and_never_by_an_archive_that_awaits_it() {
    for (name, code, logs_left) in [("bonsai-500-wal-only", 0, 100), ("bonsai-archive-500", 3, 500)]
    {
        let besu = Besu::new(name);
        // This takes the place of the value in the engine's log, so no older version is left.
        besu.put(TRIE_LOGS, &besu.hash(400), &[]);
        if name.contains("archive") {
            besu.put(b"ACCOUNT_INFO_STATE_ARCHIVE", b"ARCHIVE_MIGRATION_PROGRESS", &[0; 8]);
        }
        besu.expect(3, &["repair", "--yes"]);
        besu.expect(code, &["repair", "--yes", "--discard", "history"]);
        assert_eq!(besu.entries(TRIE_LOGS).len(), logs_left);
    }
}

#[test]
#[ignore = "needs the shared test data"]
fn what_rocksdb_does_not_read_changes_nothing() {
    let besu = Besu::new("bonsai-500");
    let manifest = File::options().write(true).open(besu.database().join("MANIFEST-000019"));
    manifest.unwrap().set_len(8192).unwrap();
    let path = besu.database().join("OPTIONS-000021");
    let sound = fs::read_to_string(&path).unwrap();
    for harmed in [&sound[..4282], &sound.replace("[CFOptions \"\u{1}", "[CFOptions \"!")] {
        assert_ne!(*harmed, sound);
        fs::write(&path, harmed).unwrap();
        assert_eq!(besu.expect(0, &["check"])["client"], "besu");
    }
}

#[test]
#[ignore = "needs the shared test data"]
fn a_metadata_file_is_written_again_unless_it_is_of_a_newer_besu() {
    let besu = Besu::new("bonsai-250");
    let write = |text: &str| besu.0.write("besu/DATABASE_METADATA.json", text);
    for broken in [
        "",
        r#"{"v2":{"format":"BON[AI","version":3}}"#,
        r#"{"v2":{"format":"BONSAI","version":1}}"#,
        r#"{"v2":{"format":"FOREST","version":3}}"#,
    ] {
        write(broken);
        assert_eq!(besu.expect(3, &["check"])["faults"]["metadata"], 1);
        besu.expect(0, &["repair", "--yes"]);
        assert_eq!(besu.expect(0, &["check"])["format"], "BONSAI");
    }
    write(r#"{"v2":{"format":"BONSAI","version":4}}"#);
    assert!(besu.0.fails(&["repair", &besu.dir(), "--yes"]).contains("version 4"));
}
