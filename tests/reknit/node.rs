//! `reknit run` as an operator meets it.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use crate::common::endpoint;
use crate::common::{Running, Site, found_roster, wait_for};

/// A coordinator that heals and collects from one peer, and that peer, which is its guardian.
struct Story {
    sites: [Site; 2],
    root: String,
    peer: Running,
}

impl Story {
    fn new(accounts: u32) -> Self {
        let sites = [Site::new(), Site::new()];
        let root = sites[1].generate(accounts);
        sites[1].hold_evidence(1000);
        found_roster(&sites[0], &[&sites[1]]);
        Self { peer: sites[1].serve(&[]), sites, root }
    }

    fn start(&self, flags: &[&str]) -> Running {
        let config = format!(
            "\u{feff}root = {:?}\r\npeers = [{peer:?}]\r\nhttp = 0\r\n[guardian]\r\npeers = [{peer:?}]\r\n",
            self.root[2..].to_uppercase(),
            peer = self.peer.address
        );
        self.sites[0].serve(
            &[&["--active", "--config", &self.sites[0].write("node.toml", config)], flags].concat(),
        )
    }
}

fn until_ready(node: &Running) {
    wait_for("readiness", || (node.get("/ready").0 == 200).then_some(()));
}

#[test]
fn one_process_heals_collects_and_runs_passes_at_once() {
    let story = Story::new(100_000);
    let node = story.start(&[]);
    assert_eq!((node.get("/health").0, node.get("/ready").0), (200, 503));
    until_ready(&node);
    let status = wait_for("a turn", || {
        Some(node.status()).filter(|status| status["guardian"]["counts"]["done"] != 0)
    });

    assert_eq!(status["heal"]["outcome"], "complete");
    assert_eq!(status["evidence"]["pool"]["attestations"], 2000);
    assert_eq!(status["evidence"]["collector"]["total"]["failed"], 0);
    assert_eq!(
        [&status["guardian"]["counts"]["skips"], &status["guardian"]["counts"]["lapses"]],
        [0, 0]
    );
    let screen =
        String::from_utf8(story.sites[0].command(&["status"]).output().unwrap().stdout).unwrap();
    for expected in ["100%, complete", "non_empty_snapshot_completed", "pass: ", "restarts  none"] {
        assert!(screen.contains(expected), "{expected:?} is not in\n{screen}");
    }
}

