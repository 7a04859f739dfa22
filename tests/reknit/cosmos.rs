//! `check`, `repair` and `explain` on the small Cosmos node that `devnet` carries. The interop suite
//! `cosmos` has a real node judge far more.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::common::keys::{self, Entries};
use crate::common::{Ran, Site, knob};

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/reknit/devnet/cosmos-data");
const DATABASES: [&str; 3] = ["application.db", "blockstore.db", "state.db"];
const SIGNING_STATE: &str = r#"{"height": "14", "round": 0, "step": 3}"#;

struct Node(Site);

impl Node {
    fn new() -> Self {
        let node = Self(Site::new());
        for database in DATABASES {
            fs::create_dir_all(node.data(database)).unwrap();
            for file in fs::read_dir(Path::new(STORED).join(database)).unwrap().flatten() {
                fs::copy(file.path(), node.data(database).join(file.file_name())).unwrap();
            }
            fs::write(node.data(database).join("LOCK"), "").unwrap();
        }
        fs::create_dir(node.0.path("home/config")).unwrap();
        node.0.write("home/config/app.toml", "pruning = \"nothing\"");
        node.0.write("home/config/priv_validator_key.json", "secret");
        node.0.write("home/data/priv_validator_state.json", SIGNING_STATE);
        node
    }

    fn data(&self, name: &str) -> PathBuf {
        self.0.path("home/data").join(name)
    }

    fn run(&self, words: &[&str]) -> Ran {
        self.0.run(&[words, &[self.0.path("home").to_str().unwrap()]].concat())
    }

    fn expect(&self, code: i32, words: &[&str]) -> Ran {
        let ran = self.run(words);
        assert_eq!(ran.code, Some(code), "{words:?}\n{}\n{}", ran.json, ran.stderr);
        ran
    }

    fn entries(&self, database: &str, prefix: &str) -> Entries {
        keys::under(&self.data(database), prefix.as_bytes())
    }

    fn put(&self, database: &str, key: &[u8], value: &[u8]) {
        keys::write(&self.data(database), [(key.to_vec(), value.to_vec())]);
    }

    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let folders = DATABASES.into_iter().chain([""]).map(|name| self.data(name));
        let files = folders.flat_map(fs::read_dir).flatten().flatten();
        files.map(|file| (file.path(), fs::read(file.path()).unwrap_or_default())).collect()
    }
}

fn node_key(store: &str, version: u64, nonce: u32) -> Vec<u8> {
    [format!("s/k:{store}/s").as_bytes(), &version.to_be_bytes(), &nonce.to_be_bytes()].concat()
}

#[test]
fn a_sound_node_is_found_from_any_of_its_folders() {
    let node = Node::new();
    for folder in ["home", "home/data", "home/data/application.db", "home/data/state.db"] {
        let report =
            node.0.ok(&["check", "--versions", "all", node.0.path(folder).to_str().unwrap()]);
        assert_eq!(
            [&report["client"], &report["scheme"], &report["engine"]],
            ["cosmos", "iavl", "leveldb"]
        );
        assert_eq!(
            report["root"],
            "0x66ff7823bbc45bfcc2898844a0cf6df27047216c35a5951632824a4eeb468e76"
        );
        assert_eq!(report["starts_at"], 14);
    }
}

