//! Files that an earlier release wrote, and files as people save them.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::common::{Site, shared, wait_for};

fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/roster/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn site_of(node: &str) -> Site {
    let site = Site::new();
    fs::create_dir_all(site.datadir().join("guardian")).unwrap();
    for file in ["FORMAT", "guardian.key", "guardian/roster", "guardian/duty", "guardian/passes"] {
        fs::copy(Path::new(&fixture(node)).join(file), site.datadir().join(file)).unwrap();
    }
    site
}

fn read_json(path: impl Into<PathBuf>) -> Value {
    serde_json::from_slice(&fs::read(path.into()).unwrap()).unwrap()
}

#[test]
fn the_stored_state_and_files_of_the_first_release_open_whole() {
    let (leader, guardian) = (site_of("coordinator"), site_of("guardian"));
    let stored = guardian.ok(&["guardian", "show"]);
    assert_eq!(stored["group"], read_json(fixture("roster.json"))["group"]);
    assert_eq!((&stored["version"], &stored["freeze_votes"]), (&json!(2), &json!(1)));
    assert_eq!(guardian.ok(&["guardian", "verify", &fixture("receipts.json")])["approved"], 1);
    let rival = guardian.write("rival.json", fs::read(fixture("proposal.json")).unwrap());
    let refusal = guardian.fails(&["guardian", "sign", &rival]);
    assert_eq!(refusal.matches("already signed a rival").count(), 1, "{refusal}");

    let vote = guardian.ok(&["guardian", "show", &fixture("vote.json")]);
    assert_eq!(vote["changes"][0], "raises the grace window from 1s to 1s 500ms");
    assert_eq!(
        [&vote["signed"], &vote["refused"]].map(|keys| keys.as_array().unwrap().len()),
        [1, 1]
    );
    let newcomer = Site::new();
    assert_eq!(newcomer.ok(&["guardian", "join", &fixture("roster.json")])["version"], 1);
    let submitted =
        newcomer.ok(&["guardian", "submit", &fixture("freeze.json"), &fixture("vote.json")]);
    assert_eq!((&submitted["hash"], &submitted["open"]), (&stored["hash"], &json!([vote["hash"]])));

    let node = guardian.serve(&[]);
    let status = node.status()["guardian"].take();
    let served = status["served_pass"].as_u64().unwrap();
    assert_eq!(status["floor"], "600ms");
    let coordinator = leader.serve(&["--guardian-peer", &node.address]);
    assert!(coordinator.status()["guardian"]["pass"]["id"].as_u64().unwrap() >= served);
    wait_for("a later pass", || {
        node.status()["guardian"]["served_pass"].as_u64().filter(|id| *id > served)
    });
}

#[test]
fn a_stored_threshold_key_still_signs_and_prints_in_every_form() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/threshold-key");
    let [leader, a, b] = ["coordinator", "a", "b"].map(|node| Site::copy_of(&stored.join(node)));
    let forms = read_json(stored.join("public-key.json"));
    assert_eq!(a.ok(&["guardian", "public-key"]), forms);
    let file = stored.join("roster.json");
    assert_eq!(
        Site::new().ok(&["guardian", "public-key", "--roster", file.to_str().unwrap()]),
        forms
    );

    let coordinator = leader.serve(&[]);
    let config = leader.write("approve.toml", "[guardian]\nprogram = [\"true\"]");
    let flags = ["--config", &config, "--guardian-peer", &coordinator.address];
    let _nodes = [&a, &b].map(|site| site.serve(&flags));
    let receipts = leader.path("receipts.json");
    let signed = leader.ok(&["guardian", "request", "pay", "--out", receipts.to_str().unwrap()]);
    assert!(signed["signature"].is_string() && signed["public_key"] == forms["public_key"]);
    assert_eq!(coordinator.status()["guardian"]["threshold_key"]["generation"], 1);
}

#[test]
fn a_stored_taproot_key_signs_and_is_refreshed_and_no_wallet_tweaks_it_again() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/taproot-key");
    let [leader, guardians @ ..] =
        ["coordinator", "a", "b", "c"].map(|node| Site::copy_of(&stored.join(node)));
    let key = read_json(stored.join("public-key.json"))["public_key"].take();
    let descriptor = guardians[0].ok(&["guardian", "public-key"])["descriptor"].take();
    let raw = format!("rawtr({})#", &key.as_str().unwrap()[2..]);
    assert!(descriptor.as_str().unwrap().starts_with(&raw), "{descriptor}");

    let coordinator = leader.serve(&[]);
    let config = leader.write("approve.toml", "[guardian]\nprogram = [\"true\"]");
    let flags = ["--config", &config, "--guardian-peer", &coordinator.address];
    let _nodes = guardians.each_ref().map(|site| site.serve(&flags));
    let assert_signs = |request: &str| {
        let mut command = leader.command(&["guardian", "request", request, "--json"]);
        let output = command.current_dir(leader.path("")).output().unwrap();
        let signed: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(signed["signature"].is_string() && signed["public_key"] == key, "{signed}");
    };
    assert_signs("pay 1");
    assert_eq!(leader.ok(&["guardian", "refresh"])["generation"], 3);
    assert_signs("pay 2");
    assert!(leader.path("receipts.json").exists() && leader.path("receipts.json.old-1").exists());
}

