//! The items that a table will hold once it is rewritten.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::numbers::Numbers;

/// Gives the value of an item that is replaced.
pub type Replacements = Arc<dyn Fn(u64) -> io::Result<Vec<u8>> + Send + Sync>;

/// What a rewrite makes of a table.
#[derive(Clone)]
pub(crate) struct Planned {
    pub items: Range<u64>,
    pub replaced: Numbers,
    pub replacements: Replacements,
}
