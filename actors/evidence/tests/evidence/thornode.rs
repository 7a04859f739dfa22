//! The THORNode host, against a loopback server that also stalls, fails and returns rubbish.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bech32::{Bech32, Hrp};
use reknit_evidence::{ActiveSet, Config, Evidence, Host, Setup, Signer, ThorNetwork, Thornode};
use reknit_net::memory::Hub;
use reknit_store::DataDir;
use reknit_supervise::Scope;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::rig::{id, signers};

/// The whole HTTP reply for the node's own path. With none, the server stalls.
type Reply = Rc<RefCell<Option<String>>>;

fn http(status: &str, body: &str) -> Option<String> {
    let length = body.len();
    Some(format!(
        "HTTP/1.1 {status}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{body}"
    ))
}

fn with_status(status: &str) -> Option<String> {
    http("200 OK", &json!({ "status": status }).to_string())
}

fn node(number: u64, status: &str, ip: &str) -> serde_json::Value {
    let signer = signers(number..number + 1).next().unwrap();
    let key = [&[0xeb, 0x5a, 0xe9, 0x87, 0x21], &signer.as_bytes()[..]].concat();
    let key = bech32::encode::<Bech32>(Hrp::parse("thorpub").unwrap(), &key).unwrap();
    json!({ "status": status, "pub_key_set": { "secp256k1": key }, "peer_id": "wrong", "ip_address": ip })
}

async fn thornode() -> (Thornode, Reply) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/api/", listener.local_addr().unwrap()).parse().unwrap();
    let reply = Rc::new(RefCell::new(with_status("Active")));
    let list = json!([
        node(0, "Active", "127.0.0.1"),
        node(1, "Active", "::1"),
        node(2, "Active", ""),
        node(3, "Standby", "127.0.0.1"),
        { "status": "Whitelisted", "pub_key_set": {}, "ip_address": null },
        { "status": "Active", "pub_key_set": { "secp256k1": "rubbish" } },
    ]);
    let own = reply.clone();
    actix_rt::spawn(async move {
        let mut stalled = Vec::new();
        loop {
            let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
            let request = lines.next_line().await.ok().flatten().unwrap_or_default();
            while lines
                .next_line()
                .await
                .is_ok_and(|line| line.is_some_and(|line| !line.is_empty()))
            {}
            let reply = match request.split(' ').nth(1) {
                Some("/api/thorchain/nodes") => http("200 OK", &list.to_string()),
                // RIPEMD-160 of SHA-256 of the generator point, as in BIP 173's example.
                Some(path)
                    if path.starts_with(
                        "/api/thorchain/node/thor1w508d6qejxtdg4y5r3zarvary0c5xw7k",
                    ) =>
                {
                    own.borrow().clone()
                }
                _ => http("404 Not Found", ""),
            };
            match reply {
                Some(reply) => drop(lines.get_mut().write_all(reply.as_bytes()).await),
                None => stalled.push(lines),
            }
        }
    });
    let key = "0279be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798";
    let key: Signer = key.parse().unwrap();
    (Thornode::new(url, key, ThorNetwork::Mainnet).unwrap(), reply)
}

#[actix_rt::test]
async fn it_gives_status_the_active_set_and_addresses() {
    let (host, reply) = thornode().await;
    let peers = [
        format!("/ip4/127.0.0.1/tcp/5040/p2p/{}", id(0)),
        format!("/ip6/::1/tcp/5040/p2p/{}", id(1)),
    ];
    let peers = peers.map(|peer| peer.parse().unwrap());
    let expected = ActiveSet::default().with_peers(peers).with_signers(signers(0..3));
    assert_eq!(host.active_set().await.unwrap(), expected);
    assert!(host.is_active().await.unwrap());
    *reply.borrow_mut() = with_status("Standby");
    assert!(!host.is_active().await.unwrap());
}

#[actix_rt::test]
async fn a_bad_reply_is_an_error_that_names_its_cause() {
    let (host, reply) = thornode().await;
    for (bad, cause) in [
        (http("500 Internal Server Error", r#"{"status":"Standby"}"#), "HTTP 500"),
        (http("302 Found\r\nlocation: /api/thorchain/nodes", ""), "HTTP 302"),
        (http("200 OK", "<html>"), "not the expected JSON"),
        (http("200 OK", "{}"), "not the expected JSON"),
        (http("200 OK", &" ".repeat(33 << 20)), "over 32 MiB"),
        (with_status("\u{1b}[2J"), "unknown status \"\\u{1b}[2J\""),
        (Some("rubbish".into()), "THORNode's /thorchain/node/thor1"),
    ] {
        *reply.borrow_mut() = bad;
        let error = host.is_active().await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[actix_rt::test]
async fn a_stalled_thornode_cancels_nothing() {
    let (host, reply) = thornode().await;
    let (folder, scope) = (tempfile::tempdir().unwrap(), Scope::default());
    let mut config = Config::default();
    (config.tick, config.host_timeout) = (Duration::from_millis(20), Duration::from_secs(1));
    let (datadir, transport) = (DataDir::open(folder.path()).unwrap(), Hub::default().join(id(9)));
    let setup = Setup::new(config, Arc::new(host));
    let evidence = Evidence::start(&scope, &datadir, transport, setup).await.unwrap();
    // Each reply, then whether the check fails and whether a collection is open.
    for (next, fails, open) in [
        (with_status("Active"), false, true),
        (None, true, true),
        (with_status("Ready"), false, false),
    ] {
        *reply.borrow_mut() = next;
        let reached = async {
            loop {
                let status = evidence.status().await.unwrap().collector;
                if (status.check_error.is_some(), status.collection.is_some()) == (fails, open) {
                    return;
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), reached).await.unwrap();
    }
    scope.shutdown().await;
}
