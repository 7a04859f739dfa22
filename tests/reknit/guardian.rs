//! A roster of real processes, run through the commands.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::common::{Running, Site, wait_for};

const FAST: [&str; 4] =
    ["--grace-window=900ms", "--short-window=600ms", "--probe-interval=200ms", "--pause=200ms"];

/// Site 0 is the coordinator's, and the other three are guardians'.
struct Group {
    sites: [Site; 4],
    keys: Vec<String>,
    roster: String,
}

impl Group {
    fn found(turn_limit: &str) -> Self {
        let sites = [(); 4].map(|()| Site::new());
        let key = |site: &Site| site.ok(&["guardian", "key"])["key"].as_str().unwrap().to_owned();
        let keys: Vec<_> = sites.iter().map(key).collect();
        let roster = sites[0].path("roster.json").to_str().unwrap().to_owned();
        let mut create = vec!["guardian", "create", "--out", &roster, "--turn-limit", turn_limit];
        create.extend(FAST.into_iter().chain(["--overlap=false", "--coordinator", &keys[0]]));
        create.extend(keys[1..].iter().flat_map(|key| ["--guardian", key]));
        sites[0].ok(&create);
        assert!(sites[1].fails(&["guardian", "sign", &roster]).contains("below my floor"));
        for site in &sites[1..] {
            assert!(
                site.fails(&["guardian", "join", &roster]).contains("every guardian must sign")
            );
            site.ok(&["guardian", "sign", &roster, "--floor=600ms"]);
        }
        sites
            .iter()
            .for_each(|site| drop(site.ok(&["guardian", "join", &roster, "--floor=600ms"])));
        Self { sites, keys, roster }
    }

    fn file(&self, name: &str) -> String {
        self.sites[0].path(name).to_str().unwrap().into()
    }

    fn guard(&self, site: usize, coordinator: &Running, config: &str) -> Running {
        let config = self.sites[site].write("reknit.toml", format!("[guardian]\n{config}"));
        self.sites[site].serve(&["--config", &config, "--guardian-peer", &coordinator.address])
    }

    /// Guardians 1 and 2 sign what `command` proposes, and 1 submits it.
    fn vote(&self, name: &str, command: &[&str], coordinator: &Running) -> Value {
        let file = self.file(name);
        self.sites[1].ok(&[&["guardian"], command, &["--out", &file]].concat());
        self.sites[1..3].iter().for_each(|site| drop(site.ok(&["guardian", "sign", &file])));
        self.sites[1].ok(&["guardian", "submit", &file, "--peer", &coordinator.address])
    }
}

fn until(node: &Running, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for(what, || Some(node.status()["guardian"].take()).filter(&holds))
}

