//! Point reads and range scans of a database that nothing writes to.

use crate::error::StoreError;
use crate::range::KeyRange;

/// A key and its value.
pub type Entry<'a> = (&'a [u8], &'a [u8]);

/// The keys and values of a database at one moment.
pub trait Snapshot {
    /// The value of `key`.
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError>;

    /// The entries of `range`, in key order.
    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn Cursor + 'a>;
}

/// A forward scan. It lends each entry, so that a scan allocates nothing.
pub trait Cursor {
    /// The next entry. After the last one it goes on giving `None`.
    fn next(&mut self) -> Result<Option<Entry<'_>>, StoreError>;
}
