//! What a source can be asked.

use reknit_iavl::Path;

use crate::block::WholeBlock;
use crate::proto::{BlockId, Commit, CommitInfo, Params, ValidatorSet};

/// Its methods block. A source that fails has nothing, and says why in [`Self::trouble`].
pub trait Source: Send + Sync {
    /// The block that it has at `height`, or the one with `id` if it has several.
    fn block(&self, height: u64, id: &BlockId) -> Option<WholeBlock>;

    /// Commits for `height`, whose validators are `set`.
    fn commits(&self, height: u64, set: &ValidatorSet) -> Vec<Commit>;

    fn validators(&self, _height: u64) -> Option<ValidatorSet> {
        None
    }

    fn params(&self, _height: u64) -> Option<Params> {
        None
    }

    fn commit_info(&self, _version: u64) -> Option<CommitInfo> {
        None
    }

    /// As [`reknit_iavl::TreeSource`].
    fn path(&self, _store: &str, _version: u64, _from: &[u8]) -> Option<Path> {
        None
    }

    /// Continues "Peer".
    fn trouble(&self) -> Option<String> {
        None
    }
}
