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
mod env;
mod error;
mod format;
mod handle;
mod host;
mod import;
mod pool;
mod report;
mod serve;
mod setup;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
mod wire;

pub use archive::{Archive, Exported};
pub use collect::{Collector, MAX_REQUESTS, Tick};
pub use config::{Config, WINDOW};
pub use error::Error;
pub use format::attestation::Attestation;
pub use format::details::{Amount, Details, Price};
pub use format::item::Item;
pub use format::kind::Kind;
pub use format::malformed::Malformed;
pub use format::network::ThorNetwork;
pub use format::signer::{Signer, SignerError};
pub use format::subject::{BucketId, Subject};
pub use handle::Evidence;
pub use host::active_set::ActiveSet;
pub use host::fixed::StaticHost;
pub use host::interface::{Answer, Host, HostError};
pub use host::thornode::Thornode;
pub use pool::actor::Pool;
pub use pool::bucket::Holding;
pub use pool::messages::{Add, Committed, QuorumSubmitted};
#[doc(hidden)]
pub use pool::store::POOL_PART;
pub use report::{
    Collection, CollectorStatus, Counts, Ending, Event, ExportStatus, Outcome, PoolStatus, Reason,
    Report, Status, Tally,
};
pub use ruint::aliases::U256;
pub use serve::EXPORT_SLOTS;
pub use setup::Setup;
pub use wire::PROTOCOL;
