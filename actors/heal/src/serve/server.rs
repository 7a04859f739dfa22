//! The actor that answers peers' requests for nodes, code and ranges, within fixed limits.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use actix::{
    Actor, ActorFutureExt, Addr, AsyncContext, Handler, Message, MessageResult, Recipient,
    Supervised, WrapFuture,
};
use alloy_primitives::B256;
use futures::StreamExt;
use reknit_net::admission::{Admission, SlotId};
use reknit_net::{PeerId, Stream, Transport};
use reknit_supervise::{Ctx, Scope};
use reknit_trie::Item;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::config::ServerConfig;
use super::frame::{self, PROTOCOL, RANGE_PROTOCOL};
use super::lookup::answer;
use crate::error::Error;
use crate::healer::ReportFault;
use crate::scheduler::Fault;
use crate::store::NodeStore;
use crate::visited::Visited;

/// The longest request that an honest peer makes, 1,024 storage paths, is about 70 KB.
const MAX_REQUEST_BYTES: usize = 128 << 10;
const REPORTED_CAP: usize = 65_536;

/// What the server has done since it started.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServerStatus {
    /// Streams open now.
    pub streams: u64,
    /// Requests answered.
    pub requests: u64,
    /// Nodes, codes and leaves of ranges sent.
    pub values: u64,
}

/// Asks for the [`ServerStatus`].
#[derive(Debug, Message)]
#[rtype("ServerStatus")]
pub struct GetServerStatus;

/// Serves every root that a store holds. It never sends a value that fails its hash.
pub struct NodeServer {
    store: Arc<dyn NodeStore>,
    transport: Arc<dyn Transport>,
    config: ServerConfig,
    on_fault: Option<Recipient<ReportFault>>,
    /// Each report costs a walk, so a peer that keeps asking must not cause another.
    reported: Visited,
    sessions: Admission<PeerId, Scope>,
    /// At most one for each session.
    waiting: VecDeque<Lookup>,
    busy_workers: usize,
    status: ServerStatus,
}

#[derive(Message)]
#[rtype("()")]
struct Accepted(PeerId, Stream);

#[derive(Message)]
#[rtype("()")]
struct Lookup {
    session: SlotId,
    message_id: u8,
    body: Vec<u8>,
    reply: oneshot::Sender<Vec<u8>>,
}

#[derive(Message)]
#[rtype("()")]
struct Closed(SlotId);

impl NodeServer {
    /// Starts serving in `scope`. `on_fault`, usually the healer, hears of damage.
    pub fn start(
        scope: &Scope,
        store: Arc<dyn NodeStore>,
        transport: Arc<dyn Transport>,
        config: ServerConfig,
        on_fault: Option<Recipient<ReportFault>>,
    ) -> Result<Addr<Self>, Error> {
        config.check()?;
        Ok(scope.supervise(Self {
            sessions: Admission::new(config.max_requests_per_peer, config.max_requests),
            store,
            transport,
            config,
            on_fault,
            reported: Visited::new(REPORTED_CAP),
            waiting: VecDeque::new(),
            busy_workers: 0,
            status: ServerStatus::default(),
        }))
    }

    fn report(&mut self, corrupt: Option<Item>, holed_root: Option<B256>) {
        let Some(healer) = &self.on_fault else { return };
        if let Some(item) = corrupt.filter(|item| !self.reported.contains(item)) {
            self.reported.insert(&item);
            tracing::warn!("{item} is corrupt in this node's store");
            healer.do_send(ReportFault(Fault::CorruptForPeer));
        } else if let Some(root) = holed_root {
            // Peers can cause any number of these, so a full mailbox drops them.
            healer.try_send(ReportFault(Fault::HoleForPeer(root))).ok();
        }
    }

    fn start_lookups(&mut self, ctx: &mut Ctx<Self>) {
        self.waiting.retain(|lookup| !lookup.reply.is_closed());
        while self.busy_workers < self.config.workers
            && let Some(Lookup { message_id, body, reply, .. }) = self.waiting.pop_front()
        {
            self.busy_workers += 1;
            let store = self.store.clone();
            let config = self.config.clone();
            let job = ctx
                .scope()
                .blocking("answer request", move || answer(&*store, &config, message_id, &body));
            ctx.spawn(job.into_actor(self).map(|served, server, ctx| {
                server.busy_workers -= 1;
                // Without a reply, the session ends.
                if let Ok(Some(served)) = served {
                    server.status.requests += 1;
                    server.status.values += served.values;
                    reply.send(served.body).ok();
                    server.report(served.corrupt, served.holed_root);
                }
                server.start_lookups(ctx);
            }));
        }
    }
}

async fn serve(
    server: &Addr<NodeServer>,
    session: SlotId,
    mut stream: Stream,
    limit: Duration,
) -> Option<()> {
    loop {
        let (message_id, body) =
            timeout(limit, frame::read(&mut stream, MAX_REQUEST_BYTES)).await.ok()?.ok()?;
        let (reply, answered) = oneshot::channel();
        server.send(Lookup { session, message_id, body, reply }).await.ok()?;
        let body = answered.await.ok()?;
        timeout(limit, frame::write(&mut stream, message_id + 1, &body)).await.ok()?.ok()?;
    }
}

impl Actor for NodeServer {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        let server = ctx.address();
        let protocols = [PROTOCOL, RANGE_PROTOCOL].map(|name| self.transport.accept(name));
        let mut incoming = futures::stream::select_all(protocols);
        ctx.scope().spawn(async move {
            while let Some((peer, stream)) = incoming.next().await {
                server.send(Accepted(peer, stream)).await.ok();
            }
        });
    }
}

impl Supervised for NodeServer {
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.sessions.clear();
        self.waiting.clear();
        self.busy_workers = 0;
    }
}

impl Handler<Accepted> for NodeServer {
    type Result = ();

    fn handle(&mut self, Accepted(peer, stream): Accepted, ctx: &mut Ctx<Self>) {
        let scope = ctx.scope().child();
        let (session, evicted) = self.sessions.admit(peer, scope.clone());
        if let Some(evicted) = evicted {
            evicted.cancel();
        }
        let server = ctx.address();
        let limit = self.config.stream_timeout;
        scope.spawn(async move {
            serve(&server, session, stream, limit).await;
            server.do_send(Closed(session));
        });
    }
}

impl Handler<Lookup> for NodeServer {
    type Result = ();

    fn handle(&mut self, lookup: Lookup, ctx: &mut Ctx<Self>) {
        self.sessions.touch(lookup.session);
        self.waiting.push_back(lookup);
        self.start_lookups(ctx);
    }
}

impl Handler<Closed> for NodeServer {
    type Result = ();

    fn handle(&mut self, Closed(session): Closed, _: &mut Ctx<Self>) {
        self.sessions.remove(session);
    }
}

impl Handler<GetServerStatus> for NodeServer {
    type Result = MessageResult<GetServerStatus>;

    fn handle(&mut self, _: GetServerStatus, _: &mut Ctx<Self>) -> Self::Result {
        MessageResult(ServerStatus { streams: self.sessions.count() as u64, ..self.status.clone() })
    }
}
