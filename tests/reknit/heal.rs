//! Healing between real processes.

use serde_json::{Value, json};

use crate::common::{Running, Site, shared, wait_for};

fn generate(site: &Site, accounts: u32, changed: u32) -> (String, Value) {
    let (accounts, changed) = (accounts.to_string(), changed.to_string());
    let generated = site.ok(&[
        "dev",
        "generate",
        "--accounts",
        &accounts,
        "--seed",
        "7",
        "--changed",
        &changed,
    ]);
    (generated["root"].as_str().unwrap().into(), generated)
}

fn fields(result: &Value, names: &[&str]) -> Value {
    names.iter().map(|name| result[name].clone()).collect()
}

/// Heals into an empty directory, then mends damage, fetching exactly what is missing each time.
fn heals_exactly(source: &Site, root: &str, nodes: &Value, codes: &Value) {
    let (peer, node) = (source.serve(&[]), Site::new());
    let heal = ["heal", "--root", root, "--peer", &peer.address];
    let names = ["root", "complete", "resumed", "nodes_healed", "codes_healed"];
    assert_eq!(fields(&node.ok(&heal), &names), json!([root, true, false, nodes, codes]));
    assert_eq!(node.ok(&["state", "verify"])["root"], root);

    for flags in [&[][..], &["--rescan"]] {
        let damaged = node.ok(&["dev", "damage", "--drop", "7", "--corrupt", "5", "--seed", "3"]);
        assert_eq!(fields(&damaged, &["dropped", "corrupted"]), json!([7, 5]));
        let mended = node.ok(&[&heal[..], flags].concat());
        assert_eq!(fields(&mended, &names), json!([root, true, false, 12, 0]));
        let trusting = node.run(&heal);
        assert_eq!(fields(&trusting.json, &["relied_on_record", "nodes_read"]), json!([true, 0]));
        assert!(trusting.stderr.contains("--rescan"));
    }
    assert_eq!(node.ok(&["state", "verify"])["complete"], true);
}

#[test]
fn a_generated_state_heals_exactly() {
    let source = Site::new();
    let (root, generated) = generate(&source, 3000, 0);
    assert_eq!(source.ok(&["state", "verify"])["nodes_read"], generated["nodes"]);
    heals_exactly(&source, &root, &generated["nodes"], &generated["codes"]);
}

#[test]
#[ignore = "needs the shared data"]
fn every_real_state_imports_to_its_root_and_heals_exactly() {
    let index: Value =
        serde_json::from_slice(&std::fs::read(shared("states/index.json")).unwrap()).unwrap();
    for (name, expected) in index.as_object().unwrap() {
        let source = Site::new();
        let imported =
            source.ok(&["state", "import", shared(&format!("states/{name}")).to_str().unwrap()]);
        let names = ["root", "accounts", "slots", "codes"];
        assert_eq!(fields(&imported, &names), fields(expected, &names), "{name}");
        heals_exactly(
            &source,
            expected["root"].as_str().unwrap(),
            &expected["nodes"],
            &expected["codes"],
        );
    }
}

#[test]
fn verify_counts_faults_and_the_next_heal_needs_no_second_walk() {
    let (source, node) = (Site::new(), Site::new());
    let ((root, generated), _) = (generate(&source, 3000, 0), generate(&node, 3000, 0));
    node.ok(&["dev", "damage", "--drop", "3", "--corrupt", "2"]);
    let verified = node.run(&["state", "verify"]);
    assert_eq!(
        (verified.code, fields(&verified.json, &["complete", "missing", "corrupt"])),
        (Some(3), json!([false, 3, 2]))
    );

    let alone = node.run(&["heal", "--root", &root.to_uppercase()]);
    assert_eq!((alone.code, &alone.json["outcome"]), (Some(3), &json!("root_unavailable")));

    let peer = source.serve(&[]);
    let healed = node.ok(&["heal", "--root", &root[2..], "--peer", &peer.address]);
    assert_eq!(healed["nodes_healed"], 5);
    assert!(healed["nodes_read"].as_u64() < generated["nodes"].as_u64().map(|nodes| nodes / 10));
}

