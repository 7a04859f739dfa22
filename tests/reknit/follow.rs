//! `--follow`, with a scripted chain.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crate::common::endpoint;
use crate::common::endpoint::block;
use crate::common::{Site, wait_for};

const GENERATE: [&str; 6] = ["dev", "generate", "--accounts", "200", "--seed", "1"];

#[test]
fn a_node_is_ready_only_once_it_holds_a_followed_root_and_keeps_up() {
    let source = Site::new();
    let first = source.ok(&GENERATE)["root"].clone();
    let second = source.ok(&[&GENERATE[..], &["--changed", "9"]].concat())["root"].clone();
    let peer = source.serve(&[]);
    let head = Arc::new(Mutex::new(None));
    let served = head.clone();
    let url = endpoint::serve(move |_, _| served.lock().unwrap().clone().ok_or("starting up"));

    let site = Site::new();
    let node = site.serve(&["--follow", &url, "--peer", &peer.address]);
    node.wait_for_log("starting up");
    assert_eq!(node.get("/ready").0, 503);
    for (number, root) in [(1, first), (65, second)] {
        *head.lock().unwrap() = Some(block(number, &root));
        wait_for("the followed root", || {
            let status = node.status();
            (status["ready"] == true && status["heal"]["root"] == root).then_some(())
        });
    }
}

#[test]
fn a_node_stays_ready_in_a_move_and_says_when_the_endpoint_has_gone() {
    let site = Site::new();
    let held = site.ok(&GENERATE)["root"].clone();
    let head = Arc::new(Mutex::new(Some(block(1, &held))));
    let served = head.clone();
    let url = endpoint::serve(move |_, _| served.lock().unwrap().clone().ok_or("quota spent"));
    // It has no state, so the move never ends.
    let empty = Site::new();
    let peer = empty.serve(&[]);
    let node = site.serve(&["--follow", &url, "--peer", &peer.address]);
    wait_for("readiness", || (node.get("/ready").0 == 200).then_some(()));

    let next = serde_json::json!(format!("0x{}", "11".repeat(32)));
    *head.lock().unwrap() = Some(block(65, &next));
    wait_for("the move", || (node.status()["heal"]["root"] == next).then_some(()));
    let (code, body) = node.get("/ready");
    assert!(code == 200 && body.contains("follow: block 65, "), "{body}");

    *head.lock().unwrap() = None;
    let body = wait_for("staleness", || Some(node.get("/ready")).filter(|it| it.0 == 503)).1;
    assert!(body.contains("STALE: block 65, ") && body.contains("quota spent"), "{body}");
    assert!(node.status()["follow"]["age_seconds"].as_u64() > Some(0));
    let metrics = node.get("/metrics").1;
    assert!(metrics.contains("reknit_follow_stale 1") && metrics.contains("follow_block 65"));
    let screen = String::from_utf8(site.command(&["status"]).output().unwrap().stdout).unwrap();
    assert!(screen.contains("follow    STALE: block 65"), "{screen}");
}

/// Answers with each status line and header in turn, and then with `head`. Gives the port.
fn refusing_endpoint(refusals: Vec<String>, head: serde_json::Value) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let statuses = refusals.into_iter().chain(std::iter::repeat("200 OK".into()));
    std::thread::spawn(move || {
        for (stream, status) in listener.incoming().flatten().zip(statuses) {
            let mut request = BufReader::new(&stream);
            let lines = request.by_ref().lines().map_while(Result::ok);
            let headers: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let length = headers.iter().find_map(|line| line.strip_prefix("content-length: "));
            request.read_exact(&mut vec![0; length.unwrap().parse().unwrap()]).unwrap();
            let body = serde_json::json!({"id": 0, "result": head});
            write!(&stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}").unwrap();
        }
    });
    port
}

#[test]
fn heal_waits_out_a_first_poll_that_fails_for_as_long_as_it_is_asked_to() {
    let site = Site::new();
    let head = block(1, &site.ok(&GENERATE)["root"]);
    let heal = |refusal: String| {
        let port = refusing_endpoint(vec![refusal], head.clone());
        site.run(&["heal", "--follow", &format!("127.0.0.1:{port}")])
    };
    let ran = heal("429 Too Many Requests\r\nretry-after: 2".into());
    assert!(ran.code == Some(0) && ran.stderr.contains("asking again in 2s"), "{ran:?}");

    // That is longer than `heal` waits.
    let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_400));
    let ran = heal(format!("429 Too Many Requests\r\nretry-after: {tomorrow}"));
    assert!(ran.code == Some(1) && ran.stderr.contains("limits our rate"), "{ran:?}");
}

#[test]
fn a_host_name_that_geth_refuses_is_explained() {
    for (host, has_hint) in [("localhost", true), ("127.0.0.1", false)] {
        let port = refusing_endpoint(vec!["403 Forbidden".into()], serde_json::Value::Null);
        let message = Site::new().fails(&["heal", "--follow", &format!("http://{host}:{port}")]);
        assert!(message.contains("403"), "{message}");
        assert_eq!(message.contains("add localhost to --http.vhosts"), has_hint, "{message}");
    }
}

#[test]
fn heal_names_a_failing_endpoint_but_not_its_key() {
    let url = endpoint::serve(|_, _| Err("no such \x1b[2J plan"));
    let message = Site::new().fails(&["heal", "--follow", &url]);
    assert!(
        message.contains("127.0.0.1") && message.contains(r"no such \u{1b}[2J plan"),
        "{message}"
    );
    assert!(!message.contains("secret-key"), "{message}");
}

#[test]
fn a_bad_choice_of_root_is_a_usage_error() {
    let (site, root) = (Site::new(), "11".repeat(32));
    for (arguments, cause) in [
        (&["heal"][..], "--root <HASH> or --follow <URL>"),
        (&["heal", "--root", &root, "--follow", "127.0.0.1:1"], "cannot be used with"),
        (&["heal", "--follow", "ws://127.0.0.1:1"], "expected an HTTP endpoint"),
        (&["heal", "--follow", "/data/geth.ipc"], "expected an HTTP endpoint"),
        (&["heal", "--root", &root, "--bootnode", "127.0.0.1:1"], "is not a boot node"),
        (&["heal", "--root", &root, "--peer", "enode://12@127.0.0.1:1"], "not 128 hex digits"),
    ] {
        let ran = site.run(arguments);
        assert!(ran.code == Some(2) && ran.stderr.contains(cause), "{ran:?}");
    }
}
