//! The limits that an operator can change.

use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::format::network::ThorNetwork;

/// Settings of the evidence part. The defaults are Bifrost's, where it has one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The THORChain network. Monero observations sign its name.
    pub network: ThorNetwork,
    /// Peers asked in one group.
    pub ask_peers: usize,
    /// How often status is checked, groups are launched and evidence is delivered.
    #[serde(with = "reknit_supervise::duration")]
    pub tick: Duration,
    /// The deadline of one transfer, in either direction.
    #[serde(with = "reknit_supervise::duration")]
    pub state_sync_timeout: Duration,
    /// The time allowed for one whole frame.
    #[serde(with = "reknit_supervise::duration")]
    pub frame_timeout: Duration,
    /// The time allowed for one call to the host.
    #[serde(with = "reknit_supervise::duration")]
    pub host_timeout: Duration,
    /// Disk for batches that wait to be imported, over all attempts.
    pub spool_quota: ByteSize,
    /// Bytes of batches being imported at once. A larger batch is imported alone.
    pub import_memory: ByteSize,
    /// Batches being imported at once.
    pub import_workers: usize,
    /// Threads that verify signatures at once; 0 for one per core.
    pub verify_threads: usize,
    /// The size of the pool, in memory and on disk.
    pub pool_quota: ByteSize,
    /// Reset requesters that are not in the active set.
    pub serve_active_only: bool,
    /// Reject attestations by signers that are not in the active set, where the host knows it.
    pub reject_inactive_signers: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            network: ThorNetwork::Mainnet,
            ask_peers: 10,
            tick: Duration::from_secs(1),
            state_sync_timeout: Duration::from_secs(30 * 60),
            frame_timeout: Duration::from_secs(40),
            host_timeout: Duration::from_secs(10),
            spool_quota: ByteSize::gib(4),
            import_memory: ByteSize::mib(48),
            import_workers: 4,
            verify_threads: 0,
            pool_quota: ByteSize::mib(128),
            serve_active_only: false,
            reject_inactive_signers: false,
        }
    }
}

impl Config {
    /// Names the first setting that is out of range.
    pub fn check(&self) -> Result<(), Error> {
        let require = |key, holds, expected| {
            if holds { Ok(()) } else { Err(Error::Config { key, expected }) }
        };
        for (key, time) in [
            ("tick", self.tick),
            ("state_sync_timeout", self.state_sync_timeout),
            ("frame_timeout", self.frame_timeout),
            ("host_timeout", self.host_timeout),
        ] {
            require(key, (Duration::from_millis(1)..=WINDOW).contains(&time), "from 1ms to 2h")?;
        }
        for (key, size) in [
            ("spool_quota", self.spool_quota),
            ("import_memory", self.import_memory),
            ("pool_quota", self.pool_quota),
        ] {
            let range = ByteSize::kib(64)..=ByteSize::tib(1024);
            require(key, range.contains(&size), "from 64 KiB to 1 PiB")?;
        }
        require("ask_peers", self.ask_peers > 0, "at least 1")?;
        require("import_workers", (1..=256).contains(&self.import_workers), "from 1 to 256")?;
        require("verify_threads", self.verify_threads <= 256, "from 0 to 256")
    }

    pub(crate) fn threads(&self) -> usize {
        match self.verify_threads {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            threads => threads,
        }
    }
}

/// How long after activation its collection may run.
pub const WINDOW: Duration = Duration::from_secs(2 * 60 * 60);
