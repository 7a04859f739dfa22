//! A handle to one peer, through which any request goes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use actix::{Addr, MailboxError};
use bytes::Bytes;
use reknit_heal::FetchError;
use reknit_supervise::Scope;
use tokio::sync::oneshot;

use crate::call::{Call, Protocol};
use crate::connection::{Ask, Condemn, Connect, Dismiss, EnodeConnection, RepeatNews};
use crate::enode::Enode;
use crate::error::Error;
use crate::key::NodeKey;
use crate::session::Peer;

/// An Ethereum client that serves snap or eth. It is dialled when it is first asked for something,
/// and again whenever the connection has ended, unless it broke the protocol.
#[derive(Debug, Clone)]
pub struct EnodeSource {
    label: String,
    connection: Addr<EnodeConnection>,
    /// The session keeps the id 0 for itself.
    last_id: Arc<AtomicU64>,
}

impl EnodeSource {
    /// Starts the connection's actor, which runs until `scope` is cancelled.
    pub fn start(scope: &Scope, key: NodeKey, peer: Enode) -> Self {
        Self::run(scope, EnodeConnection::new(key, peer))
    }

    pub(crate) fn run(scope: &Scope, connection: EnodeConnection) -> Self {
        let label = connection.label();
        Self { label, connection: scope.supervise(connection), last_id: Arc::default() }
    }

    /// The connection's watcher hears what comes of it.
    pub(crate) fn dial(&self) {
        self.connection.do_send(Connect(oneshot::channel().0));
    }

    pub(crate) fn repeat_news(&self) {
        self.connection.do_send(RepeatNews);
    }

    /// Hangs up, and fails every later request with `why`.
    pub(crate) fn dismiss(&self, why: String) {
        self.connection.do_send(Dismiss(why));
    }

    pub(crate) fn label(&self) -> String {
        self.label.clone()
    }

    /// What the peer said of itself. It is dialled unless it is connected.
    pub(crate) async fn connect(&self) -> Result<Arc<Peer>, FetchError> {
        let (answer, reply) = oneshot::channel();
        answer_of(self.connection.send(Connect(answer)).await, reply).await
    }

    /// Sends the message code and body that `encode` gives for a request id. A reply that does not
    /// decode ends all dealings with the peer.
    pub(crate) async fn call<T>(
        &self,
        protocol: Protocol,
        encode: impl FnOnce(u64) -> (u8, Vec<u8>),
        decode: impl FnOnce(&Bytes) -> Result<T, alloy_rlp::Error>,
    ) -> Result<T, FetchError> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (code, body) = encode(id);
        let (answer, reply) = oneshot::channel();
        let ask = Ask { call: Call { protocol, code, id, body }, answer };
        let body = answer_of(self.connection.send(ask).await, reply).await?;
        decode(&body).map_err(|error| {
            let why = Error::BadReply(error).to_string();
            self.connection.do_send(Condemn(why.clone()));
            FetchError::Violation(why)
        })
    }
}

async fn answer_of<T>(
    sent: Result<(), MailboxError>,
    reply: oneshot::Receiver<Result<T, FetchError>>,
) -> Result<T, FetchError> {
    let stopped = || FetchError::Local("the connection's actor stopped".into());
    sent.map_err(|_| stopped())?;
    reply.await.map_err(|_| stopped())?
}
