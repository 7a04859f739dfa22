//! Block headers, from the database or from the freezer of old blocks.

pub use reknit_chain::Header;
use reknit_chain::{BlockId, Blocks};
use reknit_trie::B256;

use crate::error::Error;
use crate::files::Files;

/// None unless a header with that hash is stored.
pub fn read(files: &dyn Files, number: u64, hash: B256) -> Result<Option<Header>, Error> {
    Ok(Blocks::anywhere(files, &files.ancient().chain).header(BlockId { number, hash })?)
}

/// None for the genesis too.
pub fn parent(files: &dyn Files, child: &Header) -> Result<Option<Header>, Error> {
    child.number.checked_sub(1).map_or(Ok(None), |number| read(files, number, child.parent))
}
