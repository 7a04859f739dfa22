//! A store that its host writes too, and one that can only be read.

use std::sync::Arc;

use reknit_heal::testing::{MemoryStore, State, holes};
use reknit_heal::{
    AddSource, Heal, Healer, Item, Keying, Libp2pSource, NodeReader, NodeServer, NodeSource,
    NodeStore, Outcome, Overlay, ParityStore, ReportFault, Request, StoreError,
};
use reknit_net::memory::Hub;
use reknit_net::{Multiaddr, PeerAddr, PeerId};
use tokio::time::sleep;

use super::rig::{MINUTE, Rig, deepest, plain_accounts};

/// A state, and the same with its first accounts changed.
fn two_blocks() -> [State; 2] {
    let mut accounts = plain_accounts(300);
    let old = State::of(&accounts);
    accounts.values_mut().step_by(30).for_each(|account| account.balance += 1);
    [old, State::of(&accounts)]
}

/// Has a peer ask the rig's own server for `item`, and lets whatever follows run its course.
async fn ask_as_a_peer(rig: &Rig, state: &State, item: Item) {
    let (hub, id) = (Hub::default(), PeerId::random());
    let on_fault = Some(rig.healer.clone().recipient());
    NodeServer::start(&rig.scope, rig.store.clone(), hub.join(id), Default::default(), on_fault)
        .unwrap();
    sleep(MINUTE).await;
    let address = PeerAddr::new(id, Multiaddr::empty());
    let source = Arc::new(Libp2pSource::new(hub.join(PeerId::random()), address));
    source.fetch(Request::new(state.root, vec![item])).await.unwrap();
    sleep(MINUTE).await;
}

async fn healed_and_moved_on([old, new]: &[State; 2]) -> Rig {
    tokio::time::pause();
    let rig = Rig::new(Keying::Path, &[old], |_| {});
    rig.heal(old.root).await;
    new.write_to(&rig.store);
    rig.peers[0].take_asked();
    rig
}

#[actix_rt::test]
async fn a_peers_request_for_an_old_root_overwrites_nothing() {
    let states = two_blocks();
    let rig = healed_and_moved_on(&states).await;
    ask_as_a_peer(&rig, &states[0], Item::root(states[0].root)).await;
    assert_eq!(holes(&*rig.store, states[1].root), []);
    assert_eq!(rig.status().await.outcome, Some(Outcome::Complete), "a peer can't make it unready");
}

#[actix_rt::test]
async fn a_peers_request_brings_back_nothing_that_the_host_pruned() {
    let [state, _] = two_blocks();
    let rig = Rig::holding(&[&state], |_| {});
    rig.heal(state.root).await;
    let pruned = deepest(&state, None);
    rig.store.tamper(&pruned, None);
    ask_as_a_peer(&rig, &state, pruned).await;
    assert_eq!(holes(&*rig.store, state.root), [pruned]);
}

#[actix_rt::test]
async fn corruption_that_a_peer_meets_withdraws_the_record_and_waits_for_the_host() {
    let [state, _] = two_blocks();
    let rig = Rig::holding(&[&state], |_| {});
    rig.heal(state.root).await;
    let corrupt = deepest(&state, None);
    rig.store.tamper(&corrupt, Some(b"rot".into()));
    ask_as_a_peer(&rig, &state, corrupt).await;
    assert_eq!((rig.status().await.outcome, rig.peers[0].take_asked()), (None, vec![]));
    assert_eq!(rig.heal(state.root).await.counts.nodes_healed, 1);
}

#[actix_rt::test]
async fn a_fault_reported_after_the_host_moved_on_overwrites_nothing() {
    let states = two_blocks();
    let rig = healed_and_moved_on(&states).await;
    rig.healer.do_send(ReportFault::default());
    sleep(MINUTE).await;
    assert_eq!(holes(&*rig.store, states[1].root), []);
}

#[actix_rt::test]
async fn a_walk_that_nobody_asked_for_stops_when_the_host_moves_on() {
    tokio::time::pause();
    let [old, new] = two_blocks();
    let rig = Rig::new(Keying::Path, &[&old], |_| {});
    rig.heal(old.root).await;
    let changed = old.items.iter().rfind(|held| !new.items.contains(held)).unwrap().0;
    rig.store.tamper(&changed, None);
    rig.stall_after(0);
    rig.healer.do_send(ReportFault::default());
    rig.until(|status| status.holes == 1).await;

    new.write_to(&rig.store);
    rig.recover();
    rig.until(|status| !status.running).await;
    assert_eq!(holes(&*rig.store, new.root), []);
}

#[actix_rt::test]
async fn a_root_that_the_host_overwrote_is_not_called_complete() {
    let states = two_blocks();
    let rig = healed_and_moved_on(&states).await;
    rig.peers[0].script(|_| reknit_heal::testing::Manner::Empty);
    let report = rig.ask(Heal::root(states[0].root).give_up_after(MINUTE)).await;
    assert_eq!(report.outcome, Outcome::RootUnavailable);
}

struct ReadOnly(Arc<MemoryStore>);

impl NodeReader for ReadOnly {
    fn keying(&self) -> Keying {
        self.0.keying()
    }

    fn values(&self, items: &[Item]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        items.iter().map(|item| self.0.read(item)).collect()
    }
}

#[actix_rt::test]
async fn a_read_only_state_is_mended_in_its_journal() {
    let [state, _] = two_blocks();
    let rig = Rig::holding(&[&state], |_| {});
    let corrupt = deepest(&state, None);
    rig.store.tamper(&corrupt, Some(b"rot".into()));
    let folder = tempfile::tempdir().unwrap();
    let journal = ParityStore::open(&reknit_store::DataDir::open(folder.path()).unwrap()).unwrap();
    let overlay = Arc::new(Overlay::new(Arc::new(ReadOnly(rig.store.clone())), Arc::new(journal)));

    let healer = Healer::start(&rig.scope, overlay.clone(), rig.config.clone()).unwrap();
    healer.do_send(AddSource(rig.peers[0].clone()));
    assert!(healer.send(Heal::root(state.root)).await.unwrap().unwrap().is_complete());
    assert_eq!(holes(&*overlay, state.root), []);
    assert_eq!(holes(&*rig.store, state.root), [corrupt]);
    rig.scope.shutdown().await;
}
