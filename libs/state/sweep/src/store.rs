//! The ordered keys and values that a sweep reads.

use crate::span::KeyRange;

/// Any failure of a store. It stops the sweep: a value that cannot be read is not a fault.
pub type StoreError = Box<dyn std::error::Error + Send + Sync>;

/// A key and its value.
pub type Entry<'a> = (&'a [u8], &'a [u8]);

/// Why a sweep gave no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The caller asked it to stop.
    #[error("cancelled")]
    Cancelled,
}

/// A geth database that nothing writes to.
pub trait Store {
    /// The value of `key`.
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError>;

    /// The entries of `range`, in key order.
    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn Cursor + 'a>;
}

/// A forward scan.
pub trait Cursor {
    /// The next entry. After the last one it goes on giving none.
    fn next(&mut self) -> Result<Option<Entry<'_>>, StoreError>;
}

/// Asks whether to stop, but only once in many steps.
pub(crate) struct Cancellation<'a> {
    is_cancelled: &'a dyn Fn() -> bool,
    steps: u32,
}

impl<'a> Cancellation<'a> {
    /// A few milliseconds of work, unless each step waits for the disk.
    const STEPS: u32 = 1024;

    pub fn new(is_cancelled: &'a dyn Fn() -> bool) -> Self {
        Self { is_cancelled, steps: 0 }
    }

    #[inline]
    pub fn step(&mut self) -> Result<(), Error> {
        self.steps = self.steps.wrapping_add(1);
        if self.steps.is_multiple_of(Self::STEPS) && (self.is_cancelled)() {
            return Err(Error::Cancelled);
        }
        Ok(())
    }
}
