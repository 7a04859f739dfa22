//! Finds nodes by discv4, discv5 and lists in DNS, while the peer table wants more.

mod crawl;
mod dns;
mod list;
mod node;
pub mod v4;
mod v5;

use std::net::SocketAddr;

use actix::fut::wrap_future;
use actix::{Actor, AsyncContext, Message, Recipient, Supervised};
use reknit_supervise::Ctx;
use tokio::sync::watch;

use self::crawl::Crawler;
#[cfg(any(test, feature = "testing"))]
pub use self::list::Entry;
pub use self::list::List;
pub use self::node::{Node, Offer};
use crate::bootnode::{Bootnode, Start};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finder {
    Crawl,
    Dns,
}

#[derive(Debug, Message)]
#[rtype(result = "()")]
pub enum Finding {
    Node(Node),
    /// Why it finds nothing, or none once it works.
    Trouble(Finder, Option<String>),
}

/// The way to the table.
#[derive(Clone)]
pub struct Outlet {
    pub table: Recipient<Finding>,
    pub wants_nodes: watch::Receiver<bool>,
}

impl Outlet {
    fn is_wanted(&self) -> bool {
        *self.wants_nodes.borrow()
    }

    async fn wanted(&self) {
        if self.wants_nodes.clone().wait_for(|wants| *wants).await.is_err() {
            std::future::pending().await
        }
    }

    async fn offer(&self, node: Node) {
        let _ = self.table.send(Finding::Node(node)).await;
    }

    async fn report(&self, finder: Finder, trouble: Option<String>) {
        let _ = self.table.send(Finding::Trouble(finder, trouble)).await;
    }
}

pub struct Discovery {
    pub bootnodes: Vec<Bootnode>,
    pub dns_server: Option<SocketAddr>,
    pub outlet: Outlet,
}

impl Actor for Discovery {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        let mut nodes = Vec::new();
        for Bootnode(start) in self.bootnodes.clone() {
            match start {
                Start::List(list) => {
                    ctx.spawn(wrap_future(dns::follow(list, self.dns_server, self.outlet.clone())));
                }
                node => nodes.push(node),
            }
        }
        if !nodes.is_empty() {
            let crawler = Crawler::new(ctx.scope().clone(), self.outlet.clone());
            ctx.spawn(wrap_future(crawler.run(nodes)));
        }
    }
}

impl Supervised for Discovery {}
