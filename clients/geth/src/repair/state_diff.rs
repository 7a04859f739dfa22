//! Fetches the nodes and codes by which another root's state differs from what is stored.

use alloy_primitives::keccak256;
use reknit_chain::GethState;
use reknit_driver::{Error, FaultCounts, Session};
use reknit_ethereum::{Patch, PatchWriter};
use reknit_kv::CancellationToken;
use reknit_mend::StateWriter;
use reknit_sweep::{Scheme, StateReader};
use reknit_trie::{B256, Item, Kind, children};
use tracing::info;

use super::round::GethKeys;
use super::state_repair::StateRepair;
use crate::files::GethFiles;

/// The descent is depth first in batches, so at most this many children wait for each level.
const BATCH: usize = 2048;

/// Descends from a root, and stops at each node that is stored.
struct StateDiffFetcher {
    files: GethFiles,
    patch: Patch,
    scheme: Scheme,
    waiting: Vec<Item>,
    written: FaultCounts,
}

impl StateRepair {
    /// Tells whether `root` is stored or any supplier has it. What none has below it is left for a
    /// sweep to mend.
    pub async fn fetch_difference(
        &mut self,
        session: &Session,
        scheme: Scheme,
        root: B256,
    ) -> Result<bool, Error> {
        let mut fetcher = StateDiffFetcher {
            files: self.files.with(&self.layer),
            patch: self.patch.clone(),
            scheme,
            waiting: vec![Item::root(root)],
            written: FaultCounts::default(),
        };
        let mut has_root = true;
        while !fetcher.waiting.is_empty() {
            let sift = move |_: &CancellationToken| Ok((fetcher.next_wanted()?, fetcher));
            let wanted;
            (wanted, fetcher) = session.blocking("compare nodes", sift).await?;
            let wants_root = wanted.contains(&Item::root(root));
            let found = self.suppliers.gather(session, root, wanted).await?;
            if wants_root && found.is_empty() {
                has_root = false;
            }
            let write = move |_: &CancellationToken| fetcher.write(&found).map(|()| fetcher);
            fetcher = session.blocking("write nodes", write).await?;
            if fetcher.waiting.len() >= BATCH {
                info!(nodes = fetcher.written.nodes, "fetching the head's state");
            }
        }
        self.written += fetcher.written;
        self.flush(session).await?;
        Ok(has_root)
    }
}

impl StateDiffFetcher {
    /// Takes the next batch, and gives those of its items that are not stored.
    fn next_wanted(&mut self) -> Result<Vec<Item>, Error> {
        let state = GethState { snapshot: &self.files, scheme: self.scheme };
        let mut wanted: Vec<Item> = Vec::new();
        for item in self.waiting.split_off(self.waiting.len().saturating_sub(BATCH)) {
            if state.item(&item)?.is_none_or(|stored| keccak256(stored) != item.hash) {
                wanted.push(item);
            }
        }
        Ok(wanted)
    }

    fn write(&mut self, found: &[(Item, Vec<u8>)]) -> Result<(), Error> {
        let keys = GethKeys(self.scheme);
        let mut writer = PatchWriter::new(&self.patch, &keys, None);
        for (item, value) in found {
            writer.put_item(item, value)?;
            if item.kind == Kind::Node {
                self.waiting.extend(children(item, value).unwrap_or_default());
            }
        }
        self.written += writer.finish()?;
        Ok(())
    }
}
