//! What earlier checks have proved of data that never changes, so that a checksum now suffices.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A client's records of its proofs, under numbers of its choice. They outlast changes to the
/// files, so each must hold a digest of all that it vouches for.
#[derive(Default)]
pub struct Proofs(Mutex<BTreeMap<u64, String>>);

impl Proofs {
    /// The record under `key`, if there is one of this type.
    pub fn get<T: DeserializeOwned>(&self, key: u64) -> Option<T> {
        serde_json::from_str(self.records().get(&key)?).ok()
    }

    /// Replaces the record under `key`.
    pub fn put(&self, key: u64, record: &impl Serialize) {
        let json = serde_json::to_string(record).expect("a proof has only plain fields");
        self.records().insert(key, json);
    }

    pub(super) fn of(records: BTreeMap<u64, String>) -> Self {
        Self(Mutex::new(records))
    }

    pub(super) fn records(&self) -> MutexGuard<'_, BTreeMap<u64, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
