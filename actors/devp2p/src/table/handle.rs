//! Starts the peer table, and is how the rest of the program talks to it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use reknit_supervise::Scope;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::actor::{Member, Order, PeerKeeper, View};
use super::manager::{Conduct, Id, PeerManager};
use crate::chain::Chain;
use crate::connection::{EnodeConnection, Watcher};
use crate::discovery::{Bootnode, Discovery, Outlet};
use crate::enode::Enode;
use crate::key::NodeKey;
use crate::message::Snap;
use crate::source::EnodeSource;

const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// Where a [`PeerTable`] gets its peers.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PeerSetup {
    /// Peers that are always kept, unless they lie or are on another chain.
    pub named: Vec<Enode>,
    /// Where discovery starts. With none, only the named peers are contacted.
    pub bootnodes: Vec<Bootnode>,
    /// Discovered peers are dialled until this many peers serve state.
    pub target: usize,
    /// The server to ask for lists in DNS, in place of the system's.
    pub dns_server: Option<SocketAddr>,
}

impl Default for PeerSetup {
    fn default() -> Self {
        Self { named: Vec::new(), bootnodes: Vec::new(), target: 8, dns_server: None }
    }
}

/// A handle to a set of Ethereum clients, in which those that leave, lie or are slow are replaced.
///
/// It contacts nobody until a peer is first needed.
#[derive(Debug, Clone)]
pub struct PeerTable {
    keeper: Addr<PeerKeeper>,
    pub(super) view: watch::Receiver<View>,
    pub(super) named: Arc<[Member]>,
    pub(super) discovers: bool,
}

impl PeerTable {
    /// Starts its actors, which run until `scope` is cancelled.
    pub fn start(scope: &Scope, key: NodeKey, setup: PeerSetup) -> Self {
        let PeerSetup { named: given, bootnodes, target, dns_server } = setup;
        let is_first = |(index, enode): &(usize, &Enode)| !given[..*index].contains(enode);
        let enodes = given.iter().enumerate().filter(is_first);
        let enodes: Vec<Enode> = enodes.map(|(_, enode)| enode.clone()).collect();
        let discovers = !bootnodes.is_empty();
        let search = discovers.then(|| "discovery is starting".into());
        let (publisher, view) = watch::channel(View { search, ..View::default() });
        let (demand, wants_nodes) = watch::channel(false);
        let keeper = scope.supervise(PeerKeeper {
            scope: scope.clone(),
            key: key.clone(),
            manager: PeerManager::new(target, enodes.clone(), Instant::now()),
            members: BTreeMap::new(),
            finder_troubles: discovers.then(BTreeMap::new),
            is_awake: false,
            explain_at: None,
            view: publisher,
            wants_nodes: demand,
        });
        let mut named = Vec::new();
        for (id, enode) in (0..).zip(enodes) {
            let watcher = Watcher { id, table: keeper.clone().recipient(), is_named: true };
            let connection = EnodeConnection::new(key.clone(), enode).watched(watcher, Snap::V1);
            let source = EnodeSource::run(scope, connection);
            let member = Member { id, source, is_named: true, head: Arc::default() };
            keeper.do_send(Order::Adopt(member.clone()));
            named.push(member);
        }
        if discovers {
            let outlet = Outlet { table: keeper.clone().recipient(), wants_nodes };
            scope.supervise(Discovery { bootnodes, dns_server, outlet });
        }
        Self { keeper, view, named: named.into(), discovers }
    }

    /// Gives up the peers of any other chain, now and later. Until then, discovery looks for the
    /// chain of the first named peer that answers, or else takes any.
    pub fn keep_to(&self, chain: Chain) {
        self.keeper.do_send(Order::KeepTo(chain));
    }

    /// The connected peers, all of which speak eth, but for those with one of the `useless` names.
    /// The table may replace those.
    ///
    /// It waits for each named peer's first dial to end, and up to `patience` while there is none
    /// to give and another may yet come.
    pub async fn connected(&self, useless: &[String], patience: Duration) -> Vec<EnodeSource> {
        let began = Instant::now();
        // Once this is answered, the view shows all that the table was told before.
        let _ = self.keeper.send(Order::Wake).await;
        let mut views = self.view.clone();
        let _ = views.wait_for(|view| view.is_settled).await;
        loop {
            let View { connected, is_closed, .. } = views.borrow().clone();
            let (spent, fresh): (Vec<Member>, Vec<Member>) =
                connected.into_iter().partition(|member| useless.contains(&member.source.label()));
            if !fresh.is_empty() || is_closed || began.elapsed() >= patience {
                return fresh.into_iter().map(|member| member.source).collect();
            }
            spent.iter().for_each(|member| self.judge(member.id, Conduct::Lacked));
            sleep(LOOK_AGAIN).await;
        }
    }

    /// Ends all dealings with a connected peer, which has lied or stalled in this way.
    pub fn give_up(&self, peer: &EnodeSource, why: String) {
        let view = self.view.borrow();
        if let Some(member) = view.connected.iter().find(|it| it.source.label() == peer.label()) {
            self.judge(member.id, Conduct::Lied(why));
        }
    }

    /// For each named peer that was tried and is of no use, its name and why.
    pub fn troubles(&self) -> Vec<String> {
        self.view.borrow().named_troubles.clone()
    }

    /// What has become of the discovered nodes, in one line. None without discovery, and until a
    /// peer is needed.
    pub fn census(&self) -> Option<String> {
        let view = self.view.borrow();
        if view.is_awake { view.search.clone() } else { None }
    }

    pub(super) fn wake(&self) -> watch::Receiver<View> {
        self.keeper.do_send(Order::Wake);
        self.view.clone()
    }

    pub(super) fn judge(&self, id: Id, conduct: Conduct) {
        self.keeper.do_send(Order::Judge(id, conduct));
    }
}
