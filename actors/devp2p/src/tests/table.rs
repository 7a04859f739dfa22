//! The peer table and its source, against scripted peers on loopback.

use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::{B256, keccak256};
use alloy_rlp::{Header, PayloadView, decode_exact};
use bytes::Bytes;
use reknit_heal::{FetchError, Item, Nibbles, Request};
use reknit_supervise::{Recorder, RestartPolicy, Scope};
use tokio::net::TcpListener;

use super::listener::{Listener, enode};
use crate::message::{self, Eth, list};
use crate::{Chain, Enode, NodeKey, PeerSetup, PeerTable};

const GENESIS: B256 = B256::repeat_byte(1);
/// The peer's Status names block 9.
const HEAD: u64 = 2500;
const ROOT_NODE: &[u8] = b"the root node of the newest block";
const WANTED: &[u8] = b"a node that has not changed";

fn header(number: u64) -> Vec<u8> {
    let root = if number == HEAD { keccak256(ROOT_NODE) } else { B256::ZERO };
    list(&[&0u8, &0u8, &0u8, &root, &0u8, &0u8, &0u8, &0u8, &number])
}

fn fields(mut list: &[u8]) -> Vec<&[u8]> {
    let Ok(PayloadView::List(fields)) = Header::decode_raw(&mut list) else { panic!() };
    fields
}

fn headers(query: &[u8]) -> Vec<Vec<u8>> {
    let query = fields(query);
    let [count, skip] = [1, 2].map(|index| decode_exact::<usize>(query[index]).unwrap());
    let first = decode_exact::<u64>(query[0]).unwrap_or(9);
    (first..=HEAD).step_by(skip + 1).take(count).map(header).collect()
}

/// It serves only its newest state, and only one node in each reply.
fn nodes(root: &[u8], paths: &[u8]) -> Vec<Vec<u8>> {
    let node = match fields(fields(paths)[0])[0] {
        [0x00] => ROOT_NODE,
        [0x12] => WANTED,
        _ => b"a node that has changed",
    };
    let is_served = decode_exact(root) == Ok(keccak256(ROOT_NODE));
    is_served.then(|| alloy_rlp::encode(node)).into_iter().collect()
}

/// A peer that has moved on since its handshake, and sends false code.
async fn serve() -> Enode {
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let enode = enode(socket.local_addr().unwrap().port());
    actix_rt::spawn(async move {
        let mut peer = Listener::accept(socket.accept().await.unwrap().0).await;
        peer.greet(Eth::V69).await;
        while let Some((code, body)) = peer.receive().await {
            let request = fields(&body);
            let items = match code {
                0x13 => headers(request[1]),
                0x26 => vec![alloy_rlp::encode("false code")],
                0x28 => nodes(request[1], request[2]),
                _ => continue,
            };
            let items: Vec<&[u8]> = items.iter().map(Vec::as_slice).collect();
            let reply = message::reply_of_items(decode_exact(request[0]).unwrap(), &items);
            peer.send(code + 1, &reply).await;
        }
    });
    enode
}

fn table_of(named: Vec<Enode>, genesis: B256) -> PeerTable {
    let setup = PeerSetup { named, ..PeerSetup::default() };
    let table = PeerTable::start(&Scope::default(), NodeKey::generate(), setup);
    table.keep_to(Chain::new(genesis));
    table
}

/// Under a root that the peer has forgotten.
fn request(values: &[&[u8]]) -> Request {
    let item =
        |(nibble, value)| Item::node(keccak256(value), None, Nibbles::from_nibbles([nibble]));
    Request::new(B256::repeat_byte(7), (1..).zip(values).map(item).collect())
}

#[actix_rt::test]
async fn finds_a_served_root_from_a_peers_headers() {
    let table = table_of(vec![serve().await], GENESIS);
    let found = table.source().fetch(request(&[b"changed since", WANTED])).await;
    assert_eq!(found, Ok(vec![Bytes::from_static(WANTED)]));
    assert_eq!(table.source().fetch(request(&[b"changed since"])).await, Ok(Vec::new()));
    assert_eq!(table.troubles(), [""; 0]);
    assert_eq!(table.census(), None);
}

#[actix_rt::test]
async fn a_peer_that_is_down_does_not_hold_up_one_that_answers() {
    let closed = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
    let table = table_of(vec![enode(closed.port()), serve().await], GENESIS);
    assert_eq!(table.connected(&[], Duration::MAX).await.len(), 1);
    assert_eq!(table.source().fetch(request(&[b"changed since"])).await, Ok(Vec::new()));
    assert!(matches!(&table.troubles()[..], [trouble] if trouble.contains("cannot connect")));
}

#[actix_rt::test]
async fn a_panic_in_the_table_loses_no_peer() {
    let recorder = Arc::new(Recorder::default());
    let scope = Scope::new(RestartPolicy::default(), Some(recorder.clone()));
    let setup = PeerSetup { named: vec![serve().await], ..PeerSetup::default() };
    let table = PeerTable::start(&scope, NodeKey::generate(), setup);
    recorder.panic_on("PeerKeeper", "News");
    assert_eq!(table.connected(&[], Duration::MAX).await.len(), 1);
    assert_eq!(scope.census().restarts["PeerKeeper"], 1);
}

#[actix_rt::test]
async fn nobody_waits_for_a_peer_of_another_chain() {
    let table = table_of(vec![serve().await], B256::repeat_byte(9));
    let outcome = table.source().fetch(request(&[WANTED])).await;
    assert!(matches!(&outcome, Err(FetchError::Unfit(why)) if why.contains("another chain")));
    assert!(table.connected(&[], Duration::MAX).await.is_empty());
}

#[actix_rt::test]
async fn a_peer_that_sends_false_code_is_named_and_given_up() {
    let table = table_of(vec![serve().await], GENESIS);
    let code = Item::code(keccak256("true code"), B256::ZERO);
    assert!(table.source().fetch(Request::new(B256::ZERO, vec![code])).await.is_err());
    assert!(table.connected(&[], Duration::MAX).await.is_empty());
    assert!(table.troubles()[0].ends_with("it sent code that nobody asked for"));
}
