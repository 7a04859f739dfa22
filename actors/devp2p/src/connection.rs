//! The actor that owns the connection to one peer.

use std::collections::BTreeMap;
use std::sync::Arc;

use actix::fut::wrap_future;
use actix::{
    Actor, ActorFutureExt, AsyncContext, Handler, Message, Recipient, SpawnHandle, Supervised,
};
use alloy_primitives::hex;
use bytes::Bytes;
use reknit_heal::FetchError;
use reknit_supervise::Ctx;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::call::Call;
use crate::enode::Enode;
use crate::error::Error;
use crate::key::NodeKey;
use crate::limits::REQUESTS_IN_FLIGHT;
use crate::message::Snap;
use crate::reason::Reason;
use crate::redial::Redial;
use crate::session::Peer;
use crate::wire::{self, Event};

type Answer<T> = oneshot::Sender<Result<T, FetchError>>;

pub struct EnodeConnection {
    key: NodeKey,
    enode: Enode,
    redial: Redial,
    /// The version to offer. The highest that both offer wins, and only snap/1 has trie nodes.
    snap: Snap,
    /// Why it is never dialled again. It is kept because no request may be waiting to hear it.
    verdict: Option<FetchError>,
    watcher: Option<Watcher>,
    link: Option<Link>,
    connecting: Vec<Answer<Arc<Peer>>>,
    waiting: BTreeMap<u64, Answer<Bytes>>,
}

/// The peer table, and its name for this peer.
pub struct Watcher {
    pub id: u64,
    pub table: Recipient<News>,
    /// Most discovered nodes are of no use, which is not worth a line in the log.
    pub is_named: bool,
}

#[derive(Message)]
#[rtype(result = "()")]
pub struct News(pub u64, pub Change);

pub enum Change {
    Connected(Arc<Peer>),
    Ended(Ending),
}

pub struct Ending {
    pub why: String,
    pub cause: Cause,
    /// The peer would refuse an earlier dial.
    pub redial_at: Instant,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Full,
    OnlySnap2,
    Breach,
    Other,
}

/// A connection that is open or being opened.
struct Link {
    calls: mpsc::Sender<Call>,
    task: SpawnHandle,
    /// Known once the handshake is over.
    peer: Option<Arc<Peer>>,
}

#[derive(Message)]
#[rtype(result = "()")]
pub struct Connect(pub Answer<Arc<Peer>>);

#[derive(Message)]
#[rtype(result = "()")]
pub struct Ask {
    pub call: Call,
    pub answer: Answer<Bytes>,
}

/// The peer has broken the protocol in this way.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Condemn(pub String);

/// Has the watcher told again how the connection stands.
#[derive(Message)]
#[rtype(result = "()")]
pub struct RepeatNews;

/// The table has no use for the peer, for this reason.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Dismiss(pub String);

#[derive(Message)]
#[rtype(result = "()")]
struct Established(Peer);

#[derive(Message)]
#[rtype(result = "()")]
struct Reply {
    id: u64,
    body: Bytes,
}

impl EnodeConnection {
    pub fn new(key: NodeKey, enode: Enode) -> Self {
        Self {
            redial: Redial::new(enode.is_local()),
            key,
            enode,
            snap: Snap::V1,
            verdict: None,
            watcher: None,
            link: None,
            connecting: Vec::new(),
            waiting: BTreeMap::new(),
        }
    }

    pub fn watched(self, watcher: Watcher, snap: Snap) -> Self {
        Self { watcher: Some(watcher), snap, ..self }
    }

    pub fn label(&self) -> String {
        self.enode.label()
    }

    fn is_named(&self) -> bool {
        self.watcher.as_ref().is_none_or(|watcher| watcher.is_named)
    }

    fn tell(&self, change: Change) {
        if let Some(Watcher { id, table, .. }) = &self.watcher {
            table.do_send(News(*id, change));
        }
    }

    fn tell_end(&self, why: String, cause: Cause) {
        let redial_at = self.redial.next_at().unwrap_or_else(Instant::now);
        self.tell(Change::Ended(Ending { why, cause, redial_at }));
    }

    fn hang_up(&mut self, ctx: &mut Ctx<Self>) {
        if let Some(link) = self.link.take() {
            ctx.cancel_future(link.task);
        }
    }

    /// The link, if it has room for another request. It dials if there is none.
    fn link(&mut self, ctx: &mut Ctx<Self>) -> Result<&Link, FetchError> {
        if let Some(verdict) = &self.verdict {
            return Err(verdict.clone());
        }
        if let Some(why) = self.redial.blocked(Instant::now()) {
            return Err(FetchError::Unavailable(why.into()));
        }
        self.waiting.retain(|_, answer| !answer.is_closed());
        self.connecting.retain(|answer| !answer.is_closed());
        if self.waiting.len() + self.connecting.len() >= REQUESTS_IN_FLIGHT {
            return Err(busy());
        }
        let Self { key, enode, snap, link, .. } = self;
        Ok(link.get_or_insert_with(|| dial(key.clone(), enode.clone(), *snap, ctx)))
    }

