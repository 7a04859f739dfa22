//! A forward scan of the live keys.

use reknit_kv::{Entry, StoreError};

use crate::error::Error;
use crate::merge::Merge;

/// The live keys of a range in order, each with its value. Damage is noted and passed over.
pub struct Cursor<'a> {
    merge: Merge<'a>,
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
    pub(crate) fn new(merge: Merge<'a>, from: &[u8]) -> Self {
        Self { merge, target: from.to_vec(), state: State::Seeking }
    }

    /// The next key and its value. A cursor that has failed goes on failing.
    #[expect(clippy::should_implement_trait, reason = "the item borrows from the cursor")]
    #[inline]
    pub fn next(&mut self) -> Result<Option<Entry<'_>>, Error> {
        match std::mem::replace(&mut self.state, State::Failed) {
            State::Reading => self.merge.next_key()?,
            State::Seeking => self.merge.seek(&self.target)?,
            State::Failed => return Err(Error::CursorFailed),
        }
        while let Some(newest) = self.merge.newest() {
            if newest.trailer().is_value()? && !self.merge.is_covered() {
                break;
            }
            self.merge.next_key()?;
        }
        self.state = State::Reading;
        Ok(self.merge.newest().map(|newest| (newest.key(), newest.value())))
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
