//! Code sorts by its hash and not by its account, so it is checked first and remembered.

use alloy_primitives::keccak256;
use reknit_trie::B256;

use crate::fault::{Defect, Fault};
use crate::hashed::HashedCursor;
use crate::keys;
use crate::span::Span;
use crate::store::{Error, Store, StoreError};

/// 64 MiB. A sweep looks up the codes that do not fit, which is only slower.
const MAX_INDEXED: usize = 4 << 20;
/// Verdicts that one sweep remembers on codes outside the index. Most contracts share a few codes.
const RECENT_VERDICTS: usize = 4096;

/// The codes that are known to be stored and sound, by the first half of their hashes.
#[derive(Debug, Default)]
pub struct CodeIndex(Vec<u128>);

impl CodeIndex {
    /// Hashes the stored codes whose hashes lie in `span`, and reports the wrong ones.
    pub fn scan(
        store: &dyn Store,
        span: Span,
        is_cancelled: &dyn Fn() -> bool,
        report: &mut dyn FnMut(Fault),
    ) -> Result<Self, Error> {
        let range = span.keys_under(&[keys::CODE]);
        let mut cursor = HashedCursor::new(store.cursor(&range), is_cancelled);
        let mut sound = Vec::new();
        while cursor.peek()?.is_some() {
            let entry = cursor.take();
            // Keys of other lengths start with the same letter by chance.
            let Ok(hash) = B256::try_from(&entry.key[1..]) else { continue };
            if hash != *entry.hash {
                report(Fault::Code { defect: Defect::Wrong, hash, account: None });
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

/// What geth would read as the code of this hash, sound or not.
pub fn read_code(store: &dyn Store, hash: B256) -> Result<Option<Vec<u8>>, StoreError> {
    let read = |key: &[u8]| Ok(store.get(key)?.filter(|code| !code.is_empty()));
    match read(&keys::code(hash)) {
        Ok(None) => read(hash.as_slice()),
        prefixed => prefixed,
    }
}

/// What is wrong with the code of this hash, if anything.
pub fn judge_code(store: &dyn Store, hash: B256) -> Result<Option<Defect>, StoreError> {
    Ok(match read_code(store, hash)? {
        None => Some(Defect::Missing),
        Some(code) if keccak256(&code) != hash => Some(Defect::Wrong),
        Some(_) => None,
    })
}

/// Judges the codes that a sweep's accounts refer to.
pub(crate) struct Codes<'a> {
    store: &'a dyn Store,
    index: &'a CodeIndex,
    recent: Vec<Option<(B256, Option<Defect>)>>,
}

impl<'a> Codes<'a> {
    pub fn new(store: &'a dyn Store, index: &'a CodeIndex) -> Self {
        Self { store, index, recent: Vec::new() }
    }

    pub fn judge(&mut self, hash: B256) -> Result<Option<Defect>, Error> {
        if self.index.contains(hash) {
            return Ok(None);
        }
        self.recent.resize(RECENT_VERDICTS, None);
        let recent = &mut self.recent[first_half(hash) as usize % RECENT_VERDICTS];
        if let Some((_, verdict)) = recent.filter(|(known, _)| *known == hash) {
            return Ok(verdict);
        }
        let verdict = judge_code(self.store, hash)?;
        *recent = Some((hash, verdict));
        Ok(verdict)
    }
}
