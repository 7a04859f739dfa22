//! The source and its actor, over loopback.

use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::B256;
use alloy_rlp::Rlp;
use bytes::Bytes;
use futures::future::{join, join_all};
use reknit_heal::{FetchError, Item, NodeSource, Request};
use reknit_supervise::{Recorder, RestartPolicy, Scope};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use super::listener::{Listener, enode};
use crate::message::{DISCONNECT, EMPTY_LIST, Eth, HELLO, field, list, pack};
use crate::{EnodeSource, NodeKey, limits, testing};

async fn start(scope: &Scope) -> (EnodeSource, TcpListener) {
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let peer = enode(socket.local_addr().unwrap().port());
    (EnodeSource::start(scope, NodeKey::generate(), peer), socket)
}

async fn accept(socket: &TcpListener, eth: Eth) -> Listener<TcpStream> {
    let mut peer = Listener::accept(socket.accept().await.unwrap().0).await;
    peer.greet(eth).await;
    peer
}

fn request(tag: u8) -> Request {
    Request::new(B256::repeat_byte(tag), vec![Item::root(B256::repeat_byte(tag))])
}

/// Reads a request, and gives the id and the body of a reply that holds its root's first byte.
async fn prepare_reply(peer: &mut Listener<TcpStream>) -> (u64, Vec<u8>) {
    let (id, body) = peer.receive().await.unwrap();
    let mut fields = Rlp::new(&body).unwrap();
    let (request, root): (u64, B256) = (field(&mut fields).unwrap(), field(&mut fields).unwrap());
    (id + 1, list(&[&request, &vec![[root[0]]]]))
}

async fn serve_one(socket: &TcpListener) -> Listener<TcpStream> {
    let mut peer = accept(socket, Eth::V69).await;
    let (id, reply) = prepare_reply(&mut peer).await;
    peer.send(id, &reply).await;
    peer
}

/// `bodies` are the peer's first frames after the key exchange.
async fn fetch_from_peer_that_sends(bodies: Vec<Vec<u8>>) -> Result<Vec<Bytes>, FetchError> {
    let (source, socket) = start(&Scope::default()).await;
    let serve = async {
        let (stream, _) = socket.accept().await.unwrap();
        let mut peer = Listener::accept(stream).await;
        for body in bodies {
            peer.send_body(body).await;
        }
        peer
    };
    let (reply, _peer) = join(source.fetch(request(1)), serve).await;
    reply
}

#[actix_rt::test]
async fn matches_replies_that_come_out_of_order() {
    for (eth, trie_nodes) in [(Eth::V68, 0x28), (Eth::V69, 0x29)] {
        let (source, socket) = start(&Scope::default()).await;
        let serve = async {
            let mut peer = accept(&socket, eth).await;
            let replies = [prepare_reply(&mut peer).await, prepare_reply(&mut peer).await];
            peer.send(trie_nodes, &list(&[&999u64, &vec![[9u8]]])).await;
            for (id, reply) in replies.iter().rev() {
                assert_eq!(*id, trie_nodes);
                peer.send(*id, reply).await;
            }
            peer
        };
        let (replies, _peer) =
            join(join_all([1, 2].map(|n| source.fetch(request(n)))), serve).await;
        assert_eq!(replies, [1, 2].map(|n| Ok(vec![Bytes::from(vec![n])])));
    }
}

#[actix_rt::test]
async fn tells_how_to_get_into_a_full_peer_and_redials() {
    let (source, socket) = start(&Scope::default()).await;
    let refuse = async {
        let mut peer = accept(&socket, Eth::V69).await;
        peer.send(DISCONNECT, &[0xc1, 4]).await;
        peer
    };
    let Err(FetchError::Unavailable(why)) = join(source.fetch(request(1)), refuse).await.0 else {
        panic!("a full peer is not to blame");
    };
    assert!(why.contains("too many peers") && why.contains("addTrustedPeer"), "{why}");

    tokio::time::pause();
    tokio::time::advance(limits::LOCAL_REDIAL.after(1) + Duration::from_millis(1)).await;
    tokio::time::resume();
    assert!(join(source.fetch(request(1)), serve_one(&socket)).await.0.is_ok());
}

#[actix_rt::test]
async fn a_malformed_reply_is_a_violation() {
    let (source, socket) = start(&Scope::default()).await;
    let serve = async {
        let mut peer = accept(&socket, Eth::V69).await;
        let (id, _) = prepare_reply(&mut peer).await;
        peer.send(id, EMPTY_LIST).await;
        peer
    };
    let reply = join(source.fetch(request(1)), serve).await.0;
    assert!(matches!(reply, Err(FetchError::Violation(_))), "{reply:?}");
}

