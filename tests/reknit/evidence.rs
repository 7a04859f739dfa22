//! The evidence commands, as real processes.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use reknit::evidence::Signer;
use reknit::evidence::testing::samples;
use serde_json::{Value, json};

use crate::common::{Site, shared, wait_for};

const LAST_LINE: &str =
    "startup attestation state collection ended; snapshots do not prove complete evidence";

fn fields<const N: usize>(result: &Value, keys: [&str; N]) -> Value {
    keys.map(|key| result[key].clone()).into_iter().collect()
}

fn import(site: &Site, state: &[u8]) -> Value {
    let result = site.ok(&["evidence", "import", &site.write("in.pb", state)]);
    fields(&result, ["accepted", "duplicates", "rejected"])
}

fn passes_between_two_processes(state: &[u8], items: u64) {
    let (peer, node) = (Site::new(), Site::new());
    assert_eq!(import(&peer, state), json!([2 * items, 0, 0]));
    let serving = peer.serve(&[]);
    let expected = json!({
        "outcome": "non_empty_snapshot_completed", "reason": "non_empty_completion", "requests": 1,
        "completed_non_empty": 1, "completed_empty": 0, "failed": 0, "partial": 0,
    });
    assert_eq!(node.ok(&["evidence", "recover", "--peer", &serving.address]), expected);
    let exported = node.ok(&["evidence", "export", &node.write("out.pb", "old")]);
    assert_eq!(exported, json!({"items": items, "attestations": 2 * items}));
    assert_eq!(std::fs::read(node.path("out.pb")).unwrap(), state);
    assert_eq!(import(&node, state), json!([0, 2 * items, 0]));
}

#[test]
fn evidence_passes_between_two_processes() {
    passes_between_two_processes(&samples::batch(1), 1);
}

#[test]
#[ignore = "needs the shared data"]
fn the_mainnet_vectors_pass_between_two_processes() {
    passes_between_two_processes(&std::fs::read(shared("attestations/mainnet.pb")).unwrap(), 3);
}

#[test]
fn forgeries_are_counted_and_a_malformed_file_imports_nothing() {
    let site = Site::new();
    let cut_off = [samples::batch(1), samples::batch(2)[..50].to_vec()].concat();
    assert!(
        site.fails(&["evidence", "import", &site.write("cut.pb", cut_off)]).contains("cut off")
    );
    assert!(site.fails(&["evidence", "import", "no such file"]).contains("no such file"));
    assert_eq!(
        import(&site, &[samples::forged_batch(2), samples::batch(3)].concat()),
        json!([2, 0, 2])
    );
    let buckets = &site.ok(&["evidence", "list"])["buckets"];
    assert_eq!(buckets.as_array().unwrap().len(), 1);
    assert_eq!(
        fields(&buckets[0], ["kind", "chain", "quorum"]),
        json!(["network_fee", "BTC", null])
    );
}

#[test]
fn the_wrong_network_is_named_and_deletes_nothing() {
    let site = Site::new();
    let monero = samples::signed(samples::tx("XMR", 0, b""), 0..2);
    import(&site, &reknit::evidence::Item::encode_state([&monero]));
    let config = site.write("c.toml", "[evidence]\nnetwork = \"stagenet\"");
    let message = site.fails(&["evidence", "list", "--config", &config]);
    assert!(message.contains("evidence of mainnet"), "{message}");
    assert_eq!(site.ok(&["evidence", "list"])["attestations"], 2);
}

