//! Where missing nodes and code come from.

use bytes::Bytes;
use futures::future::BoxFuture;
use reknit_trie::{B256, Item, Kind};

/// Items to fetch: all nodes or all code, in path order. [`crate::snap`] encodes it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// The state under which the items have these places.
    pub root: B256,
    /// What is wanted. Never empty.
    pub items: Vec<Item>,
    /// The size after which the reply may be cut short.
    pub max_bytes: u64,
}

impl Request {
    /// A request for `items`, which are of one kind.
    pub fn new(root: B256, items: Vec<Item>) -> Self {
        Self { root, items, max_bytes: 1024 * 1024 }
    }

    /// Whether it asks for nodes or for code.
    pub fn kind(&self) -> Kind {
        self.items.first().map_or(Kind::Node, |item| item.kind)
    }
}

/// Consecutive leaves to fetch. [`crate::snap`] encodes it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RangeRequest {
    /// The state that has them.
    pub root: B256,
    /// The hashed addresses of the accounts whose storage is wanted; none for the account trie.
    pub accounts: Vec<B256>,
    /// The first key. Where there are several accounts, the range is all keys.
    pub first: B256,
    /// The last key.
    pub last: B256,
    /// The size after which the reply may be cut short.
    pub max_bytes: u64,
}

/// The answer to a [`RangeRequest`]. The default one says that the source has none of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RangeReply {
    /// The keys and values of each trie, in order and with no gap. Accounts are in slim form.
    pub tries: Vec<Vec<(B256, Bytes)>>,
    /// The nodes on the way to both ends of the last trie's leaves, unless those are all it has.
    pub proof: Vec<Bytes>,
}

/// Why a source gave no reply.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FetchError {
    /// The peer is down, busy or gone. It is asked again after a cool-down.
    #[error("{0}")]
    Unavailable(String),
    /// The peer broke the protocol. It is banned.
    #[error("broke the protocol: {0}")]
    Violation(String),
    /// The peer can never help, as when it is on another chain. It is not asked again.
    #[error("{0}")]
    Unfit(String),
    /// This node failed. The peer is not held to blame.
    #[error("local failure: {0}")]
    Local(String),
}

/// One peer, or anything else that can supply nodes and code.
pub trait NodeSource: Send + Sync + 'static {
    /// A name for logs and status, unique among the healer's sources.
    fn name(&self) -> String;

    /// The values that the source has, in the order asked, with any gaps.
    ///
    /// Several fetches run at once. The healer checks every hash, and drops the future when
    /// its time is up.
    fn fetch(&self, request: Request) -> BoxFuture<'static, Result<Vec<Bytes>, FetchError>>;

    /// The leaves of a range, from which the healer builds and checks a whole subtree at once.
    ///
    /// A source that gives none, as by default, is not blamed, and is asked for single nodes.
    fn fetch_range(
        &self,
        _request: RangeRequest,
    ) -> BoxFuture<'static, Result<RangeReply, FetchError>> {
        Box::pin(std::future::ready(Ok(RangeReply::default())))
    }

    /// Whether it looks paths up under some other root than the request's. Values that nobody
    /// asked for are then expected, and bring no ban.
    fn paths_may_be_stale(&self) -> bool {
        false
    }
}