#[test]
fn a_lost_or_altered_key_comes_back_as_it_was() {
    let kinds =
        [("application.db", "s/k:bank/s"), ("application.db", "s/k:bank/f"), ("blockstore.db", "")];
    for seed in 0..knob("REKNIT_SEEDS", 12) {
        let (node, mut random) = (Node::new(), ChaCha8Rng::seed_from_u64(seed));
        let (database, prefix) = kinds[seed as usize % kinds.len()];
        let before = node.entries(database, prefix);
        // A commit that was only seen is replaced by the canonical one, and the first has no use.
        let is_exact = |key: &&Vec<u8>| !key.starts_with(b"SC:") && *key != b"C:0";
        let key = *before.keys().filter(is_exact).collect::<Vec<_>>().choose(&mut random).unwrap();
        let mut value = before[key].clone();
        if random.random() {
            value.clear();
        } else {
            // In an inner node that is its hash. An altered pointer may get a new copy of its child.
            let is_inner = prefix.ends_with("/s") && value[0] != 0;
            let place = value.len() - if is_inner { 8 } else { 1 };
            value[place] ^= 4;
        }
        node.put(database, key, &value);
        node.expect(3, &["check", "--versions", "all"]);
        node.expect(0, &["repair", "--yes", "--versions", "all", "--from", STORED]);
        assert!(node.entries(database, prefix) == before, "seed {seed}: {}", key.escape_ascii());
    }
}

#[test]
fn every_flipped_bit_of_an_inner_node_is_found() {
    let node = Node::new();
    // It has two leaves, so one bit makes its size 0.
    let key = &node_key("bank", 13, 6);
    let sound = &node.entries("application.db", "s/k:bank/s")[key];
    let pointers = sound.len() - 5..sound.len();
    for bit in (0..3).chain(pointers).flat_map(|byte| byte * 8..byte * 8 + 8) {
        let mut altered = sound.clone();
        altered[bit / 8] ^= 1 << (bit % 8);
        node.put("application.db", key, &altered);
        assert!(node.expect(3, &["check"]).json["faults"]["nodes"] != 0, "bit {bit}");
    }
}

#[test]
fn a_set_back_is_undone_in_every_database_and_spares_the_signing_state() {
    let node = Node::new();
    node.put("blockstore.db", b"H:7", b"");
    let before = node.files();
    node.expect(3, &["repair", "--to-height", "6"]);
    assert_eq!(node.files(), before);

    assert_eq!(node.expect(0, &["repair", "--yes", "--to-height", "6"]).json["set_back_to"], 6);
    let heights = &node.expect(0, &["check"]).json["heights"];
    assert_eq!([&heights["app"], &heights["state"], &heights["last_block"]], [6, 13, 14]);
    assert_eq!(fs::read_to_string(node.data("priv_validator_state.json")).unwrap(), SIGNING_STATE);
    node.expect(0, &["repair", "--undo", "--yes"]);
    assert_eq!(node.files(), before);
}

