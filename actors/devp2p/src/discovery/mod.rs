//! Finds nodes by discv4, discv5 and lists in DNS, while the peer table wants more.

mod bootnode;
mod crawl;
mod dns;
mod list;
mod node;
mod outlet;
pub mod v4;
mod v5;

use std::net::SocketAddr;

use actix::fut::wrap_future;
use actix::{Actor, AsyncContext, Supervised};
use reknit_supervise::Ctx;

pub(crate) use self::bootnode::Start;
pub use self::bootnode::{Bootnode, BootnodeError};
use self::crawl::Crawler;
#[cfg(any(test, feature = "testing"))]
pub use self::list::Entry;
pub use self::node::{Node, Offer};
pub use self::outlet::{Finder, Finding, Outlet};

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
