//! The healer's view of one peer, and the actor that owns its connection.

use std::collections::BTreeMap;

use actix::fut::wrap_future;
use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Handler, Message, Supervised};
use alloy_primitives::hex;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use reknit_heal::{FetchError, NodeSource, Request, snap};
use reknit_supervise::{Ctx, Scope};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::error::Error;
use crate::limits::REQUESTS_IN_FLIGHT;
use crate::message::Reason;
use crate::redial::Redial;
use crate::wire::{self, SnapRequest};
use crate::{Enode, NodeKey};

type Answer = oneshot::Sender<Result<Vec<Bytes>, FetchError>>;

/// An Ethereum client that serves snap/1. It is dialled when it is first asked for something,
/// and again whenever the connection has ended, unless it broke the protocol.
#[derive(Debug, Clone)]
pub struct EnodeSource {
    name: String,
    connection: Addr<EnodeConnection>,
}

impl EnodeSource {
    /// Starts the connection's actor, which runs until `scope` is cancelled.
    pub fn start(scope: &Scope, key: NodeKey, peer: Enode) -> Self {
        let name = peer.label();
        let connection = scope.supervise(EnodeConnection {
            redial: Redial::new(peer.is_local()),
            key,
            peer,
            violation: None,
            link: None,
            waiting: BTreeMap::new(),
            last_id: 0,
        });
        Self { name, connection }
    }
}

impl NodeSource for EnodeSource {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn fetch(&self, request: Request) -> BoxFuture<'static, Result<Vec<Bytes>, FetchError>> {
        let (answer, reply) = oneshot::channel();
        let sent = self.connection.send(Fetch { request, answer });
        async move {
            let stopped = || FetchError::Local("the connection's actor stopped".into());
            sent.await.map_err(|_| stopped())?;
            reply.await.map_err(|_| stopped())?
        }
        .boxed()
    }
}

struct EnodeConnection {
    key: NodeKey,
    peer: Enode,
    redial: Redial,
    /// How the peer broke the protocol. It is kept because no request may be waiting to hear it.
    violation: Option<String>,
    /// The way to a connection that is open or being opened.
    link: Option<mpsc::Sender<SnapRequest>>,
    waiting: BTreeMap<u64, Answer>,
    last_id: u64,
}

#[derive(Message)]
#[rtype(result = "()")]
struct Fetch {
    request: Request,
    answer: Answer,
}

#[derive(Message)]
#[rtype(result = "()")]
struct Reply {
    id: u64,
    values: Vec<Bytes>,
}

impl EnodeConnection {
    fn send(&mut self, request: &Request, ctx: &mut Ctx<Self>) -> Result<u64, FetchError> {
        if let Some(why) = &self.violation {
            return Err(FetchError::Violation(why.clone()));
        }
        if let Some(why) = self.redial.blocked(Instant::now()) {
            return Err(FetchError::Unavailable(why.into()));
        }
        let busy = || FetchError::Unavailable("too many requests await its reply".into());
        self.waiting.retain(|_, answer| !answer.is_closed());
        if self.waiting.len() >= REQUESTS_IN_FLIGHT {
            return Err(busy());
        }
        self.last_id += 1;
        let link = self.link.get_or_insert_with(|| dial(self.key.clone(), self.peer.clone(), ctx));
        link.try_send(snap::encode_request(self.last_id, request)).map_err(|_| busy())?;
        Ok(self.last_id)
    }

    fn ended(&mut self, error: Error) {
        self.link = None;
        let why = self.explain(&error);
        let failure = if error.is_violation() {
            tracing::warn!(peer = self.peer.label(), "peer will not be dialled again: {why}");
            self.violation = Some(why.clone());
            FetchError::Violation(why)
        } else {
            let is_news = self.redial.ended(Instant::now(), &why);
            if is_news {
                tracing::warn!(peer = self.peer.label(), "peer unavailable: {why}");
            }
            FetchError::Unavailable(why)
        };
        let waiting = std::mem::take(&mut self.waiting);
        for answer in waiting.into_values() {
            let _ = answer.send(Err(failure.clone()));
        }
    }

    fn explain(&self, error: &Error) -> String {
        match error {
            Error::Disconnected(Reason::TOO_MANY_PEERS) => {
                let id = hex::encode(self.key.id());
                format!("{error}; if it is yours, run admin.addTrustedPeer(\"enode://{id}\") on it")
            }
            // `FetchError::Violation` already says that the protocol was broken.
            Error::Breach(how) => how.to_string(),
            _ => error.to_string(),
        }
    }
}

fn dial(key: NodeKey, peer: Enode, ctx: &mut Ctx<EnodeConnection>) -> mpsc::Sender<SnapRequest> {
    let (link, requests) = mpsc::channel(REQUESTS_IN_FLIGHT);
    let actor = ctx.address();
    let connection = async move {
        let connect = async {
            let stream = TcpStream::connect(peer.address()).await.map_err(Error::Connect)?;
            stream.set_nodelay(true)?;
            Ok(stream)
        };
        let on_reply = async |body: Bytes| {
            let (id, values) = snap::decode_reply(&body).map_err(Error::BadReply)?;
            actor.send(Reply { id, values }).await.map_err(|_| Error::Closed)
        };
        let Err(error) = wire::run(connect, &key, &peer, requests, on_reply).await;
        error
    };
    ctx.spawn(
        wrap_future(connection).map(|error, actor: &mut EnodeConnection, _| actor.ended(error)),
    );
    link
}

impl Actor for EnodeConnection {
    type Context = Ctx<Self>;
}

impl Supervised for EnodeConnection {
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.link = None;
        self.waiting.clear();
    }
}

impl Handler<Fetch> for EnodeConnection {
    type Result = ();

    fn handle(&mut self, Fetch { request, answer }: Fetch, ctx: &mut Ctx<Self>) {
        match self.send(&request, ctx) {
            Ok(id) => {
                self.waiting.insert(id, answer);
            }
            Err(failure) => {
                let _ = answer.send(Err(failure));
            }
        }
    }
}

impl Handler<Reply> for EnodeConnection {
    type Result = ();

    fn handle(&mut self, Reply { id, values }: Reply, _: &mut Ctx<Self>) {
        // An unknown id is a reply that came after the healer stopped waiting.
        if let Some(answer) = self.waiting.remove(&id) {
            self.redial.answered();
            let _ = answer.send(Ok(values));
        }
    }
}
