//! Who holds shares of the key.

use serde::{Deserialize, Serialize};

use super::scheme::{Scheme, ThresholdKey};
use crate::error::Error;
use crate::keys::{Hash, PublicKey, Statement};
use crate::limits::{HOLDERS, MAX_PIECE};
use crate::payload::Payload;
use crate::validator::chain::Validator;

/// The public result of one ceremony. Shares of different sharings do not combine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sharing {
    /// The record whose guardians hold it, and that record's version.
    pub record: Hash,
    pub version: u64,
    /// 1 for a new key, then one more than the sharing that it was dealt from.
    pub generation: u64,
    /// The hash of the ceremony's openings. By signing it, all confirm that they saw the same.
    pub transcript: Hash,
    pub scheme: Scheme,
    /// As FROST encodes it, which for BIP-340 puts a parity byte first.
    pub verifying_key: Payload,
    pub threshold: usize,
    pub holders: Vec<PublicKey>,
    /// The public half of each holder's share.
    pub verifying_shares: Vec<Payload>,
    /// Whether the key was frozen. Sharings from before this was kept do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frozen: Option<bool>,
    /// For BIP-340: the x-only key that was tweaked into `verifying_key`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub internal_key: Option<PublicKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub validator: Option<Validator>,
}

/// Puts all sharings in one order, on which every node agrees.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Rank {
    pub version: u64,
    pub generation: u64,
    pub hash: Hash,
}

impl Sharing {
    /// An Ed25519 key as a sharing in which `holder` has all of it.
    pub fn whole(key: PublicKey, holder: PublicKey) -> Self {
        Self {
            record: Hash([0; 32]),
            version: 0,
            generation: 0,
            transcript: Hash([0; 32]),
            scheme: Scheme::Ed25519,
            verifying_key: Payload(key.0.into()),
            threshold: 1,
            holders: vec![holder],
            verifying_shares: vec![Payload(key.0.into())],
            frozen: None,
            internal_key: None,
            validator: None,
        }
    }

    pub fn statement(&self, group: Hash) -> Statement {
        let statement = Statement::new("sharing", Some(group))
            .bytes(self.record)
            .number(self.version)
            .number(self.generation)
            .bytes(self.transcript)
            .number(self.scheme as u64)
            .bytes(&self.verifying_key)
            .number(self.threshold as u64)
            .keys(&self.holders)
            .number(self.verifying_shares.len() as u64);
        let mut statement = self.verifying_shares.iter().fold(statement, Statement::bytes);
        if let Some(frozen) = self.frozen {
            statement = statement.number(frozen.into());
        }
        if let Some(key) = self.internal_key {
            statement = statement.bytes(key);
        }
        if let Some(validator) = self.validator {
            statement = validator.append_to(statement);
        }
        statement
    }

    /// Checks its shape, which no certificate vouches for if it comes in a record.
    pub fn validate(&self) -> Result<(), Error> {
        let count = self.holders.len();
        let mut points = self.verifying_shares.iter().chain([&self.verifying_key]);
        let is_sound = HOLDERS.contains(&count)
            && self.verifying_shares.len() == count
            && (count / 2 + 1..=count).contains(&self.threshold)
            && points.all(|point| point.0.len() <= MAX_PIECE);
        if is_sound { Ok(()) } else { Err(Error::Invalid("the sharing is malformed".into())) }
    }

    /// The public half of the share of `guardian`.
    pub fn verifying_share(&self, guardian: &PublicKey) -> Option<&Payload> {
        self.verifying_shares.get(self.place(guardian)?)
    }

    pub fn rank(&self, group: Hash) -> Rank {
        let hash = self.statement(group).hash();
        Rank { version: self.version, generation: self.generation, hash }
    }

    pub fn key(&self) -> ThresholdKey {
        let bytes = self.verifying_key.0.last_chunk().copied().unwrap_or_default();
        ThresholdKey { scheme: self.scheme, public_key: PublicKey(bytes) }
    }

    /// The index of `guardian` among the holders, which names it to FROST.
    pub fn place(&self, guardian: &PublicKey) -> Option<usize> {
        self.holders.iter().position(|holder| holder == guardian)
    }
}
