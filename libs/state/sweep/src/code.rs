//! Checks contract code.
//!
//! Code sorts by its hash and not by its account, so a sweep cannot follow it with a cursor. It is
//! scanned beforehand, and the hashes of the sound codes are kept in an index.

use alloy_primitives::keccak256;
use reknit_kv::{CancellationToken, ReadError, StoreError};
use reknit_trie::{B256, Item};

use crate::column::Column;
use crate::fault::{Defect, Fault};
use crate::hashed::HashedCursor;
use crate::reader::StateReader;
use crate::span::Span;

/// Codes in an index, which limits it to 64 MiB. A sweep looks up the rest, which is only slower.
const MAX_INDEXED: usize = 4 << 20;
/// Verdicts that one sweep remembers on codes outside the index. Most contracts share a few codes.
const RECENT_VERDICTS: usize = 4096;

/// The codes that are known to be stored and sound, by the first half of their hashes.
#[derive(Debug, Default)]
pub struct CodeIndex(Vec<u128>);

impl CodeIndex {
    /// Hashes the stored codes whose hashes lie in `span`, and reports the wrong ones.
    pub fn scan(
        state: &dyn StateReader,
        span: Span,
        cancel: &CancellationToken,
        on_fault: &mut dyn FnMut(Fault),
    ) -> Result<Self, ReadError> {
        let range = span.keys_in(Column::Codes);
        let mut cursor = HashedCursor::new(state.cursor(Column::Codes, &range), cancel);
        let mut sound = Vec::new();
        while cursor.peek()?.is_some() {
            let entry = cursor.take();
            // A key of another length is not a code's. It only shares the client's prefix.
            let Ok(hash) = B256::try_from(entry.key) else { continue };
            if hash != *entry.hash {
                on_fault(Fault::Code { defect: Defect::Wrong, hash, account: None });
            } else if sound.len() < MAX_INDEXED {
                sound.push(first_half(hash));
            }
        }
        Ok(Self(sound))
    }

    /// Adds the codes of another span, as far as there is room.
    pub fn merge(&mut self, other: Self) {
        let Some(first) = other.0.first() else { return };
        let place = self.0.partition_point(|known| known < first);
        let room = MAX_INDEXED - self.0.len();
        self.0.splice(place..place, other.0.into_iter().take(room));
    }

    fn contains(&self, hash: B256) -> bool {
        self.0.binary_search(&first_half(hash)).is_ok()
    }
}

fn first_half(hash: B256) -> u128 {
    u128::from_be_bytes(hash.0.as_chunks().0[0])
}

/// What is wrong with the code of this hash, if anything.
pub fn judge_code(state: &dyn StateReader, hash: B256) -> Result<Option<Defect>, StoreError> {
    judge_code_of(state, hash, B256::ZERO)
}

fn judge_code_of(
    state: &dyn StateReader,
    hash: B256,
    account: B256,
) -> Result<Option<Defect>, StoreError> {
    Ok(match state.item(&Item::code(hash, account))? {
        None => Some(Defect::Missing),
        Some(code) if keccak256(&code) != hash => Some(Defect::Wrong),
        Some(_) => None,
    })
}

/// Judges the codes that a sweep's accounts refer to.
pub(crate) struct CodeChecker<'a> {
    state: &'a dyn StateReader,
    index: &'a CodeIndex,
    recent: Vec<Option<(B256, Option<Defect>)>>,
}

impl<'a> CodeChecker<'a> {
    pub fn new(state: &'a dyn StateReader, index: &'a CodeIndex) -> Self {
        Self { state, index, recent: Vec::new() }
    }

    pub fn judge(&mut self, hash: B256, account: B256) -> Result<Option<Defect>, ReadError> {
        if self.index.contains(hash) {
            return Ok(None);
        }
        if self.state.has_code_by_account() {
            return Ok(judge_code_of(self.state, hash, account)?);
        }
        self.recent.resize(RECENT_VERDICTS, None);
        let recent = &mut self.recent[first_half(hash) as usize % RECENT_VERDICTS];
        if let Some((known, verdict)) = *recent
            && known == hash
        {
            return Ok(verdict);
        }
        let verdict = judge_code(self.state, hash)?;
        *recent = Some((hash, verdict));
        Ok(verdict)
    }
}
