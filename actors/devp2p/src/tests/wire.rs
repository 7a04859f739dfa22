//! One connection over an in-memory pipe, on a paused clock.

use std::time::Duration;

use alloy_primitives::{B256, hex, keccak256};
use futures::future::join;
use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::listener::{Listener, enode};
use crate::message::{DISCONNECT, EMPTY_LIST, Eth, PING, PONG, STATUS, Snap, list, pack};
use crate::status::ForkId;
use crate::{NodeKey, limits, message, testing, wire};

/// Runs a connection against `script`, and gives the reason for which it ended.
async fn ending(script: impl AsyncFnOnce(DuplexStream)) -> String {
    let (ours, theirs) = duplex(4096);
    let (key, peer, (_link, requests)) = (NodeKey::generate(), enode(1), mpsc::channel(1));
    let run = wire::run(async { Ok(ours) }, &key, &peer, Snap::V1, requests, async |_| Ok(()));
    join(run, script(theirs)).await.0.unwrap_err().to_string()
}

async fn greeted(stream: DuplexStream) -> Listener<DuplexStream> {
    let mut peer = Listener::accept(stream).await;
    peer.greet(Eth::V69).await;
    peer
}

#[tokio::test(start_paused = true)]
async fn echoes_the_peers_chain_at_its_genesis_block() {
    let (genesis, fork) = (B256::repeat_byte(1), ForkId::default());
    for (eth, expected) in [
        (Eth::V68, list(&[&68u8, &7u8, &0u8, &genesis, &genesis, &fork])),
        (Eth::V69, list(&[&69u8, &7u8, &genesis, &fork, &0u8, &0u8, &genesis])),
    ] {
        let script =
            async |stream| assert_eq!(Listener::accept(stream).await.greet(eth).await, expected);
        assert_eq!(ending(script).await, "it closed the connection");
    }
}

#[tokio::test(start_paused = true)]
async fn answers_requests_with_nothing_and_ignores_announcements() {
    let script = async |stream| {
        let mut peer = greeted(stream).await;
        for (request, reply) in
            [(0x13, "c22ac0"), (0x1f, "c22ac0"), (0x22, "c32ac0c0"), (0x28, "c22ac0")]
        {
            for announcement in [0x12, 0x18, 0x21] {
                peer.send(announcement, EMPTY_LIST).await;
            }
            peer.send(request, &list(&[&42u8, &"anything"])).await;
            assert_eq!(peer.receive().await, Some((request + 1, hex::decode(reply).unwrap())));
        }
        peer.send(PING, EMPTY_LIST).await;
        assert_eq!(peer.receive().await, Some((PONG, EMPTY_LIST.into())));
    };
    assert_eq!(ending(script).await, "it closed the connection");
}

#[tokio::test(start_paused = true)]
async fn reads_and_echoes_the_total_difficulty_in_bors_status() {
    let (genesis, fork, head) = (B256::repeat_byte(1), ForkId::default(), B256::repeat_byte(2));
    let script = async |stream| {
        let mut peer = Listener::accept(stream).await;
        peer.send_body(testing::hello(&[("eth", 69), ("snap", 1)])).await;
        let status = list(&[&69u8, &137u8, &u64::MAX, &genesis, &fork, &0u8, &9u8, &head]);
        peer.send(STATUS, &status).await;
        let echo = list(&[&69u8, &137u8, &0u8, &genesis, &fork, &0u8, &0u8, &genesis]);
        assert_eq!(peer.receive().await, Some((STATUS, echo)));
    };
    assert_eq!(ending(script).await, "it closed the connection");
}

