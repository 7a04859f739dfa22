//! Half-open ranges of keys.

use serde::{Deserialize, Serialize};

/// The keys from `from` up to, but without, `to`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRange {
    /// The first key.
    pub from: Vec<u8>,
    /// The first key after the range. Empty if the range has no end.
    pub to: Vec<u8>,
}

impl KeyRange {
    /// Every key.
    pub const ALL: Self = Self { from: Vec::new(), to: Vec::new() };

    /// All keys that start with `prefix`.
    pub fn under(prefix: &[u8]) -> Self {
        Self { from: prefix.to_vec(), to: after_prefix(prefix) }
    }

    /// One key.
    pub fn only(key: &[u8]) -> Self {
        Self::inclusive(key, key)
    }

    /// The keys from `first` to `last`, both included.
    pub fn inclusive(first: &[u8], last: &[u8]) -> Self {
        Self { from: first.to_vec(), to: [last, &[0]].concat() }
    }

    /// The same keys, each with `prefix` in front.
    pub fn with_prefix(&self, prefix: &[u8]) -> Self {
        let to =
            if self.to.is_empty() { after_prefix(prefix) } else { [prefix, &self.to].concat() };
        Self { from: [prefix, &self.from].concat(), to }
    }

    /// Whether `key` lies in the range.
    pub fn contains(&self, key: &[u8]) -> bool {
        self.from.as_slice() <= key && is_before(key, &self.to)
    }

    /// Whether the range shares a key with `[from, to)`. An empty `to` means no end.
    pub fn overlaps(&self, from: &[u8], to: &[u8]) -> bool {
        is_before(from, &self.to) && is_before(&self.from, to)
    }

    /// Grows the range until it covers `other` too.
    pub fn widen(&mut self, other: &Self) {
        if other.from < self.from {
            self.from.clone_from(&other.from);
        }
        if !self.to.is_empty() && is_before(&self.to, &other.to) {
            self.to.clone_from(&other.to);
        }
    }
}

fn is_before(key: &[u8], end: &[u8]) -> bool {
    end.is_empty() || key < end
}

/// The first key after all that start with `prefix`, or an empty key if there is none.
fn after_prefix(prefix: &[u8]) -> Vec<u8> {
    let mut key = prefix.to_vec();
    while key.pop_if(|byte| *byte == 0xff).is_some() {}
    if let Some(last) = key.last_mut() {
        *last += 1;
    }
    key
}
