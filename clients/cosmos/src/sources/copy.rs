//! A backup, or another stopped node's files.

use reknit_iavl::Path;

use super::source::Source;
use crate::block::WholeBlock;
use crate::block_store::CommitKind;
use crate::files::Files;
use crate::proto::{BlockId, Commit, CommitInfo, Params, ValidatorSet};

pub struct NodeCopy(pub Files);

impl Source for NodeCopy {
    fn block(&self, height: u64, _: &BlockId) -> Option<WholeBlock> {
        self.0.blocks().block(height).ok()?
    }

    fn commits(&self, height: u64, _: &ValidatorSet) -> Vec<Commit> {
        let kinds = [CommitKind::Extended, CommitKind::Seen, CommitKind::Canonical];
        kinds.into_iter().filter_map(|kind| self.0.blocks().commit(kind, height).ok()?).collect()
    }

    fn validators(&self, height: u64) -> Option<ValidatorSet> {
        Some(self.0.states().validators(height).ok()??.value)
    }

    fn params(&self, height: u64) -> Option<Params> {
        Some(self.0.states().params(height).ok()??.value)
    }

    fn commit_info(&self, version: u64) -> Option<CommitInfo> {
        self.0.app().commit_info(version).ok()?
    }

    fn path(&self, store: &str, version: u64, from: &[u8]) -> Option<Path> {
        let version = if version == 0 { self.0.app().latest().ok()?? } else { version };
        Path::read(&self.0.app().tree(store), version, from).ok()?
    }
}