#[tokio::test(start_paused = true)]
async fn shows_besu_the_header_that_its_status_names() {
    let header = list(&[&"the genesis"]);
    let (genesis, fork) = (keccak256(&header), ForkId::default());
    let script = async |stream| {
        let mut peer = Listener::accept(stream).await;
        peer.send_body(testing::hello(&[("eth", 69), ("snap", 1)])).await;
        peer.send(STATUS, &list(&[&69u8, &1u8, &genesis, &fork, &0u8, &9u8, &genesis])).await;
        peer.receive().await;
        peer.send(0x13, &message::get_headers(42, &genesis, 1, false)).await;
        assert_eq!(peer.receive().await, Some((0x13, message::get_headers(0, &genesis, 1, false))));
        peer.send(0x14, &message::reply_of_items(0, &[&header])).await;
        assert_eq!(peer.receive().await, Some((0x14, message::reply_of_items(42, &[&header]))));
    };
    assert_eq!(ending(script).await, "it closed the connection");
}

#[tokio::test(start_paused = true)]
async fn keeps_a_peer_while_it_answers_pings() {
    let start = Instant::now();
    let script = async |stream| {
        let mut peer = greeted(stream).await;
        for _ in 0..10 {
            assert_eq!(peer.receive().await.unwrap().0, PING);
            peer.send(PONG, EMPTY_LIST).await;
        }
        while peer.receive().await.is_some() {}
    };
    assert_eq!(ending(script).await, "it fell silent");
    assert_eq!(start.elapsed(), limits::PING_INTERVAL * 10 + limits::SILENCE);
}

#[tokio::test(start_paused = true)]
async fn pings_do_not_prolong_the_handshake() {
    let start = Instant::now();
    let script = async |stream| {
        let mut peer = Listener::accept(stream).await;
        peer.send_body(testing::hello(&[("eth", 69), ("snap", 1)])).await;
        while peer.send(PING, EMPTY_LIST).await {
            sleep(Duration::from_secs(1)).await;
        }
    };
    assert!(ending(script).await.contains("did not finish the handshake"));
    assert!(start.elapsed() <= limits::HANDSHAKE_TIME + Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn drops_a_peer_that_asks_but_never_reads() {
    let script = async |stream| {
        let mut peer = greeted(stream).await;
        while peer.send(PING, EMPTY_LIST).await {}
    };
    assert_eq!(ending(script).await, "it stopped reading what we send");
}

#[tokio::test(start_paused = true)]
async fn says_why_a_peer_is_of_no_use() {
    let usable = || testing::hello(&[("eth", 69), ("snap", 1)]);
    let bomb = vec![0; limits::MESSAGE + 1];
    for (bodies, expected) in [
        (vec![pack(DISCONNECT, &[0xc1, 4], false)], "too many peers"),
        (vec![usable(), pack(DISCONNECT, &[0xc1, 8], true)], "shutting down"),
        (vec![testing::hello(&[("eth", 69), ("snap", 2)])], "only snap/2"),
        (vec![testing::hello(&[("eth", 72), ("\x1b[2J", 1)])], r#""eth/72 \u{1b}[2J/1""#),
        (vec![testing::hello(&[("eth", 69); 400])], "a Hello of"),
        (vec![pack(STATUS, EMPTY_LIST, false)], "not Hello"),
        (vec![usable(), pack(0x29, EMPTY_LIST, true)], "no Status"),
        (vec![usable(), testing::status(Eth::V68)], "another version"),
        (vec![usable(), testing::status(Eth::V69), pack(0x29, &bomb, true)], "over the limit"),
    ] {
        let script = async |stream| {
            let mut peer = Listener::accept(stream).await;
            for body in bodies {
                peer.send_body(body).await;
            }
            while peer.receive().await.is_some() {}
        };
        let ending = ending(script).await;
        assert!(ending.contains(expected), "{ending}");
    }
}

#[tokio::test(start_paused = true)]
async fn refuses_a_listener_that_speaks_something_else() {
    let script = async |mut stream: DuplexStream| {
        stream.write_all(b"HTTP/1.1 400 Bad Request").await.unwrap();
        sleep(limits::HANDSHAKE_TIME).await;
    };
    assert!(ending(script).await.contains("a handshake of 18516 bytes"));
}