#[test]
fn with_overlapping_turns_ten_stallers_cost_a_pass_one_turn_limit() {
    let site = Site::new();
    let staller = |name: char| json!({"name": name, "online": [[0, null]], "turn": null});
    let guardians: Vec<_> = ('A'..='J').map(staller).collect();
    let ends = [false, true].map(|overlap| {
        let params = json!({"L": 120, "G": 60, "S": 30, "I": 10, "P": 10, "overlap": overlap});
        let story =
            json!({"id": "stall", "pass_count": 1, "params": params, "guardians": guardians});
        let file = site.write("stall.json", json!({"timelines": [story]}).to_string());
        site.ok(&["guardian", "simulate", &file])["timelines"][0]["passes"][0]["end"].take()
    });
    assert_eq!(ends, [1200, 120]);
}

#[test]
fn untidy_files_read_as_clean_ones() {
    let site = site_of("guardian");
    let respell_hex = |text: &str, respell: fn(&str) -> String| {
        let parts =
            text.split('"').map(|part| part.strip_prefix("0x").map_or(part.into(), respell));
        parts.collect::<Vec<_>>().join("\"").into_bytes()
    };
    for (command, name) in
        [("show", "vote.json"), ("verify", "receipts.json"), ("simulate", "timelines.json")]
    {
        let text = fs::read_to_string(fixture(name)).unwrap();
        let clean = site.ok(&["guardian", command, &fixture(name)]);
        for untidy in [
            format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            respell_hex(&text, str::to_owned),
            text.replace("0ms\"", "0MS\"").replace("count\": 2", "count\": \"2\"").into_bytes(),
            respell_hex(&text, |digits| format!("0X{}", digits.to_uppercase())),
            text.replace("\"L\": 120", "\"l\": \"2m\"")
                .replace("\"freeze\"", "\"Freeze\"")
                .into_bytes(),
        ] {
            assert_eq!(site.ok(&["guardian", command, &site.write("à voir.json", untidy)]), clean);
        }
        let cut =
            site.fails(&["guardian", command, &site.write("cut.json", &text[..text.len() / 2])]);
        assert!(cut.contains("cut.json") && cut.contains("EOF") && cut.contains("line"), "{cut}");
    }

    let config = site.write("reknit.toml", "[guardian]\nfloor = \"2M\"");
    assert_eq!(site.ok(&["config", "show", "--config", &config])["guardian"]["floor"], "2m");

    let key = fs::read_to_string(fixture("guardian/guardian.key")).unwrap();
    let (untidy, public) =
        (format!("\u{feff}{}\r\n", key.to_uppercase()), site.ok(&["guardian", "key"]));
    assert_eq!(site.ok(&["guardian", "key", "--key", &site.write("clé", untidy)]), public);
    let mistaken = site.write("public", public["key"].as_str().unwrap());
    assert!(
        site.fails(&["guardian", "key", "--key", &mistaken]).contains("not a guardian key file")
    );
}

#[test]
fn an_edited_proposal_is_not_shown_as_genuine() {
    let site = Site::new();
    let mut unvoted = read_json(fixture("vote.json"));
    unvoted["records"][1]["signatures"] = json!({});
    let unvoted = site.write("unvoted.json", unvoted.to_string());
    assert!(site.fails(&["guardian", "show", &unvoted]).contains("never passed a vote"));
    let edited = fs::read_to_string(fixture("vote.json")).unwrap().replace("1s 500ms", "1s 600ms");
    assert!(
        site.fails(&["guardian", "show", &site.write("edited.json", edited)])
            .contains("is not valid")
    );
}

#[test]
fn a_simulation_is_drawn_with_its_bound_and_what_that_leaves_out() {
    let output = Site::new()
        .command(&["guardian", "simulate", &fixture("timelines.json")])
        .output()
        .unwrap();
    let drawing = String::from_utf8(output.stdout).unwrap();
    for expected in
        ["pass 1: 0s to 80s, stall 60s (bound 180s)", "░×", "skip 0-60", "lapse are outside"]
    {
        assert!(drawing.contains(expected), "{drawing}");
    }
}

#[test]
#[ignore = "needs the shared data"]
fn simulate_gives_the_worked_timelines() {
    let path = shared("guardian-timelines.json");
    let mut expected = read_json(&path)["timelines"].take();
    for timeline in expected.as_array_mut().unwrap() {
        *timeline = json!({"id": timeline["id"], "passes": timeline["passes"]});
    }
    let simulated = Site::new().ok(&["guardian", "simulate", path.to_str().unwrap()]);
    assert_eq!(simulated, json!({"timelines": expected}));
}
