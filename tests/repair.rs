//! `repair`, with a damaged store of our own in the part of a hash-scheme geth.

mod common;
#[path = "common/endpoint.rs"]
mod endpoint;

use common::{Running, Site};
use reknit::heal::{B256, Item, NodeStore, ParityStore};
use reknit::store::DataDir;
use serde_json::json;

const GENERATE: [&str; 6] = ["dev", "generate", "--accounts", "300", "--seed", "1"];

/// Serves a state that lacks `dropped` nodes. Like an old database, it has code under bare hashes.
fn geth_without(dropped: &str) -> String {
    let site = Site::new();
    let root = site.ok(&GENERATE)["root"].clone();
    site.ok(&["dev", "damage", "--drop", dropped, "--corrupt", "0", "--seed", "1"]);
    let store = ParityStore::open(&DataDir::open(site.datadir()).unwrap()).unwrap();
    endpoint::serve(move |method, key| match method {
        "eth_syncing" => Ok(json!(false)),
        "eth_getBlockByNumber" => Ok(endpoint::block(1, &root)),
        _ => {
            let _keep_files = &site;
            let hash: B256 = key.as_str().unwrap().parse().map_err(|_| "leveldb: not found")?;
            let read = |item| store.read(&item).unwrap();
            let value = read(Item::root(hash)).or_else(|| read(Item::code(hash, hash)));
            Ok(json!(format!("0x{}", hex::encode(value.ok_or("leveldb: not found")?))))
        }
    })
}

fn healthy_peer() -> (Site, Running) {
    let site = Site::new();
    site.ok(&GENERATE);
    let node = site.serve(&[]);
    (site, node)
}

