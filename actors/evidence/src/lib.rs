//! Start-up recovery of signed attestations, wire-compatible with Bifrost.
//!
//! A validator that restarts has missed its peers' attestations. When the [`Host`] says that the
//! node is active, [`Evidence`] makes one bounded collection from its peers, keeps what verifies
//! in a pool on disk and delivers it to the host. It serves that pool to peers all the while.
//!
//! ```text
//! Collector            the one group, the 50 attempts and the two hours
//! └─ PeerAttempt       one transfer, spooled to disk
//!    └─ ImportWorker   one batch
//! Budget               spool space, import memory and verifying threads
//! Pool                 what is held
//! DeliveryActor        delivers it to the host
//! Exporter             the two export slots
//! └─ Export            one snapshot for one peer
//! ```

mod archive;
mod collect;
mod config;
mod error;
mod format;
mod handle;
mod host;
mod import;
mod pool;
mod report;
mod serve;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
mod wire;

pub use archive::{Archive, Exported};
pub use collect::{Collector, MAX_REQUESTS, Tick, WINDOW};
pub use config::Config;
pub use error::Error;
pub use format::{
    Attestation, BucketId, Item, Kind, Malformed, Signer, SignerError, Subject, ThorNetwork,
};
pub use handle::{Evidence, Setup};
pub use host::{ActiveSet, Answer, Host, HostError, StaticHost, Thornode};
#[doc(hidden)]
pub use pool::POOL_PART;
pub use pool::{Add, Committed, Holding, Pool, QuorumSubmitted};
pub use report::{
    Collection, CollectorStatus, Counts, Ending, Event, ExportStatus, Outcome, PoolStatus, Reason,
    Report, Status, Tally,
};
pub use serve::EXPORT_SLOTS;
pub use wire::PROTOCOL;
