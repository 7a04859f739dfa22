//! The server and its source, over streams.

use std::sync::Arc;

use futures::{AsyncReadExt, AsyncWriteExt};
use reknit_heal::testing::{MemoryStore, State};
use reknit_heal::{
    AddSource, Bytes, GetServerStatus, Item, Keying, Libp2pSource, Nibbles, NodeServer, NodeSource,
    Request, ServerConfig,
};
use reknit_net::memory::Hub;
use reknit_net::{Multiaddr, PeerAddr, PeerId, StreamProtocol, Transport};

use super::rig::{MINUTE, Rig, deepest, plain_accounts};

const PROTOCOL: StreamProtocol = StreamProtocol::new("/reknit/snap/1");

struct Served {
    server: actix::Addr<NodeServer>,
    id: PeerId,
    hub: Hub,
    source: Libp2pSource,
}

fn serve(rig: &Rig, store: Arc<MemoryStore>, configure: impl FnOnce(&mut ServerConfig)) -> Served {
    let (hub, id, mut config) = (Hub::default(), PeerId::random(), ServerConfig::default());
    configure(&mut config);
    let server = NodeServer::start(&rig.scope, store, hub.join(id), config, None).unwrap();
    let source =
        Libp2pSource::new(hub.join(PeerId::random()), PeerAddr::new(id, Multiaddr::empty()));
    Served { server, id, hub, source }
}

impl Served {
    async fn streams(&self) -> u64 {
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        self.server.send(GetServerStatus).await.unwrap().streams
    }

    fn stranger(&self) -> Arc<dyn Transport> {
        self.hub.join(PeerId::random())
    }
}

#[actix_rt::test]
async fn a_heal_survives_tight_limits_and_a_panic_of_a_path_keyed_server() {
    let state = State::of(&plain_accounts(2000));
    let rig = Rig::empty(&[], |_| {});
    let by_path = MemoryStore::new(Keying::Path);
    state.write_to(&by_path);
    let served =
        serve(&rig, by_path, |config| (config.max_reply_bytes, config.max_lookups) = (5000, 40));
    rig.healer.do_send(AddSource(Arc::new(served.source.clone())));
    rig.recorder.panic_on("NodeServer", "Lookup");
    rig.recorder.panic_on("blocking", "answer request");

    rig.heal(state.root).await;
    let status = served.server.send(GetServerStatus).await.unwrap();
    assert!(status.values / status.requests < 45, "{status:?}");
}

#[actix_rt::test]
async fn a_corrupt_value_is_left_out_and_the_rest_is_served() {
    let state = State::of(&plain_accounts(100));
    let rig = Rig::empty(&[&state], |_| {});
    let (corrupt, (sound, value)) = (deepest(&state, None), state.items.last().unwrap());
    rig.remote.tamper(&corrupt, Some(b"rot".into()));
    let served = serve(&rig, rig.remote.clone(), |_| {});
    served.streams().await;
    let reply = served.source.fetch(Request::new(state.root, vec![corrupt, *sound])).await;
    assert_eq!(reply, Ok(vec![Bytes::from(value.clone())]));
}

#[actix_rt::test]
async fn stalled_peers_are_bounded_and_lock_nobody_out() {
    let state = State::of(&plain_accounts(10));
    let rig = Rig::empty(&[&state], |_| {});
    let served = serve(&rig, rig.remote.clone(), |config| {
        (config.max_requests, config.max_requests_per_peer) = (8, 3)
    });
    served.streams().await;
    let (greedy, mut stalled) = (served.stranger(), Vec::new());
    for _ in 0..20 {
        stalled.push(greedy.open(served.id, PROTOCOL).await.unwrap());
    }
    assert_eq!(served.streams().await, 3);
    for _ in 0..20 {
        stalled.push(served.stranger().open(served.id, PROTOCOL).await.unwrap());
    }
    assert_eq!(served.streams().await, 8);

    let reply = served.source.fetch(Request::new(state.root, vec![Item::root(state.root)])).await;
    assert_eq!(reply.unwrap().len(), 1);
    tokio::time::sleep(MINUTE).await;
    assert_eq!(served.streams().await, 0);
}

#[actix_rt::test]
async fn the_bytes_on_the_wire_are_fixed_and_bad_ones_end_the_stream() {
    let state = State::of(&[(Default::default(), super::rig::contract(0, 0x6000))].into());
    let rig = Rig::empty(&[&state], |_| {});
    let served = serve(&rig, rig.remote.clone(), |_| {});
    served.streams().await;
    let exchange = async |request: &str| {
        let mut stream = served.stranger().open(served.id, PROTOCOL).await.unwrap();
        stream.write_all(&alloy_primitives::hex::decode(request).unwrap()).await.unwrap();
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply).await.unwrap();
        alloy_primitives::hex::encode(reply)
    };
    let [(root, leaf), (code, _)] = &state.items[..] else { panic!("a leaf and its code") };
    let encode = |item: &Item| {
        let (id, body) =
            reknit_heal::snap::encode_request(0, &Request::new(state.root, vec![*item]));
        format!("{:08x}{id:02x}{}", body.len() + 1, alloy_primitives::hex::encode(body))
    };
    assert_eq!(encode(code), format!("0000002904e780e1a0{:x}83100000", code.hash));
    assert_eq!(encode(root), format!("0000002b06e980a0{:x}c2c10083100000", state.root));
    assert_eq!(exchange(&encode(code)).await, "0000000d05cb80c9880000000000006000");
    let slot = Item::node(root.hash, Some(code.hash), Nibbles::from_nibbles([1, 2, 3]));
    assert_eq!(
        encode(&slot),
        format!("0000004f06f84c80a0{:x}e5e4a0{:x}82112383100000", state.root, code.hash)
    );
    assert_eq!(
        exchange(&encode(root)).await,
        format!("0000007407f87180f86eb86c{}", alloy_primitives::hex::encode(leaf))
    );
    for bad in ["ffffffff06", "0000000206c0", "0000000209c0", "0000000000"] {
        assert_eq!(exchange(bad).await, "");
    }
}
