//! What the commands and the node do about damage to reknit's own files.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::json;

use crate::common::{Site, found_roster, wait_for};

const ADVICE: &str = "run `reknit store rebuild`";

fn file(site: &Site, path: &str) -> PathBuf {
    site.datadir().join(path)
}

fn flip(site: &Site, path: &str, offset: u64) {
    let file = File::options().read(true).write(true).open(file(site, path)).unwrap();
    let mut byte = [0];
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[byte[0] ^ 1], offset).unwrap();
}

/// The offset of the first page of the nodes' index that has an entry.
fn first_index_page(site: &Site) -> u64 {
    let index = fs::read(file(site, "heal/db/index_01_16")).unwrap();
    512 * index.chunks(512).position(|page| page != [0; 512]).unwrap() as u64
}

#[test]
fn a_wrong_header_a_lost_index_and_lost_metadata_cost_no_node() {
    let site = Site::new();
    let root = site.generate(3000);
    flip(&site, "heal/db/table_01_37", 9);
    assert!(site.fails(&["heal", "--root", &root, "--rescan"]).contains(ADVICE));
    assert!(site.fails(&["heal", "--root", &root]).contains("table_01_37"));
    let checked = site.run(&["store", "check"]);
    assert_eq!(json!([checked.code, checked.json["sound"]]), json!([3, false]));

    for name in ["heal/db/index_01_16", "heal/db/metadata", "heal/db/table_03_00"] {
        fs::remove_file(file(&site, name)).unwrap();
    }
    assert_eq!(site.ok(&["store", "rebuild"])["root"], root);
    let healed = site.ok(&["heal", "--root", &root]);
    assert_eq!(json!([healed["relied_on_record"], healed["nodes_healed"]]), json!([false, 0]));
    assert_eq!(
        site.ok(&["store", "rebuild"])["parts"],
        json!([{"part": "heal", "damage": null, "kept": null}])
    );
}

#[test]
fn after_a_rebuild_nothing_is_complete_and_only_what_was_lost_is_fetched() {
    let (site, source) = (Site::new(), Site::new());
    let root = site.generate(300);
    source.generate(300);
    // Within the value in its first slot, which has 122 bytes or more.
    flip(&site, "heal/db/table_01_37", 160 + 60);
    assert!(site.fails(&["state", "verify"]).contains(ADVICE));
    let text =
        String::from_utf8(site.command(&["store", "rebuild"]).output().unwrap().stdout).unwrap();
    assert!(text.ends_with(&format!("--root {root} --peer PEER\n")), "{text}");
    assert_eq!(site.run(&["heal", "--root", &root, "--give-up-after=1ms"]).code, Some(3));
    let peer = source.serve(&[]);
    assert_eq!(site.ok(&["heal", "--root", &root, "--peer", &peer.address])["nodes_healed"], 1);
    site.assert_whole(&root);
}

/// No checksum of a file covers a large database, nor one whose process was killed.
#[test]
fn with_no_checksums_of_its_files_a_damaged_root_is_not_complete() {
    let source = Site::new();
    let root = source.generate(300);
    let peer = source.serve(&[]);
    let in_a_value = |site: &Site| flip(site, "heal/db/table_01_37", 160 + 60);
    let in_a_key = |site: &Site| flip(site, "heal/db/table_01_37", 160 + 5);
    // The last byte of an entry is a part of its key's position.
    let in_the_index = |site: &Site| flip(site, "heal/db/index_01_16", first_index_page(site) + 7);
    for harm in [&in_a_value as &dyn Fn(&Site), &in_a_key, &in_the_index] {
        let site = Site::new();
        site.generate(300);
        fs::remove_file(file(&site, "heal/db/inventory")).unwrap();
        harm(&site);
        assert_eq!(site.run(&["store", "check"]).code, Some(3));
        // A command that opens and closes the store must not vouch for the damage.
        site.run(&["dev", "damage", "--drop=0", "--corrupt=0"]);
        let healed = site.ok(&["heal", "--root", &root, "--peer", &peer.address]);
        assert_eq!(json!([healed["relied_on_record"], healed["nodes_healed"]]), json!([false, 1]));
        site.assert_whole(&root);
        site.ok(&["store", "rebuild"]);
        site.ok(&["heal", "--root", &root]);
        assert_eq!(site.ok(&["heal", "--root", &root])["nodes_read"], 0);
    }
}

#[test]
fn a_pivot_move_from_a_damaged_root_is_not_complete() {
    let (site, source) = (Site::new(), Site::new());
    site.generate(300);
    let root = &source.ok(&["dev", "generate", "--accounts=300", "--changed=1"])["root"];
    let root = root.as_str().unwrap();
    let peer = source.serve(&[]);
    site.ok(&["dev", "damage", "--drop=3", "--corrupt=0"]);
    site.ok(&["heal", "--root", root, "--peer", &peer.address]);
    site.assert_whole(root);
}