#[test]
fn a_bad_setting_is_named() {
    let site = Site::new();
    for (config, named) in [
        ("[evidence]\nask_peer = 3", "ask_peer"),
        ("[evidence]\nask_peers = 0", "evidence.ask_peers must be at least 1"),
        ("[evidence]\npool_quota = \"1 KB\"", "evidence.pool_quota"),
        ("[evidence]\ntick = \"0s\"", "evidence.tick"),
        ("[evidence_host]\nvalidators = [\"thor1x\"]", "thor1x"),
        ("[evidence_host]\nactive = true\nthornode = \"http://127.0.0.1:1\"", "choose one"),
    ] {
        let message = site.fails(&["evidence", "list", "--config", &site.write("c.toml", config)]);
        assert!(message.contains(named), "{message}");
    }
    let shown = site.ok(&["config", "show", "--thornode", "localhost:1317"]);
    assert_eq!(shown["evidence_host"]["thornode"], "http://localhost:1317/");
    assert_eq!(site.run(&["evidence", "recover"]).code, Some(2));
    assert_eq!(site.run(&["run", "--active", "--thornode", "http://127.0.0.1:1"]).code, Some(2));
}

#[test]
fn a_recovery_says_what_it_waits_for_and_a_signal_ends_it_with_its_counts() {
    let (peer, node) = (Site::new(), Site::new());
    let empty = peer.serve(&[]);
    let recovering = node.spawn(&["evidence", "recover", "--peer", &empty.address]);
    recovering.wait_for_log("no peer has sent a whole snapshot with evidence yet");
    recovering.signal("INT");
    let ran = recovering.wait();
    assert_eq!((ran.code, &ran.json["reason"]), (Some(3), &json!("shutdown")));
    assert!(ran.json["completed_empty"].as_u64() > Some(0));
    assert_eq!(ran.stderr.matches(LAST_LINE).count(), 1);
}

/// Bifrost warns if no snapshot completed, whatever the reason for the end.
#[test]
fn the_last_line_has_bifrosts_words_level_and_fields() {
    let (peer, site) = (Site::new(), Site::new());
    let empty = peer.serve(&[]);
    let door = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = door.local_addr().unwrap().port();
    let silent = format!("/ip4/127.0.0.1/tcp/{port}/p2p/{}", samples::validator(0).peer_id());
    for (address, level, outcome, completed) in [
        (&empty.address, "INFO", "empty_snapshots_only", 1),
        (&silent, "WARN", "no_completed_snapshot", 0),
    ] {
        let flags = ["--peer", address, "--timeout=2s", "--log-format=json"];
        let log = site.run(&[&["evidence", "recover"][..], &flags].concat()).stderr;
        let line = |words: &str| -> Value {
            serde_json::from_str(log.lines().find(|line| line.contains(words)).expect(&log))
                .unwrap()
        };
        let last = line(LAST_LINE);
        assert_eq!(last["level"], level);
        assert_eq!(
            last["fields"],
            json!({
                "message": LAST_LINE, "module": "attestation_gossip", "reason": "shutdown",
                "outcome": outcome, "requests": 1, "request_limit": 50,
                "completed_empty": completed, "completed_non_empty": 0,
                "failed": 1 - completed, "partial": 0,
            })
        );
        let group = line("startup attestation state group completed");
        assert_eq!(fields(&group["fields"], ["peers", "outcome"]), json!([1, outcome]));
    }
}

/// Fifty peers that refuse the connection use up the attempts in one group.
#[test]
fn after_exhaustion_the_node_is_ready_and_says_to_restart() {
    let site = Site::new();
    let door = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = door.local_addr().unwrap().port();
    std::thread::spawn(move || door.incoming().for_each(drop));
    let peer =
        |number| format!("/ip4/127.0.0.1/tcp/{port}/p2p/{}", samples::validator(number).peer_id());
    let peers: Vec<_> = (0..50).map(peer).collect();
    let config = site.write("c.toml", format!("peers = {peers:?}\n[evidence]\nask_peers = 50"));
    let ran = site.run(&["evidence", "recover", "--config", &config]);
    let result = fields(&ran.json, ["outcome", "reason", "failed"]);
    assert_eq!(
        (ran.code, result),
        (Some(3), json!(["no_completed_snapshot", "requests_exhausted", 50]))
    );

    let node = site.serve(&["--active", "--config", &config]);
    node.wait_for_log("restart the node");
    assert_eq!(node.get("/ready").0, 200);
    let metrics = node.get("/metrics").1;
    assert!(metrics.contains("reknit_evidence_exhausted 1"), "{metrics}");
    assert!(metrics.contains("reknit_evidence_attempts_total{result=\"failed\"} 50"));
    let screen = String::from_utf8(site.command(&["status"]).output().unwrap().stdout).unwrap();
    assert!(screen.contains("50 of 50 attempts") && screen.contains("EXHAUSTED"), "{screen}");
}

