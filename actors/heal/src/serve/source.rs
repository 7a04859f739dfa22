//! A reknit peer as a source of nodes.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use reknit_net::{PeerAddr, PeerId, Stream, StreamProtocol, Transport};

use super::frame::{self, PROTOCOL, RANGE_PROTOCOL};
use crate::snap;
use crate::source::{FetchError, NodeSource, RangeReply, RangeRequest, Request};

/// As geth's limit on one message.
const MAX_REPLY_BYTES: usize = 10 << 20;

/// Asks one peer's [`crate::NodeServer`], and redials when the connection is lost.
#[derive(Clone)]
pub struct Libp2pSource {
    transport: Arc<dyn Transport>,
    peer: PeerId,
    nodes: Channel,
    ranges: Channel,
}

#[derive(Clone)]
struct Channel {
    protocol: StreamProtocol,
    /// Opening a stream costs a round trip, so finished ones are used again.
    idle_streams: Arc<Mutex<Vec<Stream>>>,
}

impl Channel {
    fn new(protocol: StreamProtocol) -> Self {
        Self { protocol, idle_streams: Arc::default() }
    }
}

impl Libp2pSource {
    /// A source that dials `peer` when it is first asked.
    pub fn new(transport: Arc<dyn Transport>, peer: PeerAddr) -> Self {
        let id = peer.id();
        transport.add_peer(peer);
        let nodes = Channel::new(PROTOCOL);
        let ranges = Channel::new(RANGE_PROTOCOL);
        Self { transport, peer: id, nodes, ranges }
    }

    async fn ask_for_values(self, request: Request) -> Result<Vec<Bytes>, FetchError> {
        // A stream has one request open at a time, so the id tells nothing apart.
        let (message_id, body) = snap::encode_request(0, &request);
        let reply = self.ask(&self.nodes, message_id, &body).await?;
        let unserved = || FetchError::Unavailable(format!("the peer does not serve {PROTOCOL}"));
        let (_, values) = snap::decode_reply(&reply.ok_or_else(unserved)?).map_err(bad_reply)?;
        Ok(values)
    }

    async fn ask_for_range(self, request: RangeRequest) -> Result<RangeReply, FetchError> {
        let (message_id, body) = snap::encode_range_request(0, &request);
        let Some(reply) = self.ask(&self.ranges, message_id, &body).await? else {
            return Ok(RangeReply::default());
        };
        let (_, range) = snap::decode_range_reply(message_id, &reply).map_err(bad_reply)?;
        Ok(range)
    }

    /// The reply's body; none if the peer does not know the channel's protocol.
    async fn ask(
        &self,
        channel: &Channel,
        message_id: u8,
        body: &[u8],
    ) -> Result<Option<Bytes>, FetchError> {
        let (stream, (reply_id, reply)) = loop {
            let reused = channel.idle_streams.lock().pop();
            let is_reused = reused.is_some();
            let mut stream = match reused {
                Some(stream) => stream,
                None => match self.transport.open(self.peer, channel.protocol.clone()).await {
                    Ok(stream) => stream,
                    Err(error) if error.kind() == io::ErrorKind::Unsupported => return Ok(None),
                    Err(error) => return Err(FetchError::Unavailable(error.to_string())),
                },
            };
            match exchange(&mut stream, message_id, body).await {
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
        channel.idle_streams.lock().push(stream);
        Ok(Some(reply.into()))
    }
}

fn bad_reply(error: alloy_rlp::Error) -> FetchError {
    FetchError::Violation(format!("a bad reply: {error}"))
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
        self.clone().ask_for_values(request).boxed()
    }

    fn fetch_range(
        &self,
        request: RangeRequest,
    ) -> BoxFuture<'static, Result<RangeReply, FetchError>> {
        self.clone().ask_for_range(request).boxed()
    }
}
