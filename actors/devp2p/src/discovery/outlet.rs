//! How the finders hand their results to the peer table, and learn whether it wants more.

use actix::{Message, Recipient};
use tokio::sync::watch;

use super::node::Node;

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
    pub(super) fn is_wanted(&self) -> bool {
        *self.wants_nodes.borrow()
    }

    pub(super) async fn wanted(&self) {
        if self.wants_nodes.clone().wait_for(|wants| *wants).await.is_err() {
            std::future::pending().await
        }
    }

    pub(super) async fn offer(&self, node: Node) {
        let _ = self.table.send(Finding::Node(node)).await;
    }

    pub(super) async fn report(&self, finder: Finder, trouble: Option<String>) {
        let _ = self.table.send(Finding::Trouble(finder, trouble)).await;
    }
}