#[test]
fn run_takes_its_peers_from_thornode_under_the_operators_key() {
    let (peer, site) = (Site::new(), Site::new());
    import(&peer, &samples::batch(1));
    let signer = peer.write("key", hex::encode(samples::validator(0).secret()));
    let serving = peer.serve(&["--identity", &signer]);
    let parts: Vec<_> = serving.address.split('/').collect();
    let (port, key) = (parts[4], parts[6].parse::<Signer>().unwrap());
    let operator = samples::validator(5);
    let own_path =
        format!("/thorchain/node/{} ", Signer::from(&operator).address(Default::default()));

    let thornode = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", thornode.local_addr().unwrap());
    let config = site.write("c.toml", format!("[evidence_host]\npeer_port = {port}"));
    let identity = site.write("key", hex::encode(operator.secret()));
    let node = site.serve(&["--thornode", &url, "--config", &config, "--identity", &identity]);
    assert_eq!(node.get("/ready").0, 503, "THORNode has not answered");

    std::thread::spawn(move || {
        for mut stream in thornode.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let node = json!({"status": "Active", "pub_key_set": {"secp256k1": key}, "ip_address": "127.0.0.1"});
            let body = if request.contains(&own_path) { node } else { json!([node]) };
            write!(stream, "HTTP/1.0 200 OK\r\n\r\n{body}").ok();
        }
    });
    wait_for("readiness", || (node.get("/ready").0 == 200).then_some(()));
    assert_eq!(node.status()["evidence"]["pool"]["attestations"], 2);
}

/// A limit on the size of files stands in for a full disk.
#[test]
fn a_disk_that_takes_no_more_gives_a_clear_error_and_loses_nothing() {
    let site = Site::new();
    import(&site, &samples::batch(1));
    let large = samples::signed(samples::tx("ETH", 0, &vec![7; 8_000_000]), 0..1);
    let state = reknit::evidence::Item::encode_state([&large]);
    let command = site.command(&["evidence", "import", &site.write("large.pb", &state)]);
    let mut limited = Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 4000; exec \"$@\"", "sh"]);
    let output = limited.arg(command.get_program()).args(command.get_args()).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && message.contains("evidence/db"), "{message}");
    import(&site, &state);
    assert_eq!(site.ok(&["evidence", "list"])["attestations"], 3);
}

#[test]
fn an_export_to_stdout_is_only_the_data() {
    let site = Site::new();
    import(&site, &samples::batch(1));
    for flags in [&[][..], &["--json"]] {
        let output =
            site.command(&["evidence", "export", "/dev/stdout"]).args(flags).output().unwrap();
        assert_eq!((output.status.code(), output.stdout), (Some(0), samples::batch(1)));
    }
}

#[test]
fn a_recovery_warns_of_a_shared_key_says_what_it_awaits_and_keeps_its_timeout() {
    let (site, empty) = (Site::new(), Site::new());
    let peer = empty.serve(&[]);
    let key = site.write("validator.key", "11".repeat(32));
    let recover = ["evidence", "recover", "--peer", &peer.address];
    let running = site.spawn(&recover);
    running.wait_for_log(
        "it holds no evidence); asking again within a minute; 49 attempts and at most",
    );
    assert!(!running.log().contains("Bifrost"));
    drop(running);

    let ran = site.run(&[&recover[..], &["--identity", &key, "--timeout", "1ms"]].concat());
    assert_eq!(json!([ran.code, ran.json["reason"]]), json!([3, "shutdown"]));
    assert!(ran.stderr.contains("if a Bifrost is running with this node's key"), "{}", ran.stderr);
}
