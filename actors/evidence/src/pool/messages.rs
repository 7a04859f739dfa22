//! What the host and the other actors send to the pool.

use std::sync::Arc;

use actix::Message;
use tokio::sync::watch;

use super::bucket::{Bucket, Slot};
use super::claims::Claimed;
use crate::error::Error;
use crate::format::item::Item;
use crate::format::signer::Signer;
use crate::format::subject::BucketId;
use crate::report::{PoolStatus, Tally};

/// Verifies and keeps attestations that the host made or heard live. They are served to peers,
/// and are not marked for delivery.
#[derive(Debug, Message)]
#[rtype(result = "Result<Tally, Error>")]
pub struct Add(pub(super) Item);

impl Add {
    /// The message for this item.
    pub fn new(item: Item) -> Self {
        Self(item)
    }
}

/// Says that attestations are on the chain, so that they are no longer served. The answer is
/// whether the bucket is held.
#[derive(Debug, Message)]
#[rtype(result = "Result<bool, Error>")]
pub struct Committed(pub(super) BucketId, pub(super) Vec<Signer>);

impl Committed {
    /// The message for these signers of a bucket.
    pub fn new(bucket: BucketId, signers: impl IntoIterator<Item = Signer>) -> Self {
        Self(bucket, signers.into_iter().collect())
    }
}

/// Says that a bucket's quorum was submitted, so that it expires five minutes later. The answer
/// is whether the bucket is held.
#[derive(Debug, Message)]
#[rtype(result = "Result<bool, Error>")]
pub struct QuorumSubmitted(pub(super) BucketId);

impl QuorumSubmitted {
    /// The message for this bucket.
    pub fn new(bucket: BucketId) -> Self {
        Self(bucket)
    }
}

/// One import's tally. The pool writes it as it decides, so it is true even if the importer dies.
pub(crate) type Progress = watch::Sender<Tally>;

/// Sorts a chunk into what is settled, what to verify and what another worker is verifying.
#[derive(Message)]
#[rtype(result = "Result<Claimed, Error>")]
pub(crate) struct Claim {
    pub items: Vec<Item>,
    pub rejected: usize,
    pub progress: Progress,
}

/// Keeps verified attestations.
#[derive(Message)]
#[rtype(result = "Result<(), Error>")]
pub(crate) struct Insert {
    pub verified: Vec<Item>,
    pub rejected: usize,
    pub delivered: bool,
    pub progress: Progress,
}

#[derive(Message)]
#[rtype(result = "Vec<Arc<Bucket>>")]
pub(crate) struct Snapshot;

/// The next buckets that the host has yet to take.
#[derive(Message)]
#[rtype(result = "Vec<Arc<Bucket>>")]
pub(super) struct Undelivered {
    pub after: Option<Slot>,
}

#[derive(Message)]
#[rtype(result = "Result<(), Error>")]
pub(super) struct Delivered(pub Vec<Arc<Bucket>>);

#[derive(Message)]
#[rtype(result = "PoolStatus")]
pub(crate) struct GetPoolStatus;

#[derive(Message)]
#[rtype(result = "Result<(), Error>")]
pub(super) struct Sweep;