#[test]
fn a_request_a_freeze_and_an_unfreeze() {
    let group = Group::found("60s");
    let [leader, one, two, _] = &group.sites;
    let config =
        leader.write("reknit.toml", format!("[guardian]\nrequesters = [{:?}]", group.keys[1]));
    let coordinator = leader.serve(&["--config", &config]);
    assert_eq!(leader.run(&["guardian", "check"]).json["stale"], true);
    let programs = [r#"program = ["tr", "a-z", "A-Z"]"#, r#"program = ["false"]"#, ""];
    let nodes: Vec<_> =
        (1..4).map(|site| group.guard(site, &coordinator, programs[site - 1])).collect();

    let receipts = group.file("receipts.json");
    let request =
        ["guardian", "request", "pay $(id)", "--out", &receipts, "--peer", &coordinator.address];
    assert!(two.fails(&request).contains("not among the coordinator's requesters"));
    assert_eq!(one.ok(&request)["complete"], true);
    let verify = ["guardian", "verify", &receipts, "--roster", &group.roster];
    let verified = Site::new().ok(&verify);
    let said = |site: usize| {
        let all = verified["receipts"].as_array().unwrap();
        all.iter().find(|receipt| receipt["guardian"] == group.keys[site]).unwrap().clone()
    };
    assert_eq!(said(1)["output"], format!("0x{}", hex::encode("PAY $(ID)")));
    assert_eq!(
        [1, 2, 3].map(|site| said(site)["verdict"].take()),
        ["approved", "declined", "checked_in"]
    );
    let forged = std::fs::read_to_string(&receipts).unwrap().replace("declined", "approved");
    std::fs::write(&receipts, forged).unwrap();
    assert!(one.fails(&verify).contains("does not verify"));
    std::fs::remove_file(&receipts).unwrap();

    wait_for("a fresh answer", || (one.run(&["guardian", "check"]).code == Some(0)).then_some(()));
    [one, two].into_iter().for_each(|site| drop(site.ok(&["guardian", "freeze"])));
    nodes
        .iter()
        .for_each(|node| drop(until(node, "the freeze", |status| status["frozen"] == true)));
    let check = leader.run(&["guardian", "check"]);
    assert_eq!((check.code, &check.json["frozen"]), (Some(3), &json!(true)));
    // With its lock file spoilt, this directory can store nothing of what the node sends.
    let watcher = Site::new();
    watcher.ok(&["guardian", "join", &group.roster]);
    let lock = watcher.datadir().join("guardian/EDIT");
    std::fs::remove_file(&lock).ok();
    std::fs::create_dir(lock).unwrap();
    let check = watcher.run(&["guardian", "check", "--peer", &coordinator.address]);
    assert_eq!((check.code, &check.json["frozen"]), (Some(3), &json!(true)));
    assert!(coordinator.get("/metrics").1.contains("\nreknit_guardian_frozen 1"));
    assert!(one.fails(&request).contains("the key is frozen"));
    let shorter = ["guardian", "propose", "--grace-window=800ms", "--out", &group.file("no.json")];
    assert!(one.fails(&shorter).contains("shortens while frozen"));

    assert_eq!(group.vote("unfreeze.json", &["unfreeze"], &coordinator)["frozen"], false);
    until(&nodes[2], "the unfreezing", |status| status["frozen"] == false);
}

#[test]
fn a_signal_ends_a_request_with_the_receipts_so_far() {
    let group = Group::found("60s");
    let (coordinator, receipts) = (group.sites[0].serve(&[]), group.file("receipts.json"));
    let _only = group.guard(1, &coordinator, "");
    let request = group.sites[0].spawn(&[
        "guardian",
        "request",
        "pay",
        "--out",
        &receipts,
        "--log-format=json",
    ]);
    request.wait_for_log("took its turn");
    request.signal("INT");
    let ran = request.wait();
    assert_eq!((ran.code, &ran.json["complete"]), (Some(3), &json!(false)));
    assert!(ran.stderr.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{ran:?}");
    let verified = group.sites[0].ok(&["guardian", "verify", &receipts]);
    assert_eq!(verified["receipts"][0]["guardian"], group.keys[1]);
}

#[test]
fn a_coordinator_killed_in_mid_pass_repeats_no_pass_and_loses_no_turn() {
    let group = Group::found("120s");
    let mut coordinator = group.sites[0].serve(&[]);
    let (gate, log) = (group.file("gate"), |site: usize| group.file(&format!("turns-{site}")));
    // A turn notes its pass. Guardian 2 holds a turn on a request until the gate opens.
    let script = r#"echo $REKNIT_PASS >> "$0"; [ -z "$(cat)" ] && exit; touch "$0.asked"
        until [ -e "$1" ]; do sleep 0.05; done"#;
    let program = |site| {
        let opens = if site == 2 { gate.clone() } else { group.roster.clone() };
        format!("program = {}", json!(["sh", "-c", script, log(site), opens]))
    };
    let _nodes: Vec<_> =
        (1..4).map(|site| group.guard(site, &coordinator, &program(site))).collect();
    let request = group.sites[0].spawn(&[
        "guardian",
        "request",
        "pay",
        "--out",
        &group.file("receipts.json"),
    ]);
    wait_for("a held turn", || std::fs::metadata(log(2) + ".asked").ok());
    let cut = coordinator.status()["guardian"]["pass"].take();
    assert_eq!(cut["current"], json!(["turn", group.keys[2]]));

    let listen = coordinator.address.split("/p2p/").next().unwrap().to_owned();
    drop(coordinator);
    coordinator = group.sites[0].serve(&["--listen", &listen]);
    let next = until(&coordinator, "a new pass", |status| status["pass"]["id"] != cut["id"]);
    assert!(next["pass"]["id"].as_u64() > cut["id"].as_u64());
    std::fs::write(&gate, "").unwrap();
    assert_eq!(request.wait().json["approved"], 3);
    for site in 1..4 {
        let turns = std::fs::read_to_string(log(site)).unwrap();
        let passes: Vec<u64> = turns.lines().map(|line| line.parse().unwrap()).collect();
        assert_eq!(BTreeSet::from_iter(&passes).len(), passes.len(), "{passes:?}");
    }
}

#[test]
fn a_guardian_killed_as_it_signs_never_signs_a_rival() {
    let group = Group::found("60s");
    let mut node = group.sites[1].serve(&[]);
    for round in 0..6 {
        let [first, vote, rival] =
            ["first", "vote", "rival"].map(|name| group.file(&format!("{name}-{round}")));
        for (file, pause) in [(&first, "--pause=1s"), (&rival, "--pause=2s")] {
            group.sites[1].ok(&["guardian", "propose", pause, "--out", file]);
        }
        let signing = group.sites[1].spawn(&["guardian", "sign", &first, "--out", &vote]);
        match round {
            0 => wait_for("the vote", || std::fs::metadata(&vote).ok().map(drop)),
            // Wherever the kill lands, the outcome must be safe.
            _ => std::thread::sleep(std::time::Duration::from_millis(4 * round)),
        }
        drop((signing, node));
        node = group.sites[1].serve(&[]);

        let second = group.sites[1].run(&["guardian", "sign", &rival]);
        let signed = if second.code == Some(0) { &rival } else { &first };
        assert!(
            second.code == Some(0) || second.stderr.contains("already signed a rival"),
            "{second:?}"
        );
        assert!(signed == &first || std::fs::metadata(&vote).is_err(), "both are signed");
        group.sites[1..3].iter().for_each(|site| drop(site.ok(&["guardian", "sign", signed])));
        assert_eq!(group.sites[1].ok(&["guardian", "submit", signed])["version"], round + 2);
    }
}

#[test]
fn a_guardian_several_records_behind_catches_up() {
    let group = Group::found("60s");
    let coordinator = group.sites[0].serve(&[]);
    for pause in 201..=210 {
        group.vote(
            &format!("{pause}.json"),
            &["propose", &format!("--pause={pause}ms")],
            &coordinator,
        );
    }
    assert_eq!(group.sites[3].ok(&["guardian", "show"])["version"], 1);
    let late = group.guard(3, &coordinator, "");
    until(&late, "the newest record", |status| status["head"]["version"] == 11);
    until(&coordinator, "a turn under it", |status| {
        let done = json!({"guardian": group.keys[3], "standing": "done"});
        let is_done =
            |seat: &Value| seat["guardian"] == done["guardian"] && seat["standing"] == "done";
        status["pass"]["timing"]["pause"] == "210ms"
            && status["pass"]["seats"].as_array().unwrap().iter().any(is_done)
    });
}

#[test]
fn a_program_and_its_children_are_ended_at_the_limit() {
    let group = Group::found("1s");
    let (coordinator, pid) = (group.sites[0].serve(&[]), group.file("pid"));
    let script = r#"sleep 600 & [ -s "$0" ] || echo $! > "$0"; wait"#;
    let node =
        group.guard(1, &coordinator, &format!("program = {}", json!(["sh", "-c", script, pid])));
    let pid: u32 =
        wait_for("the program", || std::fs::read_to_string(&pid).ok()?.trim().parse().ok());
    until(&coordinator, "a lapse", |status| status["counts"]["lapses"] != 0);
    let is_asleep = || {
        std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") S "))
    };
    wait_for("the child's end", || (!is_asleep()).then_some(()));
    node.signal("TERM");
    assert_eq!(node.wait().code, Some(0));
}

#[test]
fn a_full_disk_signs_nothing_and_damage_stops_the_guardian() {
    let group = Group::found("60s");
    let (site, file) = (&group.sites[1], group.file("proposal.json"));
    site.ok(&["guardian", "propose", "--pause=1s", "--out", &file]);
    for arguments in [&["guardian", "sign", &file][..], &["run"]] {
        let reknit = site.command(arguments);
        let mut limited = std::process::Command::new("sh");
        limited.args(["-c", r#"trap "" XFSZ; ulimit -f 0; exec "$@""#, "sh"]);
        let output = limited.arg(reknit.get_program()).args(reknit.get_args()).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains("too large"), "{message}");
    }
    assert_eq!(site.ok(&["guardian", "show", &file])["signed"], json!([]));
    assert_eq!(site.ok(&["guardian", "sign", &file])["signed"], json!([group.keys[1]]));

    let duty = site.datadir().join("guardian/duty");
    std::fs::write(&duty, std::fs::read_to_string(&duty).unwrap() + "x").unwrap();
    let status = site.serve(&[]).status();
    assert!(status["guardian"].is_null(), "{status}");
    assert!(status["damaged"]["guardian"].as_str().unwrap().contains("is damaged"));
}