#[test]
fn a_set_back_that_the_node_could_not_follow_is_refused() {
    let node = Node::new();
    node.0.write("home/data/upgrade-info.json", r#"{"name": "v2", "height": 10}"#);
    let before = node.files();
    for (height, reason) in
        [("8", "upgraded at height 10"), ("14", "highest height to go back to is 13")]
    {
        let stderr = node.expect(1, &["repair", "--yes", "--to-height", height]).stderr;
        assert!(stderr.contains(reason), "{stderr}");
    }
    assert_eq!(node.files(), before);
    node.expect(0, &["repair", "--yes", "--to-height", "9"]);
}

#[test]
fn a_set_back_that_was_not_carried_out_is_not_exit_0() {
    let node = Node::new();
    let declined = node.expect(3, &["repair", "--to-height", "12"]).json;
    assert_eq!(declined["next_step"]["action"], "confirm");
}

#[test]
fn a_lost_record_of_the_height_does_not_hide_an_upgrade_from_a_set_back() {
    let node = Node::new();
    node.0.write("home/data/upgrade-info.json", r#"{"name": "v2", "height": 10}"#);
    node.put("application.db", b"s/latest", b"");
    let stderr = node.expect(1, &["repair", "--yes", "--to-height", "8"]).stderr;
    assert!(stderr.contains("upgraded at height 10"), "{stderr}");
    node.expect(0, &["repair", "--yes"]);
    assert_eq!(node.expect(0, &["check"]).json["heights"]["app"], 14);
}

#[test]
fn a_kill_between_a_large_blocks_parts_and_its_header_is_no_damage() {
    let node = Node::new();
    let part = node.entries("blockstore.db", "P:14:0").into_values().next().unwrap();
    node.put("blockstore.db", b"P:15:0", &part);
    assert_eq!(node.expect(0, &["check"]).json["heights"]["last_block"], 14);
}

#[test]
fn a_store_that_a_killed_upgrade_has_added_is_removed() {
    let node = Node::new();
    let leaf = b"\x00\x02\x01k\x01v";
    node.put("application.db", &node_key("added", 15, 1), leaf);
    node.put("application.db", b"s/k:added/fk", b"\x1e\x01v");
    let report = node.expect(3, &["check"]).json;
    assert_eq!(report["fault_lines"][0], "store added is of an unfinished upgrade");
    node.expect(0, &["repair", "--yes"]);
    assert_eq!(node.entries("application.db", "s/k:added/"), Entries::new());
}

#[test]
fn old_versions_are_checked_unasked_only_on_a_node_that_prunes() {
    let node = Node::new();
    for version in [4, 9] {
        node.put("application.db", &node_key("bank", version, 1), b"");
    }
    node.expect(0, &["check"]);
    assert_eq!(node.expect(3, &["check", "--versions", "all"]).json["faults"]["history"], 2);

    node.0.write("home/config/app.toml", "pruning = \"default\"");
    assert_eq!(node.expect(3, &["check"]).json["faults"]["history"], 2);
    node.expect(0, &["check", "--versions", "newest"]);
    node.expect(0, &["repair", "--yes", "--from", STORED]);
    assert_eq!(node.expect(0, &["check"]).json["heights"]["first_version"], 1);
}

/// A table that is cut loses deletions too. IAVL may then take a pruned version for its first.
#[test]
fn pruned_roots_that_have_come_back_are_checked() {
    let node = Node::new();
    for version in [1, 4, 5] {
        node.put("application.db", &node_key("bank", version, 1), b"");
    }
    node.put("application.db", &node_key("bank", 3, 2), b"");
    for store in ["acc", "gov", "params", "upgrade", "void"] {
        for version in 2..=5 {
            node.put("application.db", &node_key(store, version, 1), b"");
        }
    }
    let lines = node.expect(3, &["check"]).json["fault_lines"].to_string();
    assert!(lines.contains("store bank: node 2 of version 3 is lost"), "{lines}");
}

#[test]
fn stores_that_cannot_be_proved_are_named_and_left() {
    let node = Node::new();
    node.put("application.db", &[b"s/k:bank/n", &[7; 32][..]].concat(), b"legacy");
    node.put("application.db", &node_key("bank", 13, 2), b"");
    let before = node.files();
    for words in [&["check"][..], &["repair", "--yes"]] {
        assert!(node.expect(1, words).stderr.contains("legacy IAVL trees (stores: bank"));
    }
    assert_eq!(node.files(), before);
    fs::create_dir(node.data("memiavl.db")).unwrap();
    assert!(node.expect(1, &["check"]).stderr.contains("memiavl"));
}

#[test]
fn a_config_saved_on_windows_moves_cometbfts_databases() {
    let node = Node::new();
    fs::create_dir(node.0.path("home/moved")).unwrap();
    for database in ["blockstore.db", "state.db"] {
        fs::rename(node.data(database), node.0.path("home/moved").join(database)).unwrap();
    }
    assert!(node.expect(1, &["check"]).stderr.contains("blockstore.db\" holds no database"));
    node.0.write(
        "home/config/config.toml",
        "\u{feff}db_dir = \"moved\"\r\n[rpc]\r\nladdr = \"\"\r\n",
    );
    node.expect(0, &["check"]);
}

/// The name of the app's largest table, in which one sector is now zeros.
fn zero_a_sector(node: &Node) -> String {
    let files = node.files().into_iter();
    let tables = files.filter(|(path, _)| {
        path.starts_with(node.data(DATABASES[0]))
            && path.extension().is_some_and(|end| end == "ldb")
    });
    let (path, mut bytes) = tables.max_by_key(|(_, bytes)| bytes.len()).unwrap();
    let middle = bytes.len() / 3;
    bytes[middle..middle + 512].fill(0);
    fs::write(&path, bytes).unwrap();
    path.file_name().unwrap().to_str().unwrap().into()
}

#[test]
fn a_quick_check_says_what_it_left_out_and_reads_the_table_that_an_error_names() {
    let node = Node::new();
    let sound = node.expect(0, &["check", "--quick"]).json;
    assert_eq!((&sound["quick"], &sound["starts_at"]), (&true.into(), &14.into()));
    assert_eq!(sound["not_checked"].as_array().unwrap()[..3], ["files", "state", "blocks"]);

    let line =
        format!("panic: leveldb/table: corruption on data-block [file={}]", zero_a_sector(&node));
    assert_eq!(node.expect(3, &["check", "--quick", "--error", &line]).json["faults"]["files"], 1);
    // A service is restarted, and its log then has only the gate's own lines.
    node.expect(3, &["check", "--quick"]);
    let backup = Node::new();
    let backup = backup.0.path("home");
    let words =
        ["repair", "--quick", "--yes", "--error", &line, "--from", backup.to_str().unwrap()];
    assert_eq!(node.expect(0, &words).json["check"]["quick"], true);
    node.expect(0, &["check", "--quick"]);
    node.expect(0, &["check", "--versions", "all"]);
}

#[test]
fn a_second_check_takes_checksums_for_proof_only_while_no_file_has_changed() {
    let node = Node::new();
    let (first, second) = (node.expect(0, &["check"]).json, node.expect(0, &["check"]).json);
    assert_eq!((&first["by_checksums"], &second["by_checksums"]), (&false.into(), &true.into()));
    assert_eq!((&first["root"], &first["nodes_read"]), (&second["root"], &second["nodes_read"]));
    assert_eq!(node.expect(0, &["check", "--rescan"]).json["by_checksums"], false);

    node.put(DATABASES[0], &node_key("bank", 13, 6), b"a wrong node with a right checksum");
    node.expect(3, &["check"]);
}

#[test]
fn a_live_check_neither_heeds_nor_takes_the_locks_and_changes_nothing() {
    let node = Node::new();
    let lock = fs::File::open(node.data(DATABASES[0]).join("LOCK")).unwrap();
    lock.lock().unwrap();
    assert!(node.expect(1, &["check"]).stderr.contains("--live"));
    let before = node.files();
    let report = node.expect(0, &["check", "--live", "--read-limit", "20MB/s"]).json;
    assert_eq!(report["database"], node.data(DATABASES[0]).to_str().unwrap());
    assert!(node.files() == before);

    let table = zero_a_sector(&node);
    let report = node.expect(3, &["check", "--live"]).json;
    assert_eq!(report["damage"][0]["file"], format!("application.db/{table}"));
    assert!(node.expect(2, &["check", "--read-limit", "50"]).stderr.contains("at least 1MB"));
}

#[test]
fn only_a_folder_that_has_never_held_a_database_passes_as_new() {
    let site = Site::new();
    let folder = site.path("node");
    let run =
        |command| site.run(&[command, folder.to_str().unwrap(), "--quick", "--allow-new"]).code;
    assert_eq!((run("check"), run("repair")), (Some(0), Some(0)));
    fs::create_dir_all(folder.join("keystore")).unwrap();
    assert_eq!(run("check"), Some(0));
    assert_eq!(site.run(&["check", folder.to_str().unwrap(), "--quick"]).code, Some(1));
    fs::create_dir_all(site.path("cold/chain")).unwrap();
    let (dir, cold) = (folder.to_str().unwrap(), site.path("cold"));
    let words = ["check", dir, "--quick", "--allow-new", "--ancient", cold.to_str().unwrap()];
    assert_eq!(site.run(&words).code, Some(1));
    fs::create_dir_all(folder.join("geth/chaindata/ancient")).unwrap();
    assert_eq!(run("check"), Some(1));
}