/// The exit code and what a person reads.
fn run_plainly(site: &Site, arguments: &[&str]) -> (i32, String) {
    let output = site.command(arguments).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn diagnoses_then_patches_from_a_reknit_peer_and_says_what_to_do_next() {
    let (geth, (_files, peer), site) = (geth_without("7"), healthy_peer(), Site::new());
    let (code, text) = run_plainly(&site, &["repair", "--rpc", &geth]);
    assert!(code == 3 && text.contains(": affects ") && text.contains("--peer"), "{text}");

    let out = site.path("patch.rlp").display().to_string();
    let repair = ["repair", "--rpc", &geth, "--peer", &peer.address, "--out", &out];
    let result = site.ok(&repair);
    assert_eq!(
        json!([result["outcome"], result["complete"], result["patched"], result["resumed"]]),
        json!(["patched", false, 7, true])
    );

    let (code, text) = run_plainly(&site, &repair);
    assert!(code == 0 && text.contains(&format!("db import '{out}'")), "{text}");
    assert!(!text.contains("is whole"), "{text}");
}

#[test]
fn a_whole_trie_is_not_passed_off_as_a_whole_database() {
    let (geth, site) = (geth_without("0"), Site::new());
    let result = site.ok(&["repair", "--rpc", &geth]);
    assert_eq!(result["outcome"], "whole");
    assert_eq!(result["not_checked"].as_array().unwrap()[..2], ["flat", "files"]);
    let (_, text) = run_plainly(&site, &["repair", "--rpc", &geth]);
    assert!(text.trim_end().ends_with("run `reknit check DIR`."), "{text}");
}

#[test]
fn a_patch_stored_in_format_1_is_written_whole_with_no_walk_and_no_peer() {
    let (geth, site) = (geth_without("7"), Site::unpacked("format-1/repair.tar.gz"));
    let result =
        site.ok(&["repair", "--rpc", &geth, "--out", site.path("patch").to_str().unwrap()]);
    assert_eq!(
        json!([result["outcome"], result["patched"], result["nodes_read"]]),
        json!(["patched", 7, 0])
    );
}

#[test]
fn a_patch_overwrites_no_other_file_and_is_checked_before_the_walk() {
    let (geth, site) = (endpoint::serve(|_, _| Err("it must not be asked")), Site::new());
    let precious = site.write("notes.txt", "precious");
    let nowhere = site.path("no/such/folder").display().to_string();
    for (out, cause) in [(&precious, "not a patch"), (&nowhere, "No such file")] {
        let message = site.fails(&["repair", "--rpc", &geth, "--out", out]);
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(std::fs::read_to_string(precious).unwrap(), "precious");
}

#[test]
fn a_database_whose_engine_fails_is_sent_to_the_repair_in_place() {
    let geth = endpoint::serve(|method, _| match method {
        "eth_syncing" => Ok(json!({"currentBlock": "0x9", "highestBlock": "0x9"})),
        "eth_getBlockByNumber" => Ok(endpoint::block(9, &json!(B256::ZERO))),
        _ => Err("pebble/table: invalid table 000123 (checksum mismatch at 1/2)"),
    });
    assert!(
        Site::new().fails(&["repair", "--rpc", &geth]).contains("run `reknit repair` on its data")
    );
}

#[test]
fn a_path_scheme_without_its_root_node_is_sent_to_the_repair_in_place() {
    for root_node in [Err("pebble: not found"), Ok(json!("0xa17e4ed0"))] {
        let geth = endpoint::serve(move |method, key| match (method, key.as_str()) {
            ("eth_syncing", _) => Ok(json!(false)),
            ("eth_getBlockByNumber", _) => Ok(endpoint::block(9, &json!(B256::ZERO))),
            (_, Some("0x41")) => root_node.clone(),
            (_, Some(key)) if key[2..] == hex::encode("LastStateID") => Ok(json!("0x0c")),
            _ => Err("pebble: not found"),
        });
        assert!(Site::new().fails(&["repair", "--rpc", &geth]).contains("lost the root node"));
    }
}

#[test]
fn a_line_that_speaks_for_itself_needs_no_running_geth() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let stopped = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let root = B256::repeat_byte(7);
    let head = format!(
        "lvl=error msg=\"Failed to create sealing context\" \
         err=\"missing trie node {root:x} (path ) state {root} is not available\""
    );
    let engine = "pebble/table: invalid table 000123 (checksum mismatch at 1/2)";
    let site = Site::new();
    for (line, outcome, kind) in [
        (engine, "resync", "files"),
        (&head, "head", "head"),
        ("gap between state [#9] and state history [#7]", "explained", "history"),
    ] {
        let arguments = ["repair", "--rpc", &stopped, "--error", line];
        let ran = site.run(&arguments);
        assert_eq!(
            json!([ran.code, ran.json["outcome"], ran.json["kind"]]),
            json!([3, outcome, kind])
        );
        let (_, text) = run_plainly(&site, &arguments);
        assert!(text.ends_with("  reknit repair DIR\n"), "{text}");
    }

    // With a geth, it has every field of any other outcome.
    let geth = geth_without("0");
    let mut settled = site.run(&["repair", "--rpc", &geth, "--error", engine]).json;
    let whole = site.ok(&["repair", "--rpc", &geth]);
    assert_eq!([&settled["root"], &settled["scheme"]], [&whole["root"], &whole["scheme"]]);
    settled.as_object_mut().unwrap().remove("kind");
    assert!(settled.as_object().unwrap().keys().eq(whole.as_object().unwrap().keys()));
}

#[test]
fn a_hole_whose_line_names_no_owner_is_not_called_pruned() {
    let (geth, site) = (geth_without("0"), Site::new());
    for path in ["", "0a01"] {
        let line = format!("missing trie node {:x} (path {path})", B256::repeat_byte(7));
        let ran = site.run(&["repair", "--rpc", &geth, "--error", &line]);
        assert_eq!(json!([ran.code, ran.json["outcome"]]), json!([3, "unknown"]));
    }
}

#[test]
fn an_absent_state_is_pruned_only_if_geth_has_lost_no_head() {
    let line = format!("historical state {:x} is not available", B256::repeat_byte(7));
    for (has_head_state, last_header, outcome) in
        [(true, "0x09", "pruned"), (true, "0x0a", "unknown"), (false, "0x09", "head")]
    {
        let geth = endpoint::serve(move |method, key| match (method, key.as_str()) {
            ("eth_syncing", _) => Ok(json!(false)),
            ("eth_getBlockByNumber", _) => Ok(endpoint::block(9, &json!(B256::ZERO))),
            ("eth_getBalance", _) if has_head_state => Ok(json!("0x0")),
            (_, Some("0x41")) => Ok(json!("0xc0")),
            (_, Some(key)) if key[2..] == hex::encode("LastHeader") => Ok(json!("0xaa")),
            (_, Some("0x48aa")) => Ok(json!(last_header)),
            _ => Err("pebble: not found"),
        });
        let ran = Site::new().run(&["repair", "--rpc", &geth, "--error", &line]);
        assert_eq!(ran.json["outcome"], outcome, "{}", ran.stderr);
    }
}

#[test]
fn a_peer_that_cannot_help_is_told_from_damage_that_cannot_be_mended() {
    let geth = geth_without("7");
    let other_chain = Site::new();
    other_chain.generate(10);
    let stranger = other_chain.serve(&[]);
    let other_key = reknit::net::Identity::generate().peer_id();
    let mistyped = format!("{}/{other_key}", stranger.address.rsplit_once('/').unwrap().0);
    for (peer, advice) in [(&mistyped, "Check each --peer"), (&stranger.address, "another chain")] {
        let site = Site::new();
        let out = site.path("patch").display().to_string();
        let repair =
            ["repair", "--rpc", &geth, "--peer", peer, "--out", &out, "--give-up-after=1ms"];
        let (code, text) = run_plainly(&site, &repair);
        assert!(code == 3 && text.lines().last().unwrap().contains(advice), "{text}");
    }
}

#[test]
fn a_head_that_may_not_need_the_lost_node_is_said_to_be_newer() {
    // An extension node, whose only child is lost.
    let root_node = [&[0xe2, 0x10, 0xa0][..], &[7; 32]].concat();
    let on_disk = alloy_primitives::keccak256(&root_node);
    for (head, is_newer) in [(on_disk, false), (B256::repeat_byte(9), true)] {
        let root_node = format!("0x{}", hex::encode(&root_node));
        let geth = endpoint::serve(move |method, key| match (method, key.as_str()) {
            ("eth_syncing", _) => Ok(json!(false)),
            ("eth_getBlockByNumber", _) => Ok(endpoint::block(9, &json!(head))),
            ("eth_getBalance", _) => Ok(json!("0x0")),
            (_, Some("0x41")) => Ok(json!(root_node)),
            _ => Err("pebble: not found"),
        });
        let (code, text) = run_plainly(&Site::new(), &["repair", "--rpc", &geth]);
        assert!(code == 3 && !text.contains("resync"), "{text}");
        assert_eq!(text.contains("geth does not need them"), is_newer, "{text}");
    }
}

#[test]
fn the_peers_and_the_endpoint_of_the_config_file_are_used() {
    let (geth, (_files, peer), site) = (geth_without("7"), healthy_peer(), Site::new());
    let config = site.write("a.toml", format!("peers = ['{}']\nfollow = '{geth}'", peer.address));
    assert_eq!(site.ok(&["repair", "--rpc", &geth, "--config", &config])["patched"], 7);

    let [ours, theirs] = [1, 2]
        .map(|byte| endpoint::serve(move |_, _| Ok(json!({"hash": B256::repeat_byte(byte)}))));
    let config = site.write("b.toml", format!("follow = '{theirs}'"));
    assert!(site.fails(&["repair", "--rpc", &ours, "--config", &config]).contains("another chain"));
}

#[test]
fn lost_code_is_given_no_account_that_the_line_does_not_name() {
    let (geth, (_files, peer), site) = (geth_without("0"), healthy_peer(), Site::new());
    let line = format!("code is not found {:x}", B256::repeat_byte(7));
    let out = site.path("patch").display().to_string();
    let flags = ["--error", &line, "--peer", &peer.address, "--out", &out, "--give-up-after=1ms"];
    let ran = site.run(&[&["repair", "--rpc", &geth], &flags[..]].concat());
    assert_eq!(
        json!([ran.json["faults"][0]["owner"], ran.json["peer_fit"]]),
        json!([null, "serving"])
    );
    assert!(ran.stderr.contains("is damaged") && !ran.stderr.contains("0x0000"), "{}", ran.stderr);
}

#[test]
fn a_huge_refusal_is_cut_short() {
    let refusal: &str = "x".repeat(5 << 20).leak();
    let message =
        Site::new().fails(&["repair", "--rpc", &endpoint::serve(move |_, _| Err(refusal))]);
    assert!(
        message.contains("it refuses eth_syncing") && message.len() < 2000,
        "{}",
        message.len()
    );
}

#[test]
fn a_damaged_patch_store_is_refused_and_rebuilt_empty() {
    let (geth, site) = (geth_without("7"), Site::unpacked("format-1/repair.tar.gz"));
    std::fs::remove_file(site.datadir().join("repair/db/table_02_00")).unwrap();
    assert!(site.fails(&["repair", "--rpc", &geth]).contains("reknit store rebuild"));
    assert_eq!(site.ok(&["store", "rebuild"])["parts"][0]["kept"], 0);
    let ran = site.run(&["repair", "--rpc", &geth]);
    assert_eq!(json!([ran.json["outcome"], ran.json["patched"]]), json!(["damaged", 0]));
}
