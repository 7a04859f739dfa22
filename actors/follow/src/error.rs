//! What can go wrong with a JSON-RPC endpoint, in words for its operator.

use std::time::Duration;

/// Why following failed.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The URL has another scheme than `http` or `https`.
    #[error("a JSON-RPC URL must start with http:// or https://, not {0:?}")]
    NotHttp(String),
    /// The endpoint is down, refuses us, or is no Ethereum client.
    #[error("cannot use the JSON-RPC endpoint {origin}: {cause}")]
    #[non_exhaustive]
    Endpoint {
        /// Its scheme, host and port.
        origin: String,
        /// What it did.
        cause: String,
        /// Set if it may work later, though no sooner than this.
        retry_after: Option<Duration>,
    },
    /// The endpoint does not offer this method.
    #[error("the JSON-RPC endpoint has no {0}: start geth with --http --http.api eth")]
    NoMethod(&'static str),
    /// The scope was cancelled.
    #[error("it was stopped")]
    Stopped,
}

impl Error {
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Endpoint { retry_after, .. } => *retry_after,
            _ => None,
        }
    }
}
