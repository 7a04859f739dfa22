//! Accounts for every key: a check's cursors pass all keys between them, and note those that no
//! known client writes.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use reknit_chain::{KeyKind, Profile};
use reknit_kv::{Cursor, Entry, StoreError};

/// How many kinds of unknown key are named.
const MAX_SHAPES: usize = 20;

/// The shapes of the unknown keys that cursors have met so far.
#[derive(Default)]
pub struct UnknownKeys(Mutex<BTreeSet<String>>);

impl UnknownKeys {
    /// Wraps `cursor`, so that it notes here each unknown key that it passes.
    pub fn watch<'a>(
        &'a self,
        cursor: reknit_lsm::Cursor<'a>,
        profile: &'a Profile,
    ) -> Box<dyn Cursor + 'a> {
        Box::new(WatchedCursor { cursor, profile, unknown: self })
    }

    pub fn shapes(&self) -> BTreeSet<String> {
        self.0.lock().clone()
    }

    #[cold]
    fn note(&self, key: &[u8]) {
        let mut shapes = self.0.lock();
        if shapes.len() < MAX_SHAPES {
            shapes.insert(shape_of(key));
        }
    }
}

struct WatchedCursor<'a> {
    cursor: reknit_lsm::Cursor<'a>,
    profile: &'a Profile,
    unknown: &'a UnknownKeys,
}

impl Cursor for WatchedCursor<'_> {
    fn next(&mut self) -> Result<Option<Entry<'_>>, StoreError> {
        let entry = self.cursor.next()?;
        if let Some((key, _)) = entry
            && KeyKind::of(key, self.profile) == KeyKind::Unknown
        {
            self.unknown.note(key);
        }
        Ok(entry)
    }
}

/// A name stands for itself. Any other key is a prefix and then a hash or a number.
fn shape_of(key: &[u8]) -> String {
    const LONGEST_NAME: usize = 31;
    if key.len() <= LONGEST_NAME && key.iter().all(u8::is_ascii_graphic) {
        return format!("the key `{}`", key.escape_ascii());
    }
    let start = &key[..key.len().min(LONGEST_NAME)];
    let word = start.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
    let prefix = if start.get(word) == Some(&b'-') { word + 1 } else { 1 };
    format!("keys of {} bytes that start with `{}`", key.len(), key[..prefix].escape_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_keys_are_named_by_their_shape_as_plain_text() {
        assert_eq!(shape_of(b"LastSafe"), "the key `LastSafe`");
        let prefixed = [&b"sync-"[..], &[0x41; 32]].concat();
        assert_eq!(shape_of(&prefixed), "keys of 37 bytes that start with `sync-`");
        assert_eq!(shape_of(b"\x1b[2J"), "keys of 4 bytes that start with `\\x1b`");
    }
}
