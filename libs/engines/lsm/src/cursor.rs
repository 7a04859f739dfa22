//! A forward scan of the live keys.

use reknit_kv::{Entry, StoreError};

use crate::error::Error;
use crate::key::kind;
use crate::merge::Merge;
use crate::table::store::Store;

/// The live keys of a range in order, each with its value. Damage is noted and passed over.
pub struct Cursor<'a> {
    store: &'a Store,
    merge: Merge<'a>,
    /// The last value that was read from a blob file.
    blob: Vec<u8>,
    /// The furthest key that was sought.
    target: Vec<u8>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Seeking,
    /// The merge is at the key that was returned last.
    Reading,
    Failed,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(store: &'a Store, merge: Merge<'a>, from: &[u8]) -> Self {
        Self { store, merge, blob: Vec::new(), target: from.to_vec(), state: State::Seeking }
    }

    /// The next key and its value. A cursor that has failed goes on failing.
    #[expect(clippy::should_implement_trait, reason = "the item borrows from the cursor")]
    #[inline]
    pub fn next(&mut self) -> Result<Option<Entry<'_>>, Error> {
        self.next_where(|_| true)
    }

    /// As [`Self::next`], but it passes over the keys that are not wanted.
    #[inline]
    pub fn next_where(
        &mut self,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<Option<Entry<'_>>, Error> {
        match std::mem::replace(&mut self.state, State::Failed) {
            State::Reading => self.merge.next_key()?,
            State::Seeking => self.merge.seek(&self.target)?,
            State::Failed => return Err(Error::CursorFailed),
        }
        while let Some(newest) = self.merge.newest()
            && !(is_wanted(newest.key()) && self.has_value()?)
        {
            self.merge.next_key()?;
        }
        self.state = State::Reading;
        Ok(self.merge.newest().map(|newest| {
            let is_blob = newest.trailer().kind() == kind::BLOB;
            (newest.key(), if is_blob { &self.blob } else { newest.value() })
        }))
    }

    /// Whether the current key has a value, which it reads if that is in a blob file.
    #[inline]
    fn has_value(&mut self) -> Result<bool, Error> {
        let is_covered = self.merge.is_covered();
        let Some(newest) = self.merge.newest().filter(|_| !is_covered) else { return Ok(false) };
        if newest.trailer().kind() == kind::BLOB {
            return self.store.read_blob(newest.key(), newest.value(), &mut self.blob);
        }
        newest.trailer().is_value()
    }

    /// Skips the keys before `key`. It never moves back, so no key is returned twice.
    pub fn seek(&mut self, key: &[u8]) {
        let is_ahead = match self.state {
            State::Seeking => self.target.as_slice() < key,
            State::Reading => self.merge.newest().is_some_and(|newest| newest.key() < key),
            State::Failed => false,
        };
        if is_ahead {
            key.clone_into(&mut self.target);
            self.state = State::Seeking;
        }
    }
}

impl reknit_kv::Cursor for Cursor<'_> {
    fn next(&mut self) -> Result<Option<Entry<'_>>, StoreError> {
        Ok(Cursor::next(self)?)
    }
}