#[test]
fn damage_that_a_peer_meets_makes_the_node_unready() {
    let (site, asker) = (Site::new(), Site::new());
    let root = site.generate(300);
    let node = site.serve(&[]);
    wait_for("readiness", || (node.get("/ready").0 == 200).then_some(()));
    flip(&site, "heal/db/table_01_37", 160 + 60);
    let heal = ["heal", "--root", &root, "--peer", &node.address, "--give-up-after=1s"];
    assert_eq!(asker.run(&heal).code, Some(3));
    wait_for("the walk to find the hole", || (node.status()["heal"]["holes"] == 1).then_some(()));
    assert_eq!(node.get("/ready").0, 503);
}

#[test]
fn one_damaged_part_does_not_stop_the_others() {
    let (original, coordinator) = (Site::new(), Site::new());
    let root = original.generate(20);
    original.hold_evidence(3);
    found_roster(&coordinator, &[&original]);
    for (part, lost) in [
        ("heal", "heal/db/index_01_16"),
        ("evidence", "evidence/db/table_01_00"),
        ("guardian", "guardian/duty"),
    ] {
        let (site, asker) = (Site::copy_of(&original.datadir()), Site::new());
        fs::remove_file(file(&site, lost)).unwrap();
        let checked = site.run(&["store", "check"]);
        let parts = checked.json["parts"].as_array().unwrap().iter();
        let named = parts.filter(|found| found["damage"].is_string()).map(|found| &found["part"]);
        assert!(checked.code == Some(3) && named.eq([part]), "{checked:?}");
        let node = site.serve(&[]);
        let status = node.status();
        assert!(status["damaged"].as_object().unwrap().keys().eq([part]), "{status}");
        for other in ["heal", "evidence", "guardian"] {
            assert_eq!(status[other].is_null(), other == part, "{status}");
        }
        assert_eq!([node.get("/health").0, node.get("/ready").0], [200, 503]);
        assert!(node.get("/metrics").1.contains("reknit_damaged_parts 1"));
        if part != "heal" {
            asker.ok(&["heal", "--root", &root, "--peer", &node.address]);
        }
        if part != "evidence" {
            asker.ok(&["evidence", "recover", "--peer", &node.address]);
        }
    }
}

#[test]
fn a_table_that_is_cut_under_a_node_makes_it_unready_and_kills_nothing() {
    let (site, asker) = (Site::new(), Site::new());
    let root = site.generate(300);
    site.hold_evidence(3);
    let node = site.serve(&[]);
    wait_for("readiness", || (node.get("/ready").0 == 200).then_some(()));
    File::create(file(&site, "heal/db/table_01_37")).unwrap();
    assert_eq!(node.get("/ready").0, 503);
    assert!(node.get("/metrics").1.contains("reknit_heal_complete 0"));
    let heal = ["heal", "--root", &root, "--peer", &node.address, "--give-up-after=100ms"];
    assert_eq!(asker.run(&heal).code, Some(3));
    asker.ok(&["evidence", "recover", "--peer", &node.address]);
    node.signal("TERM");
    let ended = node.wait();
    assert!(ended.code == Some(1) && ended.stderr.contains(ADVICE), "{ended:?}");
}

#[test]
fn a_panic_in_parity_dbs_own_thread_is_no_success() {
    let site = Site::new();
    let genesis = format!(r#"{{"alloc": {{"{}": {{"balance": "1"}}}}}}"#, "aa".repeat(20));
    site.ok(&["state", "import", &site.write("genesis.json", &genesis)]);
    let mut import = site.command(&["state", "import", "/dev/stdin"]);
    let mut import = import.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let is_open = || fs::read(file(&site, "heal/db/inventory")).unwrap().starts_with(b"open");
    wait_for("the store to open", || is_open().then_some(()));

    // The first byte of an entry names its table, and there is no table of the next size.
    flip(&site, "heal/db/index_01_16", first_index_page(&site));
    import.stdin.take().unwrap().write_all(genesis.as_bytes()).unwrap();
    let ended = import.wait_with_output().unwrap();
    let message = String::from_utf8(ended.stderr).unwrap();
    assert!(ended.status.code() == Some(1) && message.contains(ADVICE), "{message}");
    assert!(site.fails(&["state", "verify"]).contains(ADVICE));
}

#[test]
fn a_stored_inventory_still_vouches_for_its_files() {
    let site = Site::unpacked("format-1/inventory.tar.gz");
    assert_eq!(site.ok(&["store", "check"])["sound"], true);
    let altered = Site::copy_of(&site.datadir());
    // Nothing but a checksum covers the unused end of a table.
    flip(&altered, "heal/db/table_03_00", 100_000);
    assert!(altered.fails(&["state", "verify"]).contains("has changed since it was closed"));

    let id = fs::read_to_string(file(&site, "peer-id")).unwrap();
    fs::remove_file(file(&site, "identity.key")).unwrap();
    assert!(
        site.run(&["state", "verify"]).stderr.contains(&format!("this node was {}", id.trim()))
    );
}
