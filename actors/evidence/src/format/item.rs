//! A subject with its attestations, and its encoding.

use prost::encoding::{self, WireType, encode_key, encode_varint};

use super::attestation::{Attestation, Verifier};
use super::fields::Fields;
use super::kind::Kind;
use super::malformed::Malformed;
use super::network::ThorNetwork;
use super::subject::Subject;

/// The most that a bounded Bifrost takes in one item.
pub(crate) const ATTESTATIONS_PER_ITEM: usize = 128;

/// One quorum message: a subject and some attestations of it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Item {
    /// What is attested.
    pub subject: Subject,
    /// Who attests it.
    pub attestations: Vec<Attestation>,
}

impl Item {
    /// An item whose attestations have not been verified.
    pub fn new(subject: Subject, attestations: Vec<Attestation>) -> Self {
        Self { subject, attestations }
    }

    /// Reads a quorum message of this kind. Attestations of the wrong length are left out.
    pub fn decode(kind: Kind, item: &[u8], network: ThorNetwork) -> Result<Self, Malformed> {
        let attestations = Fields(item)
            .numbered(2)
            .filter_map(|message| message.and_then(Attestation::decode).transpose())
            .collect::<Result<_, _>>()?;
        Ok(Self::new(Subject::decode(kind, item, network)?, attestations))
    }

    /// The quorum message, such as a `QuorumTx`.
    pub fn encode(&self) -> Vec<u8> {
        let mut item = Vec::new();
        put(1, self.subject.body(), &mut item);
        let mut message = Vec::new();
        for attestation in &self.attestations {
            message.clear();
            put(1, attestation.signer.as_bytes(), &mut message);
            put(2, &attestation.signature, &mut message);
            put(2, &message, &mut item);
        }
        let flags = [(3, self.subject.inbound()), (4, self.subject.allow_future_observation())];
        for (number, flag) in flags.into_iter().filter(|(_, flag)| *flag) {
            encoding::bool::encode(number, &flag, &mut item);
        }
        item
    }

    /// One `QuorumState` that holds these items.
    pub fn encode_state<'a>(items: impl IntoIterator<Item = &'a Self>) -> Vec<u8> {
        let mut state = Vec::new();
        for item in items {
            encode_entry(item.subject.kind(), &item.encode(), &mut state);
        }
        state
    }
}

/// Appends an encoded item to a `QuorumState`.
pub(crate) fn encode_entry(kind: Kind, item: &[u8], state: &mut Vec<u8>) {
    put(kind as u32, item, state);
}

fn put(number: u32, contents: &[u8], message: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, message);
    encode_varint(contents.len() as u64, message);
    message.extend_from_slice(contents);
}

/// The items with only their valid attestations, and how many were not valid. Slow.
pub fn verify(mut items: Vec<Item>) -> (Vec<Item>, usize) {
    let mut verifier = Verifier::default();
    let mut invalid = 0;
    for Item { subject, attestations } in &mut items {
        invalid += attestations.extract_if(.., |one| !verifier.is_valid(subject, one)).count();
    }
    (items, invalid)
}