#[actix_rt::test]
async fn each_breach_by_an_authenticated_peer_is_a_violation() {
    let hello = testing::hello(&[("eth", 69), ("snap", 1)]);
    let status = testing::status(Eth::V69);
    let trie_nodes = 0x29;
    let breaches = [
        ("no Hello", vec![status.clone()]),
        ("a malformed Hello", vec![pack(HELLO, &[0xff], false)]),
        ("an oversized Hello", vec![pack(HELLO, &[0; limits::GREETING + 1], false)]),
        ("no Status", vec![hello.clone(), pack(trie_nodes, EMPTY_LIST, true)]),
        ("another version's Status", vec![hello.clone(), testing::status(Eth::V68)]),
        ("bad compression", vec![hello, status, pack(trie_nodes, &[9, 0xff], false)]),
    ];
    for (breach, bodies) in breaches {
        let reply = fetch_from_peer_that_sends(bodies).await;
        assert!(matches!(reply, Err(FetchError::Violation(_))), "{breach}: {reply:?}");
    }
}

#[actix_rt::test]
async fn a_breach_between_requests_fails_every_later_request() {
    let (source, socket) = start(&Scope::default()).await;
    let (reply, mut peer) = join(source.fetch(request(1)), serve_one(&socket)).await;
    assert!(reply.is_ok());
    peer.send(0x29, EMPTY_LIST).await;
    assert_eq!(peer.receive().await, None);
    drop(socket);

    tokio::time::pause();
    for _ in 0..2 {
        let reply = source.fetch(request(1)).await;
        assert!(matches!(reply, Err(FetchError::Violation(_))), "{reply:?}");
        tokio::time::advance(limits::DISTANT_REDIAL).await;
    }
}

#[actix_rt::test]
async fn a_peer_without_snap_is_not_to_blame() {
    let greeting = vec![testing::hello(&[("eth", 69)]), testing::status(Eth::V69)];
    let reply = fetch_from_peer_that_sends(greeting).await;
    assert!(matches!(&reply, Err(FetchError::Unavailable(why)) if why.contains("snap/1")));
}

#[actix_rt::test]
async fn sends_bsc_no_request_before_its_upgraded_status() {
    let (source, socket) = start(&Scope::default()).await;
    let serve = async {
        let mut peer = Listener::accept(socket.accept().await.unwrap().0).await;
        peer.send_body(testing::hello(&[("bsc", 1), ("eth", 68), ("snap", 1)])).await;
        peer.send_body(testing::status(Eth::V68)).await;
        peer.receive().await;
        peer.send(0x1b, &[0xc2, 0xc1, 0x80]).await;
        assert_eq!(peer.receive().await, Some((0x1b, vec![0xc2, 0xc1, 0x01])));
        let (id, reply) = prepare_reply(&mut peer).await;
        peer.send(id, &reply).await;
        peer
    };
    assert!(join(source.fetch(request(1)), serve).await.0.is_ok());
}

#[actix_rt::test]
async fn another_service_on_the_port_is_not_held_against_the_peer() {
    for banner in [&b"HTTP/1.1 400 Bad Request\r\n\r\n"[..], &[0, 3, 1, 2, 3]] {
        let (source, socket) = start(&Scope::default()).await;
        let serve = async {
            let (mut stream, _) = socket.accept().await.unwrap();
            stream.write_all(banner).await.unwrap();
            stream
        };
        let (reply, _stream) = join(source.fetch(request(1)), serve).await;
        assert!(matches!(reply, Err(FetchError::Unavailable(_))), "{reply:?}");
    }
}

#[actix_rt::test]
async fn bytes_that_fail_their_mac_are_not_held_against_the_peer() {
    let (source, socket) = start(&Scope::default()).await;
    let serve = async {
        let mut peer = accept(&socket, Eth::V69).await;
        peer.send_unframed(&[7; 32]).await;
        peer
    };
    let (reply, _peer) = join(source.fetch(request(1)), serve).await;
    assert!(
        matches!(&reply, Err(FetchError::Unavailable(why)) if why.contains("MAC")),
        "{reply:?}"
    );
}

#[actix_rt::test]
async fn a_panic_is_a_local_failure_and_the_actor_recovers() {
    let recorder = Arc::new(Recorder::default());
    recorder.panic_on("EnodeConnection", "Reply");
    let scope = Scope::new(RestartPolicy::default(), Some(recorder));
    let (source, socket) = start(&scope).await;
    let reply = join(source.fetch(request(1)), serve_one(&socket)).await.0;
    assert!(matches!(reply, Err(FetchError::Local(_))), "{reply:?}");

    let (reply, mut peer) = join(source.fetch(request(1)), serve_one(&socket)).await;
    assert!(reply.is_ok());
    scope.shutdown().await;
    assert_eq!(peer.receive().await, None);
}
