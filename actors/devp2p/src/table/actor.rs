//! The actor that carries the peer manager's events and actions, and publishes who is connected.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, AsyncContext, Handler, Message, Supervised};
use reknit_supervise::text::printable;
use reknit_supervise::{Ctx, Scope};
use tokio::sync::watch;
use tokio::time::Instant;

use super::head::Head;
use super::manager::{Action, Conduct, Id, PeerManager};
use crate::chain::Chain;
use crate::connection::{EnodeConnection, News, Watcher};
use crate::discovery::{Finder, Finding};
use crate::key::NodeKey;
use crate::source::EnodeSource;

const TICK: Duration = Duration::from_millis(250);
/// Time without a useful peer before the log first says why.
const FIRST_EXPLANATION: Duration = Duration::from_secs(5);
/// Time between the later explanations.
const NEXT_EXPLANATION: Duration = Duration::from_secs(30);

/// A peer that has a connection's actor.
#[derive(Debug, Clone)]
pub struct Member {
    pub id: Id,
    pub source: EnodeSource,
    pub is_named: bool,
    pub head: Arc<Head>,
}

/// The table as its users see it.
#[derive(Debug, Clone, Default)]
pub struct View {
    pub connected: Vec<Member>,
    pub named_troubles: Vec<String>,
    /// A summary of discovery's results, if it is on.
    pub search: Option<String>,
    /// Whether every named peer has been tried.
    pub is_settled: bool,
    pub is_awake: bool,
    /// The number of our own newest block.
    pub height: u64,
    /// Whether no further peer can come.
    pub is_closed: bool,
}

impl View {
    pub fn is_hopeless(&self) -> bool {
        self.is_closed && self.connected.is_empty()
    }

    pub fn why_none(&self) -> String {
        let parts: Vec<&str> =
            self.named_troubles.iter().chain(&self.search).map(String::as_str).collect();
        if parts.is_empty() { "no peer has answered yet".into() } else { parts.join("; ") }
    }
}

pub struct PeerKeeper {
    /// Connections run here, so that they outlive a restart of this actor.
    pub scope: Scope,
    pub key: NodeKey,
    pub manager: PeerManager,
    pub members: BTreeMap<Id, (Member, Scope)>,
    /// Why each finder finds nothing. None without discovery.
    pub finder_troubles: Option<BTreeMap<Finder, String>>,
    /// Nothing is dialled or looked for until somebody needs a peer.
    pub is_awake: bool,
    pub explain_at: Option<Instant>,
    pub view: watch::Sender<View>,
    pub wants_nodes: watch::Sender<bool>,
}

#[derive(Message)]
#[rtype(result = "()")]
pub enum Order {
    Adopt(Member),
    Wake,
    KeepTo(Chain),
    Judge(Id, Conduct),
}

impl PeerKeeper {
    fn advance(&mut self, ctx: &mut Ctx<Self>) {
        let now = Instant::now();
        if self.is_awake {
            self.manager.advance(now);
            let wants = self.manager.wants_nodes(now);
            self.wants_nodes.send_if_modified(|old| std::mem::replace(old, wants) != wants);
        }
        while let Some(action) = self.manager.next_action() {
            self.perform(action, ctx);
        }
        let view = self.look();
        self.explain(&view, now);
        self.view.send_replace(view);
    }

    fn perform(&mut self, action: Action, ctx: &mut Ctx<Self>) {
        match action {
            Action::Dial(id) => {
                let Some(entry) = self.manager.entries.get(&id) else { return };
                let (member, _) = self.members.entry(id).or_insert_with(|| {
                    let scope = self.scope.child();
                    let watcher = Watcher { id, table: ctx.address().recipient(), is_named: false };
                    let connection = EnodeConnection::new(self.key.clone(), entry.enode.clone());
                    let source = EnodeSource::run(&scope, connection.watched(watcher, entry.snap));
                    (Member { id, source, is_named: false, head: Arc::default() }, scope)
                });
                member.source.dial();
            }
            Action::HangUp(id) => {
                if let Some((_, scope)) = self.members.remove(&id) {
                    scope.cancel();
                }
            }
            Action::Dismiss(id, why) => {
                if let Some((member, _)) = self.members.get(&id) {
                    member.source.dismiss(why);
                }
            }
        }
    }

    fn look(&self) -> View {
        let is_connected = |member: &&Member| {
            self.manager.entries.get(&member.id).is_some_and(|entry| entry.peer().is_some())
        };
        let members = self.members.values().map(|(member, _)| member);
        let search = self.finder_troubles.as_ref().map(|troubles| {
            let parts: Vec<String> =
                troubles.values().cloned().chain([self.manager.census()]).collect();
            parts.join("; ")
        });
        View {
            connected: members.filter(is_connected).cloned().collect(),
            named_troubles: self.manager.named_troubles(),
            is_settled: !self.manager.awaits_named(),
            is_awake: self.is_awake,
            height: self.manager.filter.height(),
            is_closed: search.is_none() && !self.manager.misses_named(),
            search,
        }
    }

    fn explain(&mut self, view: &View, now: Instant) {
        if !self.is_awake || view.is_closed || self.manager.has_helpful_peer() {
            self.explain_at = None;
        } else if now >= *self.explain_at.get_or_insert(now + FIRST_EXPLANATION) {
            tracing::info!("waiting for a peer: {}", view.why_none());
            self.explain_at = Some(now + NEXT_EXPLANATION);
        }
    }

    fn tick(&mut self, ctx: &mut Ctx<Self>) {
        self.advance(ctx);
        ctx.run_later(TICK, Self::tick);
    }
}

impl Actor for PeerKeeper {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        // After a restart: the message at which it died may have been a connection's news.
        self.members.values().for_each(|(member, _)| member.source.repeat_news());
        if self.is_awake {
            self.tick(ctx);
        }
    }
}

impl Supervised for PeerKeeper {}

impl Handler<Order> for PeerKeeper {
    type Result = ();

    fn handle(&mut self, order: Order, ctx: &mut Ctx<Self>) {
        match order {
            Order::Adopt(member) => {
                self.members.insert(member.id, (member, self.scope.child()));
            }
            Order::Wake if self.is_awake => return,
            Order::Wake => {
                self.is_awake = true;
                return self.tick(ctx);
            }
            Order::KeepTo(chain) => self.manager.keep_to(chain),
            Order::Judge(id, conduct) => self.manager.judge(id, conduct),
        }
        self.advance(ctx);
    }
}

impl Handler<News> for PeerKeeper {
    type Result = ();

    fn handle(&mut self, News(id, change): News, ctx: &mut Ctx<Self>) {
        self.manager.changed(id, change, Instant::now());
        self.advance(ctx);
    }
}

impl Handler<Finding> for PeerKeeper {
    type Result = ();

    fn handle(&mut self, finding: Finding, ctx: &mut Ctx<Self>) {
        let troubles = self.finder_troubles.get_or_insert_default();
        match finding {
            // The next tick dials it. Findings can come by the thousand.
            Finding::Node(node) => return self.manager.found(&node, Instant::now()),
            Finding::Trouble(finder, None) => _ = troubles.remove(&finder),
            Finding::Trouble(finder, Some(why)) => {
                let why = printable(why.chars());
                if troubles.insert(finder, why.clone()).is_none() {
                    tracing::warn!("{why}");
                }
            }
        }
        self.advance(ctx);
    }
}
