//! What validators attest to, and the bucket in which its attestations gather.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::details::Details;
use super::kind::Kind;
use super::malformed::Malformed;
use super::network::ThorNetwork;
use super::proto::NetworkFee;
use super::signer::Signer;
use super::signing::Decoded;

/// With 128 attestations, a subject must still fit in a frame, or it could not be served.
const MAX_BODY: usize = 19_980_000;
/// Monero's fields are trimmed before signing, so anyone could pad an active validator's
/// attestation with spaces, and have it crowd the pool under that validator's name.
const MAX_UNSIGNED: usize = 1024;
/// Real chain names have at most ten letters.
const MAX_CHAIN_NAME: usize = 32;

/// Names a bucket. Subjects share one exactly when Bifrost would put them in one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BucketId {
    pub(crate) kind: Kind,
    pub(crate) hash: [u8; 32],
}

impl fmt::Display for BucketId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0x{}", hex::encode(self.hash))
    }
}

/// What is attested: a transaction, fee, solvency, errata or price feed. Clones are cheap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Subject(Arc<Facts>);

#[derive(Debug, PartialEq, Eq)]
struct Facts {
    bucket: BucketId,
    digest: [u8; 32],
    body: Vec<u8>,
    chain: String,
    inbound: bool,
    allow_future_observation: bool,
    feed_time: i64,
}

impl Subject {
    /// The subject of a quorum message, such as a `QuorumTx`. Its attestations are skipped.
    pub fn decode(kind: Kind, item: &[u8], network: ThorNetwork) -> Result<Self, Malformed> {
        Self::new(kind, Decoded::new(kind, item)?, network)
    }

    /// A chain's fee at a height.
    pub fn network_fee(chain: &str, height: i64, size: u64, rate: u64) -> Result<Self, Malformed> {
        let chain = chain.into();
        let fee = NetworkFee { height, chain, transaction_size: size, transaction_rate: rate };
        Self::new(Kind::NetworkFee, Decoded::Fee(fee), ThorNetwork::default())
    }

    /// The subject whose quorum message has `message` as its field 1, and no flags.
    #[cfg(feature = "testing")]
    pub(crate) fn of(kind: Kind, message: &impl prost::Message) -> Result<Self, Malformed> {
        let mut item = Vec::new();
        prost::encoding::message::encode(1, message, &mut item);
        Self::decode(kind, &item, ThorNetwork::default())
    }

    fn new(kind: Kind, decoded: Decoded, network: ThorNetwork) -> Result<Self, Malformed> {
        decoded.check_fields()?;
        let body = decoded.body();
        if body.len() > MAX_BODY {
            return Err(Malformed::Unacceptable("it is too large to be served in a frame"));
        }
        let chain = decoded.chain();
        let chain = chain[..chain.len().min(MAX_CHAIN_NAME)].escape_ascii().to_string();
        let (inbound, allow_future_observation, feed_time) = match &decoded {
            Decoded::Tx(quorum) => (quorum.inbound, quorum.allow_future_observation, 0),
            Decoded::Feed(feed) => (false, false, feed.time),
            _ => (false, false, 0),
        };
        let (key, payload) = decoded.into_key_and_payload(network);
        if body.len() > payload.len() + MAX_UNSIGNED {
            return Err(Malformed::Unacceptable("it is padded with bytes that are not signed"));
        }
        let mut hash = Sha256::new();
        for part in key {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        let bucket = BucketId { kind, hash: hash.finalize().into() };
        let digest = Sha256::digest(payload).into();
        let facts =
            Facts { bucket, digest, body, chain, inbound, allow_future_observation, feed_time };
        Ok(Self(Arc::new(facts)))
    }

    /// Which kind of evidence it is.
    pub fn kind(&self) -> Kind {
        self.0.bucket.kind
    }

    /// The chain that it is about, escaped for printing. A price feed has none.
    pub fn chain(&self) -> &str {
        &self.0.chain
    }

    /// Its fields: ids, heights, amounts and so on. Each call decodes them anew.
    pub fn details(&self) -> Details {
        Details::of(self.kind(), self.body())
    }

    /// Its protobuf: an `ObservedTx`, `NetworkFee`, `Solvency`, `ErrataTx` or `PriceFeed`.
    pub fn body(&self) -> &[u8] {
        &self.0.body
    }

    /// Whether it is a transaction into a vault.
    pub fn inbound(&self) -> bool {
        self.0.inbound
    }

    /// A transaction's flag of that name. It is not signed, but it is part of the bucket's key.
    pub fn allow_future_observation(&self) -> bool {
        self.0.allow_future_observation
    }

    /// The SHA-256 of its signing payload.
    pub fn digest(&self) -> &[u8; 32] {
        &self.0.digest
    }

    /// Where an attestation by `signer` is held. Only for a price feed does the signer matter.
    pub fn bucket(&self, signer: &Signer) -> BucketId {
        match self.kind() {
            kind @ Kind::PriceFeed => {
                // The key's x alone would give two signers, a point and its negation, one bucket.
                BucketId { kind, hash: Sha256::digest(signer.as_bytes()).into() }
            }
            _ => self.0.bucket,
        }
    }

    /// When a price feed was made, since 1970.
    pub(crate) fn feed_time(&self) -> Option<Duration> {
        if self.kind() != Kind::PriceFeed {
            return None;
        }
        Some(Duration::from_millis(self.0.feed_time.unsigned_abs()))
    }

    /// Whether it takes the place of `held` in a bucket, as only a strictly later feed does.
    pub(crate) fn supersedes(&self, held: &Self) -> bool {
        self.0.feed_time > held.0.feed_time
    }
}