#[test]
fn every_metric_that_the_dashboard_and_the_alerts_name_exists() {
    let story = Story::new(100);
    let head = endpoint::block(1, &story.root.as_str().into());
    let node = story.start(&["--follow", &endpoint::serve(move |_, _| Ok(head.clone()))]);
    until_ready(&node);
    let (site, geth) =
        (Site::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/reknit/devnet/chaindata"));
    site.run(&["check", geth, "--metrics-file", &site.write("check.prom", "")]);
    let metrics =
        node.get("/metrics").1 + &std::fs::read_to_string(site.path("check.prom")).unwrap();
    let served: BTreeSet<&str> =
        metrics.lines().filter_map(|line| line.split([' ', '{']).next()).collect();

    let dashboard = include_str!("../../ops/grafana-dashboard.json");
    assert!(serde_json::from_str::<Value>(dashboard).unwrap()["panels"].is_array());
    for file in [dashboard, include_str!("../../ops/prometheus-alerts.yml")] {
        let words = file.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let named: BTreeSet<&str> = words.filter(|word| word.starts_with("reknit_")).collect();
        assert!(named.len() > 5);
        assert_eq!(named.difference(&served).collect::<Vec<_>>(), [&""; 0]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn it_raises_a_low_limit_on_open_files() {
    let site = Site::new();
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "ulimit -S -n 256 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_reknit")]);
    shell.args(["run", "--datadir"]).arg(site.datadir()).stdout(std::process::Stdio::piped());
    let mut node = shell.spawn().unwrap();
    std::io::Read::read_exact(node.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", node.id())).unwrap();
    node.kill().and_then(|()| node.wait()).unwrap();

    let line = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    let limits: Vec<u64> = line.split_whitespace().flat_map(str::parse).collect();
    assert_eq!(limits[0], limits[1].min(65_536));
}

#[test]
fn the_systemd_units_command_is_valid() {
    let unit = include_str!("../../ops/reknit.service");
    let command = unit.lines().find_map(|line| line.strip_prefix("ExecStart=reknit run ")).unwrap();
    let site = Site::new();
    let config =
        site.write("reknit.toml", site.command(&["config", "default"]).output().unwrap().stdout);
    let flags = command.replace("--datadir /var/lib/reknit ", "");
    let flags = flags.split(' ').map(|flag| if flag.ends_with(".toml") { &config } else { flag });
    assert_eq!(
        site.ok(&["config", "show"].into_iter().chain(flags).collect::<Vec<_>>())["http"],
        "127.0.0.1:9630"
    );
}

#[test]
fn a_signal_ends_every_phase_cleanly_and_the_heal_carries_on() {
    let story = Story::new(60_000);
    for (signal, healed) in [("TERM", 0), ("INT", 20_000), ("TERM", u64::MAX)] {
        let node = story.start(&[]);
        let is_there = |status: &Value| {
            status["heal"]["healed_by_walk"].as_u64() >= Some(healed) || status["ready"] == true
        };
        wait_for("the phase", || Some(node.status()).filter(is_there));
        node.signal(signal);
        let ended = node.wait();
        assert_eq!(ended.code, Some(0), "{}", ended.stderr);
        assert!(!ended.stderr.contains("exiting before the store has closed"), "{}", ended.stderr);
        assert_eq!(
            ended.stderr.contains("[HEAL-RESTART] resuming"),
            healed > 0,
            "{}",
            ended.stderr
        );
    }
    story.sites[0].assert_whole(&story.root);
}

#[test]
fn a_second_signal_exits_at_once() {
    let node = Site::new();
    node.generate(10);
    let node = node.serve(&[]);
    // Both are pending when it wakes.
    ["STOP", "TERM", "INT", "CONT"].iter().for_each(|signal| node.signal(signal));
    assert_eq!(node.wait().code, Some(130));
}

#[test]
fn the_trace_and_the_json_log_link_messages_to_their_causes() {
    let story = Story::new(300);
    let trace = story.sites[0].write("trace.json", "");
    let node = story.start(&["--trace", &trace, "--log-format=json"]);
    until_ready(&node);
    node.signal("TERM");
    let log: Vec<Value> =
        node.wait().stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let flow_of = |text: &str| {
        let line =
            log.iter().find(|line| line["fields"]["message"].as_str().unwrap().contains(text));
        line.unwrap()["span"]["flow"].as_u64().unwrap()
    };
    assert_eq!(flow_of("[HEAL-RESTART]"), flow_of("the walk ended"));

    let events: Vec<Value> = serde_json::from_slice(&std::fs::read(trace).unwrap()).unwrap();
    let of_phase = |phase: &'static str| events.iter().filter(move |event| event["ph"] == phase);
    let tracks: HashMap<_, _> =
        of_phase("M").map(|event| (event["tid"].clone(), &event["args"]["name"])).collect();
    for actor in ["Healer", "LevelReader", "PeerFetcher", "Collector", "Pool", "Coordinator"] {
        assert!(of_phase("X").any(|slice| tracks[&slice["tid"]] == actor), "no slice of {actor}");
    }
    let ids =
        |phase| of_phase(phase).map(|event| event["id"].as_u64().unwrap()).collect::<BTreeSet<_>>();
    assert!(ids("s").len() > 50 && ids("s") == ids("f"));
}

#[test]
fn flags_win_over_the_file_and_a_bad_setting_is_named() {
    let site = Site::new();
    let config = site.write("a.toml", "http = '127.0.0.1:1'\n[heal]\nreaders = 3");
    let merged = site.ok(&["--config", &config, "config", "show", "--http", "2"]);
    assert_eq!([&merged["http"], &merged["heal"]["readers"]], [&json!("127.0.0.1:2"), &json!(3)]);
    let printed = site.command(&["--config", &config, "config", "show"]).output().unwrap().stdout;
    assert_eq!(
        site.ok(&["config", "show", "--http=2", "--config", &site.write("b.toml", printed)]),
        merged
    );

    for (config, named) in [
        ("peer = []", "unknown field `peer`"),
        ("[heal]\nchunk = 1", "unknown field `chunk`"),
        ("[heal]\nvisited_cap = 0", "visited_cap is 0"),
        ("[net]\nmax_streams_per_connection = 99999", "net.max_streams_per_connection"),
        ("peers = ['/ip4/127.0.0.1/tcp/1']", "does not end in /p2p/<id>"),
        ("root = '0x12'", "not a hash"),
    ] {
        let error = site.fails(&["run", "--config", &site.write("bad.toml", config)]);
        assert!(error.contains(named), "{error}");
    }
    assert!(!site.datadir().exists());
    assert_eq!(site.run(&["heal"]).code, Some(2));
    assert!(
        site.command(&["completions", "bash"]).output().unwrap().stdout.starts_with(b"_reknit")
    );
}

#[test]
fn a_node_that_starts_on_a_damaged_state_is_not_ready() {
    let site = Site::new();
    site.generate(300);
    site.ok(&["dev", "damage", "--drop=1"]);
    let node = site.serve(&[]);
    wait_for("the walk to find the hole", || (node.status()["heal"]["holes"] == 1).then_some(()));
    assert_eq!(node.get("/ready").0, 503);
}
