//! The evidence that is held: in memory under a quota, and written through to parity-db.

mod actor;
mod bucket;
mod claims;
mod delivery;
mod messages;
mod standing;
mod state;
mod store;

pub use actor::Pool;
pub(crate) use bucket::Bucket;
pub use bucket::Holding;
pub(crate) use claims::{Claimed, Ticket};
pub(crate) use delivery::DeliveryActor;
pub use messages::{Add, Committed, QuorumSubmitted};
pub(crate) use messages::{Claim, GetPoolStatus, Insert, Progress, Snapshot};
pub use store::POOL_PART;
