//! The healer's requests, over snap.

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use reknit_heal::{FetchError, Kind, NodeSource, RangeReply, RangeRequest, Request, snap};

use crate::call::Protocol;
use crate::message::Snap;
use crate::source::EnodeSource;

impl EnodeSource {
    /// Connects, and fails unless the peer serves state.
    pub(crate) async fn snap_version(&self) -> Result<Snap, FetchError> {
        let peer = self.connect().await?;
        peer.greeting.snap.ok_or_else(|| FetchError::Unavailable(peer.greeting.why_no_state()))
    }

    async fn fetch_values(self, request: Request) -> Result<Vec<Bytes>, FetchError> {
        // snap/2 has no request for trie nodes.
        if self.snap_version().await? == Snap::V2 && request.kind() == Kind::Node {
            return snap::fetch_by_proofs(&self, request).await;
        }
        let encode = |id| snap::encode_request(id, &request);
        let (_, values) = self.call(Protocol::Snap, encode, snap::decode_reply).await?;
        Ok(values)
    }

    async fn fetch_leaves(self, request: RangeRequest) -> Result<RangeReply, FetchError> {
        self.snap_version().await?;
        let encode = |id| snap::encode_range_request(id, &request);
        let decode = |body: &Bytes| snap::decode_range_reply(request.message_id(), body);
        let (_, range) = self.call(Protocol::Snap, encode, decode).await?;
        Ok(range)
    }
}

impl NodeSource for EnodeSource {
    fn name(&self) -> String {
        self.label()
    }

    fn fetch(&self, request: Request) -> BoxFuture<'static, Result<Vec<Bytes>, FetchError>> {
        self.clone().fetch_values(request).boxed()
    }

    fn fetch_range(
        &self,
        request: RangeRequest,
    ) -> BoxFuture<'static, Result<RangeReply, FetchError>> {
        self.clone().fetch_leaves(request).boxed()
    }
}
