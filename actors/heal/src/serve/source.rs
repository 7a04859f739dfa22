//! A reknit peer as a source of nodes.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use reknit_net::{PeerAddr, PeerId, Stream, Transport};

use super::frame::{self, PROTOCOL};
use crate::snap;
use crate::source::{FetchError, NodeSource, Request};

/// As geth's limit on one message.
const MAX_REPLY_BYTES: usize = 10 << 20;

/// Asks one peer's [`crate::NodeServer`], and redials when the connection is lost.
#[derive(Clone)]
pub struct Libp2pSource {
    transport: Arc<dyn Transport>,
    peer: PeerId,
    /// Opening a stream costs a round trip, so finished ones are used again.
    idle_streams: Arc<Mutex<Vec<Stream>>>,
}

impl Libp2pSource {
    /// A source that dials `peer` when it is first asked.
    pub fn new(transport: Arc<dyn Transport>, peer: PeerAddr) -> Self {
        let id = peer.id();
        transport.add_peer(peer);
        Self { transport, peer: id, idle_streams: Arc::default() }
    }

    async fn ask(self, request: Request) -> Result<Vec<Bytes>, FetchError> {
        // A stream has one request open at a time, so the id tells nothing apart.
        let (message_id, body) = snap::encode_request(0, &request);
        let idle = || self.idle_streams.lock().unwrap_or_else(PoisonError::into_inner);
        let (stream, (reply_id, reply)) = loop {
            let reused = idle().pop();
            let is_reused = reused.is_some();
            let mut stream = match reused {
                Some(stream) => stream,
                None => (self.transport.open(self.peer, PROTOCOL).await)
                    .map_err(|error| FetchError::Unavailable(error.to_string()))?,
            };
            match exchange(&mut stream, message_id, &body).await {
                Ok(reply) => break (stream, reply),
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    return Err(FetchError::Violation(error.to_string()));
                }
                // The peer may have closed it while it was idle.
                Err(_) if is_reused => {}
                Err(_) => {
                    return Err(FetchError::Unavailable(
                        "it is busy, or the connection broke".into(),
                    ));
                }
            }
        };
        if reply_id != message_id + 1 {
            return Err(FetchError::Violation(format!(
                "message {reply_id} in reply to {message_id}"
            )));
        }
        let (_, values) = snap::decode_reply(&reply.into())
            .map_err(|error| FetchError::Violation(format!("a bad reply: {error}")))?;
        idle().push(stream);
        Ok(values)
    }
}

async fn exchange(stream: &mut Stream, message_id: u8, body: &[u8]) -> io::Result<(u8, Vec<u8>)> {
    frame::write(stream, message_id, body).await?;
    frame::read(stream, MAX_REPLY_BYTES).await
}

impl NodeSource for Libp2pSource {
    fn name(&self) -> String {
        self.peer.to_string()
    }

    fn fetch(&self, request: Request) -> BoxFuture<'static, Result<Vec<Bytes>, FetchError>> {
        self.clone().ask(request).boxed()
    }
}
