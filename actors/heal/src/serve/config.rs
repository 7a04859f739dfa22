//! The node server's settings.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::check_ranges;
use crate::error::Error;

/// How much of this node peers may use for their healing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerConfig {
    /// The size after which a reply is cut short.
    pub max_reply_bytes: u64,
    /// Store reads for one request, ancestors included, after which its reply is cut short.
    pub max_lookups: usize,
    /// Streams that one peer may hold. Each carries one request at a time.
    pub max_requests_per_peer: usize,
    /// Streams that all peers together may hold.
    pub max_requests: usize,
    /// Requests that read the store at once. The others wait in order.
    pub workers: usize,
    /// How long a peer may take to send its next request or to read a reply.
    #[serde(with = "reknit_supervise::duration")]
    pub stream_timeout: Duration,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            max_reply_bytes: 1 << 20,
            max_lookups: 8192,
            max_requests_per_peer: 16,
            max_requests: 128,
            workers: 4,
            stream_timeout: Duration::from_secs(30),
        }
    }
}

impl ServerConfig {
    /// Names the first setting that is out of range.
    pub fn check(&self) -> Result<(), Error> {
        check_ranges(&[
            ("max_reply_bytes", self.max_reply_bytes.into(), 2 << 20),
            ("max_lookups", self.max_lookups as u128, 1 << 20),
            ("max_requests_per_peer", self.max_requests_per_peer as u128, 1024),
            ("max_requests", self.max_requests as u128, 4096),
            ("workers", self.workers as u128, 256),
            ("stream_timeout (in ms)", self.stream_timeout.as_millis(), 86_400_000),
        ])
    }
}