#[test]
fn a_new_root_costs_its_difference() {
    let (source, node) = (Site::new(), Site::new());
    generate(&node, 20_000, 0);
    let (root, generated) = generate(&source, 20_000, 10);
    let peer = source.serve(&[]);
    let healed = node.ok(&["heal", "--root", &root, "--peer", &peer.address]);
    assert!(
        healed["nodes_read"].as_u64() < generated["nodes"].as_u64().map(|nodes| nodes / 50),
        "{healed}"
    );
    assert_eq!(node.ok(&["state", "verify"])["root"], root);
}

/// The number before `word` in the last pulse.
fn last_pulse(heal: &Running, word: &str) -> Option<u64> {
    let log = heal.log();
    let (before, _) = log.lines().rfind(|line| line.contains("[HEAL-PULSE]"))?.split_once(word)?;
    before.split_whitespace().last()?.parse().ok()
}

fn heals_through_three_kills(accounts: u32) {
    let (source, node) = (Site::new(), Site::new());
    let (root, generated) = generate(&source, accounts, 0);
    let nodes = generated["nodes"].as_u64().unwrap();
    let peer = source.serve(&[]);
    let config = node.write("fast.toml", "[heal]\npulse_interval = '100ms'");
    let heal = ["heal", "--root", &root, "--peer", &peer.address, "--config", &config];

    let mut resumed_at = Vec::new();
    for kill in 1..=3 {
        let running = node.spawn(&heal);
        resumed_at.push(wait_for("a pulse", || last_pulse(&running, " healed")));
        wait_for("progress", || {
            last_pulse(&running, " healed").filter(|healed| *healed > nodes * kill / 5)
        });
        assert!(
            kill == 1 || running.log().contains("[HEAL-RESTART] resuming"),
            "{}",
            running.log()
        );
    }
    let finished = node.ok(&heal);
    assert!(resumed_at.is_sorted(), "{resumed_at:?}");
    assert!(
        finished["resumed"] == true && finished["nodes_healed"].as_u64() < Some(nodes * 7 / 10),
        "{finished}"
    );
    assert_eq!(node.ok(&["state", "verify"])["nodes_read"], nodes);
}

#[test]
#[ignore = "takes a minute"]
fn a_million_accounts_heal_through_three_kills() {
    heals_through_three_kills(1_000_000);
}

#[test]
fn a_locked_newer_or_foreign_directory_is_refused_untouched() {
    let listing = |site: &Site| std::fs::read_dir(site.datadir()).unwrap().count();
    let busy = Site::new();
    let _node = busy.serve(&[]);
    assert!(busy.fails(&["dev", "generate", "--accounts", "1"]).contains("is locked"));
    for (name, text, expected) in
        [("FORMAT", "reknit 9", "upgrade reknit"), ("nodekey", "", "not a reknit data directory")]
    {
        let site = Site::new();
        std::fs::create_dir(site.datadir()).unwrap();
        site.write(&format!("data/{name}"), text);
        for command in [&["run"][..], &["state", "verify"], &["dev", "damage"]] {
            assert!(site.fails(command).contains(expected));
        }
        assert_eq!(listing(&site), 1);
    }
}

#[test]
#[ignore = "needs the shared data"]
fn devnet_ends_with_mainnets_genesis_root() {
    let played =
        Site::new().ok(&["devnet", "--state", shared("states/mainnet.json.gz").to_str().unwrap()]);
    let mainnet = "0xd7f8974fb5ac78d9ac099b9ad5018bedc2ce0a72dad1827a1709da30580f0544";
    assert_eq!(fields(&played["heal"]["verify"], &["root", "complete"]), json!([mainnet, true]));
}

#[test]
fn devnet_needs_no_arguments_and_leaves_nothing_behind() {
    let site = Site::new();
    let played = site.command(&["devnet", "--json"]).env("TMPDIR", site.path("")).output().unwrap();
    assert!(played.status.success(), "{}", String::from_utf8_lossy(&played.stderr));
    let result: Value = serde_json::from_slice(&played.stdout).unwrap();
    assert_eq!(result["complete"], true);
    assert!(result["guardian"]["signature"].is_string());
    assert_eq!(result["guardian"]["unsigned"], "the key is frozen");
    assert_eq!(std::fs::read_dir(site.path("")).unwrap().count(), 0);
}
