//! When the healer asks for ranges, and what becomes of those who serve them.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use reknit_heal::testing::{Account, FakePeer, Manner, State};
use reknit_heal::{
    AddSource, B256, Bytes, FetchError, GetServerStatus, Heal, Keying, Kind, Libp2pSource,
    NodeServer, NodeSource, RangeReply, RangeRequest, RemoveSource, Request, ServerConfig, snap,
};
use reknit_net::memory::Hub;
use reknit_net::{Incoming, Multiaddr, PeerAddr, PeerId, Stream, StreamProtocol, Transport};

use super::rig::{Rig, contract, key, plain_accounts};

/// One huge storage trie, many small ones, and some that accounts share.
fn accounts() -> BTreeMap<B256, Account> {
    let mut accounts = plain_accounts(6000);
    for number in 0..300 {
        accounts.insert(key(number), contract(1 + number % 7, 1 + number % 200));
    }
    accounts.insert(key(300), contract(4000, 999));
    accounts
}

fn distinct_nodes(state: &State) -> u64 {
    let nodes = state.items.iter().filter(|(item, _)| item.kind == Kind::Node);
    nodes.map(|(item, _)| item.hash).collect::<HashSet<_>>().len() as u64
}

fn nodes_asked(peer: &FakePeer) -> usize {
    peer.take_asked().iter().filter(|item| item.kind == Kind::Node).count()
}

/// An empty store, and no peer.
fn lone_rig(keying: Keying, states: &[&State]) -> Rig {
    let mut rig = Rig::new(keying, states, |_| {});
    rig.healer.do_send(RemoveSource(rig.peers.remove(0).name()));
    rig
}

fn add_ranger(rig: &mut Rig, name: &str) -> Arc<FakePeer> {
    rig.add_peer(FakePeer::with_ranges(name, rig.remote.clone(), 20_000))
}

#[actix_rt::test]
async fn an_empty_store_is_filled_by_ranges_from_all_peers() {
    tokio::time::pause();
    let state = State::of(&accounts());
    for keying in [Keying::Hash, Keying::Path] {
        let mut rig = lone_rig(keying, &[&state]);
        let peers = ["a", "b", "c"].map(|name| add_ranger(&mut rig, name));
        let counts = rig.heal(state.root).await.counts;

        let nodes = match keying {
            Keying::Hash => distinct_nodes(&state),
            Keying::Path => state.count(Kind::Node) as u64,
        };
        // A value that goes to several places at once counts once.
        assert!((distinct_nodes(&state)..=nodes).contains(&counts.nodes_healed), "{counts:?}");
        assert!(peers.iter().all(|peer| peer.take_leaves_sent() > 1000));
        let singles: usize = peers.iter().map(|peer| nodes_asked(peer)).sum();
        assert!(singles < if keying == Keying::Hash { 10 } else { 500 }, "{singles}");
    }
}

#[actix_rt::test]
async fn scattered_holes_are_fetched_singly_and_a_lost_trie_by_ranges() {
    tokio::time::pause();
    let state = State::of(&accounts());
    let mut rig = lone_rig(Keying::Hash, &[&state]);
    let peer = add_ranger(&mut rig, "peer");
    state.write_to(&rig.store);
    state.items.iter().step_by(50).for_each(|(item, _)| rig.store.tamper(item, None));
    rig.heal(state.root).await;
    assert_eq!(peer.take_leaves_sent(), 0);
    assert!(nodes_asked(&peer) > 200);

    let trie = state.items.iter().filter(|(item, _)| item.owner == Some(key(300)));
    trie.for_each(|(item, _)| rig.store.tamper(item, None));
    assert!(rig.ask(Heal::rescan(state.root)).await.is_complete());
    assert!((4000..4100).contains(&peer.take_leaves_sent()));
    assert_eq!(nodes_asked(&peer), 1);
    rig.heal(state.root).await;
}

#[actix_rt::test]
async fn where_only_the_upper_levels_are_missing_the_leaves_are_not_fetched_again() {
    tokio::time::pause();
    let state = State::of(&plain_accounts(30_000));
    let mut rig = lone_rig(Keying::Hash, &[&state]);
    let peer = add_ranger(&mut rig, "peer");
    for (item, value) in state.items.iter().filter(|(item, _)| item.path.len() > 2) {
        rig.store.tamper(item, Some(value.clone()));
    }
    assert_eq!(rig.heal(state.root).await.counts.nodes_healed, 1 + 16 + 256);
    assert!(peer.take_leaves_sent() < 1000);
}

#[actix_rt::test]
async fn a_peer_that_leaves_out_a_leaf_is_named_and_banned() {
    tokio::time::pause();
    let state = State::of(&accounts());
    let mut rig = lone_rig(Keying::Hash, &[&state]);
    add_ranger(&mut rig, "honest");
    let lie_about_ranges = |request: &Request| match request.items.is_empty() {
        true => Manner::Lie,
        false => Manner::PROMPT,
    };
    add_ranger(&mut rig, "liar").script(lie_about_ranges);
    rig.heal(state.root).await;

    let peers = rig.status().await.peers;
    assert_eq!(peers.iter().map(|peer| peer.banned).collect::<Vec<_>>(), [false, true]);
    assert!(peers[1].trouble.as_ref().unwrap().contains("range"), "{peers:?}");
}

#[actix_rt::test]
async fn a_peer_that_fails_only_at_ranges_supplies_single_nodes() {
    tokio::time::pause();
    let state = State::of(&plain_accounts(3000));
    for manner in [Manner::Empty, Manner::Silent, Manner::Down, Manner::FailLocally] {
        let mut rig = lone_rig(Keying::Hash, &[&state]);
        let script = move |request: &Request| match request.items.is_empty() {
            true => manner,
            false => Manner::PROMPT,
        };
        add_ranger(&mut rig, "peer").script(script);
        rig.heal(state.root).await;
        assert!(!rig.status().await.peers[0].banned, "{manner:?}");
    }
}

