//! Keeps a healer's sources in step with the table, and tells the table how they serve.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use reknit_heal::{FetchError, Healing, NodeSource, Request, Status};
use reknit_supervise::Scope;

use super::actor::Member;
use super::handle::PeerTable;
use super::manager::{Conduct, Id};

const INTERVAL: Duration = Duration::from_millis(250);

impl PeerTable {
    /// Gives `healing` each peer as a source, as they come and go, until `scope` is cancelled.
    pub fn feed(&self, scope: &Scope, healing: Healing) {
        scope.spawn(Feed::new(self.clone(), healing).run());
    }
}

/// The healer's source while discovery has no peer. Being asked wakes the table, and its failure
/// says why the heal waits.
struct Search(PeerTable);

impl NodeSource for Search {
    fn name(&self) -> String {
        "discovery".into()
    }

    fn fetch(&self, _: Request) -> BoxFuture<'static, Result<Vec<Bytes>, FetchError>> {
        let why = self.0.wake().borrow().search.clone().unwrap_or_default();
        ready(Err(FetchError::Unavailable(why))).boxed()
    }
}

struct Feed {
    table: PeerTable,
    healing: Healing,
    /// By name, each source's id and what it had supplied at the last look.
    given: BTreeMap<String, (Id, u64)>,
    search: Option<Arc<Search>>,
}

impl Feed {
    /// The healer has its first sources when this returns, so a heal may follow at once.
    fn new(table: PeerTable, healing: Healing) -> Self {
        let mut feed = Self { table, healing, given: BTreeMap::new(), search: None };
        feed.hand_over();
        feed
    }

    async fn run(mut self) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            if let Ok(status) = self.healing.status().await {
                self.report(&status);
            }
            self.hand_over();
        }
    }

    fn hand_over(&mut self) {
        let mut found = self.table.view.borrow().connected.clone();
        found.retain(|member| !member.is_named);
        self.set_searching(self.table.discovers && found.is_empty());
        // Named peers stay while they are down, so that the healer's status says why.
        let members: Vec<&Member> = self.table.named.iter().chain(&found).collect();
        self.given.retain(|name, (id, _)| {
            let stays = members.iter().any(|member| member.id == *id);
            if !stays {
                self.healing.remove_source(name);
            }
            stays
        });
        for member in members {
            self.given.entry(member.source.label()).or_insert_with(|| {
                self.healing.add_source(Arc::new(member.source.clone()));
                (member.id, 0)
            });
        }
    }

    fn set_searching(&mut self, is_searching: bool) {
        if is_searching && self.search.is_none() {
            let search = self.search.insert(Arc::new(Search(self.table.clone())));
            self.healing.add_source(search.clone());
        } else if !is_searching && let Some(search) = self.search.take() {
            self.healing.remove_source(search.name());
        }
    }

    fn report(&mut self, status: &Status) {
        for peer in &status.peers {
            let Some((id, supplied)) = self.given.get_mut(&peer.name) else { continue };
            let more = peer.supplied.saturating_sub(std::mem::replace(supplied, peer.supplied));
            match &peer.trouble {
                Some(why) if peer.banned => self.table.judge(*id, Conduct::Lied(why.clone())),
                _ if more > 0 => self.table.judge(*id, Conduct::Supplied(more)),
                Some(why) if status.running => self.table.judge(*id, Conduct::Failed(why.clone())),
                _ => {}
            }
        }
    }
}
