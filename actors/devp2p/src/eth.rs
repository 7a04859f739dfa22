//! Requests for blocks, over eth. Nothing that they give has been verified.

use alloy_primitives::B256;
use bytes::Bytes;
use reknit_heal::FetchError;

use crate::call::Protocol;
use crate::message::{self, GET_BODIES, GET_HEADERS, GET_RECEIPTS, list};
use crate::source::EnodeSource;

/// These serve reknit's own repair, and are no part of the stable API. Each item is one RLP list.
#[doc(hidden)]
impl EnodeSource {
    /// The hash of the first block of the peer's chain.
    pub async fn genesis(&self) -> Result<B256, FetchError> {
        Ok(self.connect().await?.status.genesis)
    }

    /// Up to `count` headers: that of `hash`, and then its ancestors'.
    pub async fn ancestry(&self, hash: B256, count: usize) -> Result<Vec<Bytes>, FetchError> {
        self.items(GET_HEADERS, count, |id| message::get_headers(id, &hash, count as u64, true))
            .await
    }

    /// Up to `count` headers of the peer's own chain, `stride` blocks apart.
    pub(crate) async fn headers_from(
        &self,
        number: u64,
        count: u64,
        stride: u64,
    ) -> Result<Vec<Bytes>, FetchError> {
        let query = list(&[&number, &count, &(stride - 1), &false]);
        let encode = |id: u64| message::wrap(&[alloy_rlp::encode(id), query].concat());
        self.items(GET_HEADERS, count as usize, encode).await
    }

    /// The bodies that the peer has, in the order asked.
    pub async fn bodies(&self, hashes: Vec<B256>) -> Result<Vec<Bytes>, FetchError> {
        self.items(GET_BODIES, hashes.len(), |id| list(&[&id, &hashes])).await
    }

    /// The receipts of each block that the peer has, in the order asked.
    pub async fn receipts(&self, hashes: Vec<B256>) -> Result<Vec<Bytes>, FetchError> {
        self.items(GET_RECEIPTS, hashes.len(), |id| list(&[&id, &hashes])).await
    }

    async fn items(
        &self,
        code: u8,
        limit: usize,
        encode: impl FnOnce(u64) -> Vec<u8>,
    ) -> Result<Vec<Bytes>, FetchError> {
        let decode = |body: &Bytes| {
            let items = message::items_of_reply(body, limit)?;
            Ok(items.into_iter().map(|item| body.slice_ref(item)).collect())
        };
        self.call(Protocol::Eth, |id| (code, encode(id)), decode).await
    }
}