#[actix_rt::test]
async fn a_crash_or_a_pivot_move_keeps_the_ranges_that_were_stored() {
    tokio::time::pause();
    let mut accounts = accounts();
    let old = State::of(&accounts);
    for number in (0..6000).step_by(200) {
        accounts.entry(key(number)).or_default().balance += 1;
    }
    let new = State::of(&accounts);
    for keying in [Keying::Hash, Keying::Path] {
        for target in [&old, &new] {
            let mut rig = lone_rig(keying, &[&old, &new]);
            let peer = add_ranger(&mut rig, "peer");
            rig.stall_after(14);
            rig.healer.do_send(Heal::root(old.root));
            rig.until(|status| status.peers[0].trouble.is_some()).await;
            let before = peer.take_leaves_sent();
            if target.root == old.root {
                rig.kill().await;
            }
            rig.recover();
            assert!(rig.heal(target.root).await.resumed);

            // The state has 11,200 leaves.
            let after = peer.take_leaves_sent();
            assert!(before > 2000 && after > 2000 && before + after < 11_500, "{before} {after}");
            assert!(!rig.status().await.peers[0].banned);
        }
    }
}

/// Answers as a snap/2 peer is asked: nodes come from ranges alone.
struct OnlyRanges(Arc<FakePeer>);

impl NodeSource for OnlyRanges {
    fn name(&self) -> String {
        self.0.name()
    }

    fn fetch(&self, request: Request) -> BoxFuture<'static, Result<Vec<Bytes>, FetchError>> {
        let peer = self.0.clone();
        match request.kind() {
            Kind::Code => peer.fetch(request),
            Kind::Node => async move { snap::fetch_by_proofs(&*peer, request).await }.boxed(),
        }
    }

    fn fetch_range(
        &self,
        request: RangeRequest,
    ) -> BoxFuture<'static, Result<RangeReply, FetchError>> {
        self.0.fetch_range(request)
    }
}

#[actix_rt::test]
async fn single_holes_come_from_proofs_where_nodes_are_not_served() {
    tokio::time::pause();
    let state = State::of(&accounts());
    let rig = lone_rig(Keying::Hash, &[&state]);
    let [liar, honest] =
        ["liar", "honest"].map(|name| FakePeer::with_ranges(name, rig.remote.clone(), 20_000));
    liar.script(|request| if request.items.is_empty() { Manner::Lie } else { Manner::PROMPT });
    for peer in [&liar, &honest] {
        rig.healer.do_send(AddSource(Arc::new(OnlyRanges(peer.clone()))));
    }
    state.write_to(&rig.store);
    state.items.iter().step_by(20).for_each(|(item, _)| rig.store.tamper(item, None));

    let healed = rig.heal(state.root).await.counts.nodes_healed;
    assert!(healed > 500 && honest.take_leaves_sent() as u64 <= healed);
    assert_eq!(nodes_asked(&honest), 0);
    let peers = rig.status().await.peers;
    assert_eq!(peers.iter().map(|peer| peer.banned).collect::<Vec<_>>(), [true, false]);
}

#[actix_rt::test]
async fn with_ranges_off_an_empty_store_is_filled_node_by_node() {
    tokio::time::pause();
    let state = State::of(&plain_accounts(2000));
    let mut rig = Rig::new(Keying::Hash, &[&state], |config| config.ranges = false);
    let peer = add_ranger(&mut rig, "ranger");
    assert_eq!(rig.heal(state.root).await.counts.nodes_healed, distinct_nodes(&state));
    assert_eq!(peer.take_leaves_sent(), 0);
}

/// Refuses the protocol of ranges, as libp2p does for a peer that does not know it.
struct ToOlderPeer(Arc<dyn Transport>);

impl Transport for ToOlderPeer {
    fn local_peer(&self) -> PeerId {
        self.0.local_peer()
    }

    fn add_peer(&self, peer: PeerAddr) {
        self.0.add_peer(peer);
    }

    fn open(&self, peer: PeerId, name: StreamProtocol) -> BoxFuture<'static, io::Result<Stream>> {
        match name.as_ref() {
            "/reknit/snap/1" => self.0.open(peer, name),
            _ => async { Err(io::ErrorKind::Unsupported.into()) }.boxed(),
        }
    }

    fn accept(&self, name: StreamProtocol) -> Incoming {
        self.0.accept(name)
    }
}

#[actix_rt::test]
async fn a_reknit_peer_serves_ranges_and_an_older_one_is_not_blamed() {
    tokio::time::pause();
    let state = State::of(&plain_accounts(5000));
    for is_older in [false, true] {
        let rig = lone_rig(Keying::Hash, &[&state]);
        let (hub, id, config) = (Hub::default(), PeerId::random(), ServerConfig::default());
        let server =
            NodeServer::start(&rig.scope, rig.remote.clone(), hub.join(id), config, None).unwrap();
        let mut transport = hub.join(PeerId::random());
        if is_older {
            transport = Arc::new(ToOlderPeer(transport));
        }
        let source = Libp2pSource::new(transport, PeerAddr::new(id, Multiaddr::empty()));
        rig.healer.do_send(AddSource(Arc::new(source)));
        rig.heal(state.root).await;

        let sent = server.send(GetServerStatus).await.unwrap().values;
        let expected = if is_older { distinct_nodes(&state) } else { 5000 };
        assert!((expected..expected + 20).contains(&sent), "{sent} for {expected}");
        assert_eq!(rig.status().await.peers[0].trouble, None);
    }
}