    fn ended(&mut self, error: Error) {
        let why = self.explain(&error);
        if error.is_violation() {
            return self.condemn(why);
        }
        let cause = match error {
            Error::Disconnected(Reason::TOO_MANY_PEERS) => Cause::Full,
            Error::OnlySnap2 => Cause::OnlySnap2,
            _ => Cause::Other,
        };
        if cause == Cause::OnlySnap2 {
            self.snap = Snap::V2;
        }
        if self.redial.ended(Instant::now(), &why) && self.is_named() {
            tracing::warn!(peer = self.enode.label(), "peer unavailable: {why}");
        } else {
            tracing::debug!(peer = self.enode.label(), "peer unavailable: {why}");
        }
        self.tell_end(why.clone(), cause);
        self.fail_all(&FetchError::Unavailable(why));
    }

    fn condemn(&mut self, why: String) {
        if self.watcher.is_none() {
            tracing::warn!(peer = self.enode.label(), "peer will not be dialled again: {why}");
        }
        self.tell_end(why.clone(), Cause::Breach);
        self.verdict = Some(FetchError::Violation(why.clone()));
        self.fail_all(&FetchError::Violation(why));
    }

    fn fail_all(&mut self, failure: &FetchError) {
        self.link = None;
        for answer in self.connecting.drain(..) {
            let _ = answer.send(Err(failure.clone()));
        }
        for answer in std::mem::take(&mut self.waiting).into_values() {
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

fn busy() -> FetchError {
    FetchError::Unavailable("too many requests await its reply".into())
}

fn dial(key: NodeKey, enode: Enode, snap: Snap, ctx: &mut Ctx<EnodeConnection>) -> Link {
    let (calls, queued) = mpsc::channel(REQUESTS_IN_FLIGHT);
    let actor = ctx.address();
    let connection = async move {
        let connect = async {
            let stream = TcpStream::connect(enode.address()).await.map_err(Error::Connect)?;
            stream.set_nodelay(true)?;
            Ok(stream)
        };
        let on_event = async |event: Event| {
            let told = match event {
                Event::Established(peer) => actor.send(Established(peer)).await,
                Event::Reply(id, body) => actor.send(Reply { id, body }).await,
            };
            told.map_err(|_| Error::Closed)
        };
        let Err(error) = wire::run(connect, &key, &enode, snap, queued, on_event).await;
        error
    };
    let end = |error, actor: &mut EnodeConnection, _: &mut _| actor.ended(error);
    Link { calls, task: ctx.spawn(wrap_future(connection).map(end)), peer: None }
}

impl Actor for EnodeConnection {
    type Context = Ctx<Self>;
}

impl Supervised for EnodeConnection {
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.link = None;
        self.tell_end("its connection failed on this node".into(), Cause::Other);
        self.connecting.clear();
        self.waiting.clear();
    }
}

impl Handler<Connect> for EnodeConnection {
    type Result = ();

    fn handle(&mut self, Connect(answer): Connect, ctx: &mut Ctx<Self>) {
        match self.link(ctx).map(|link| link.peer.clone()).transpose() {
            Some(outcome) => _ = answer.send(outcome),
            None => self.connecting.push(answer),
        }
    }
}

impl Handler<Ask> for EnodeConnection {
    type Result = ();

    fn handle(&mut self, Ask { call, answer }: Ask, ctx: &mut Ctx<Self>) {
        let id = call.id;
        match self.link(ctx).and_then(|link| link.calls.try_send(call).map_err(|_| busy())) {
            Ok(()) => _ = self.waiting.insert(id, answer),
            Err(failure) => _ = answer.send(Err(failure)),
        }
    }
}

impl Handler<Condemn> for EnodeConnection {
    type Result = ();

    fn handle(&mut self, Condemn(why): Condemn, ctx: &mut Ctx<Self>) {
        self.hang_up(ctx);
        self.condemn(why);
    }
}

impl Handler<RepeatNews> for EnodeConnection {
    type Result = ();

    fn handle(&mut self, _: RepeatNews, _: &mut Ctx<Self>) {
        match (&self.link, &self.verdict) {
            (Some(Link { peer: Some(peer), .. }), _) => self.tell(Change::Connected(peer.clone())),
            (Some(_), _) => {}
            (None, Some(verdict)) => self.tell_end(verdict.to_string(), Cause::Breach),
            (None, None) => self.tell_end("it is not connected".into(), Cause::Other),
        }
    }
}

impl Handler<Dismiss> for EnodeConnection {
    type Result = ();

    fn handle(&mut self, Dismiss(why): Dismiss, ctx: &mut Ctx<Self>) {
        self.hang_up(ctx);
        let verdict = self.verdict.get_or_insert(FetchError::Unfit(why)).clone();
        self.fail_all(&verdict);
    }
}

impl Handler<Established> for EnodeConnection {
    type Result = ();

    fn handle(&mut self, Established(peer): Established, _: &mut Ctx<Self>) {
        let is_named = self.is_named();
        let Some(link) = &mut self.link else { return };
        let (client, eth) = (&peer.greeting.client, peer.greeting.eth as u8);
        if is_named {
            tracing::info!(peer = self.enode.label(), ?client, eth, "connected");
        }
        self.redial.met(client);
        let peer = link.peer.insert(Arc::new(peer)).clone();
        self.tell(Change::Connected(peer.clone()));
        for answer in self.connecting.drain(..) {
            let _ = answer.send(Ok(peer.clone()));
        }
    }
}

impl Handler<Reply> for EnodeConnection {
    type Result = ();

    fn handle(&mut self, Reply { id, body }: Reply, _: &mut Ctx<Self>) {
        // An unknown id is a reply that came after its caller stopped waiting.
        if let Some(answer) = self.waiting.remove(&id) {
            self.redial.answered();
            let _ = answer.send(Ok(body));
        }
    }
}
