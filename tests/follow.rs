//! `--follow`, with a scripted chain.

mod common;
#[path = "common/endpoint.rs"]
mod endpoint;

use std::sync::{Arc, Mutex};

use common::{Site, wait_for};
use endpoint::block;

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
        (&["heal", "--root", &root, "--peer", "enode://12@127.0.0.1:1"], "not 128 hex digits"),
    ] {
        let ran = site.run(arguments);
        assert!(ran.code == Some(2) && ran.stderr.contains(cause), "{ran:?}");
    }
}
