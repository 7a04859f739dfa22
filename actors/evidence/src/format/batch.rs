//! Reads a `QuorumState` a little at a time, so that memory follows its size on the wire.

use bytes::{Buf, Bytes};
use tokio_util::sync::CancellationToken;

use super::attestation::Attestation;
use super::fields::Fields;
use super::item::Item;
use super::kind::Kind;
use super::malformed::Malformed;
use super::network::ThorNetwork;
use super::signing::Decoded;
use super::subject::Subject;

/// Attestations in a chunk: some 20 ms of verifying, which is how long a cancel may wait.
const CHUNK: usize = 512;
/// A chunk also ends once it has covered this much of the batch, whatever that held.
const CHUNK_BYTES: usize = 256 * 1024;

/// Finds what would fail or void the whole batch, before any of it is imported. A frame can hold
/// ten million items, so it gives up, with no verdict, once it is cancelled.
pub fn check_batch(batch: &[u8], cancel: &CancellationToken) -> Result<(), Malformed> {
    let mut voided = Ok(());
    for (index, field) in Fields(batch).enumerate() {
        if index % CHUNK == 0 && cancel.is_cancelled() {
            break;
        }
        let field = field?;
        let Some(kind) = Kind::of_field(field.number) else { continue };
        let item = field.bytes()?;
        match Decoded::new(kind, item) {
            Ok(_) | Err(Malformed::Unacceptable(_)) => {}
            Err(missing @ Malformed::NoSubject(_)) => voided = Err(missing),
            Err(undecodable) => return Err(undecodable),
        }
        for message in Fields(item).numbered(2) {
            Attestation::decode(message?)?;
        }
    }
    voided
}

/// The next attestations of a batch. An item may span several chunks.
#[derive(Default)]
pub struct Chunk {
    /// None of them is without attestations.
    pub items: Vec<Item>,
    /// Attestations of the wrong length, or of an unacceptable subject.
    pub rejected: usize,
}

/// A position in a batch that has passed [`check_batch`].
pub struct BatchReader {
    network: ThorNetwork,
    batch: Bytes,
    /// The rest of the item being read, with its subject if that is acceptable.
    item: Bytes,
    subject: Option<Subject>,
}

impl BatchReader {
    pub fn new(batch: Bytes, network: ThorNetwork) -> Self {
        Self { network, batch, item: Bytes::new(), subject: None }
    }

    pub fn is_finished(&self) -> bool {
        self.batch.is_empty() && self.item.is_empty()
    }

    pub fn next_chunk(&mut self) -> Result<Chunk, Malformed> {
        let mut chunk = Chunk::default();
        let mut room = CHUNK;
        let start = self.batch.len();
        while room > 0 && start - self.batch.len() < CHUNK_BYTES && !self.is_finished() {
            if self.item.is_empty() {
                self.open_item()?;
            }
            let (attestations, read) = self.read_attestations(room)?;
            chunk.rejected += read - attestations.len();
            room -= attestations.len();
            if let Some(subject) = self.subject.as_ref().filter(|_| !attestations.is_empty()) {
                chunk.items.push(Item::new(subject.clone(), attestations));
            }
        }
        Ok(chunk)
    }

    fn open_item(&mut self) -> Result<(), Malformed> {
        let mut fields = Fields(&self.batch);
        if let Some(field) = fields.next().transpose()?
            && let Some(kind) = Kind::of_field(field.number)
            && Fields(field.bytes()?).numbered(2).next().is_some()
        {
            self.item = self.batch.slice_ref(field.bytes()?);
            self.subject = Subject::decode(kind, &self.item, self.network).ok();
        }
        self.batch.advance(self.batch.len() - fields.0.len());
        Ok(())
    }

    /// Up to `limit` that are worth verifying, and how many were read to find them.
    fn read_attestations(&mut self, limit: usize) -> Result<(Vec<Attestation>, usize), Malformed> {
        let mut fields = Fields(&self.item);
        let mut attestations = Vec::new();
        let mut read = 0;
        while attestations.len() < limit
            && let Some(field) = fields.next().transpose()?
        {
            if field.number == 2 {
                read += 1;
                let attestation = Attestation::decode(field.bytes()?)?;
                attestations.extend(attestation.filter(|_| self.subject.is_some()));
            }
        }
        self.item.advance(self.item.len() - fields.0.len());
        Ok((attestations, read))
    }
}
