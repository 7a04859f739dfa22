//! Brings in the nodes and codes by which another root's state differs from what is stored.

use std::collections::HashMap;
use std::sync::Arc;

use alloy_primitives::keccak256;
use reknit_mend::Spare;
use reknit_supervise::Scope;
use reknit_sweep::{Scheme, judge_code, keys, read_node};
use reknit_trie::{B256, Item, Kind, children};
use tracing::info;

use super::mending::Mending;
use super::patch::Patch;
use crate::counts::FaultCounts;
use crate::error::Error;
use crate::files::GethFiles;

/// It goes depth first in batches, so at most this many children wait for each level.
const BATCH: usize = 2048;

struct Graft {
    files: GethFiles,
    spares: Vec<Arc<dyn Spare>>,
    patch: Patch,
    scheme: Scheme,
    waiting: Vec<Item>,
    written: FaultCounts,
}

impl Mending {
    /// Tells whether any source has `root`. What none has below it is left for a sweep to mend.
    pub async fn graft(
        &mut self,
        scope: &Scope,
        scheme: Scheme,
        root: B256,
    ) -> Result<bool, Error> {
        let mut graft = Graft {
            files: self.files.with(&self.layer),
            spares: self.spares.clone(),
            patch: self.patch.clone(),
            scheme,
            waiting: vec![Item::root(root)],
            written: FaultCounts::default(),
        };
        let mut has_root = true;
        while !graft.waiting.is_empty() {
            let look = move || graft.take_from_spares().map(|wanted| (graft, wanted));
            let wanted;
            (graft, wanted) = scope.blocking("graft from copies", look).await??;
            let fetched = tokio::select! {
                fetched = self.peers.fetch(root, &wanted) => fetched.values,
                () = scope.cancelled() => return Err(Error::INTERRUPTED),
            };
            has_root &= !wanted.contains(&Item::root(root)) || fetched.contains_key(&root);
            let write = move || graft.take_fetched(&wanted, &fetched).map(|()| graft);
            graft = scope.blocking("graft from peers", write).await??;
            if graft.waiting.len() >= BATCH {
                info!(nodes = graft.written.nodes, "fetching the head's state");
            }
        }
        self.written.add(graft.written);
        self.flush(scope).await?;
        Ok(has_root)
    }
}

impl Graft {
    /// Goes through a batch, and gives what is neither stored nor in a copy.
    fn take_from_spares(&mut self) -> Result<Vec<Item>, Error> {
        let batch = self.waiting.split_off(self.waiting.len().saturating_sub(BATCH));
        let mut wanted = Vec::new();
        for item in batch {
            if self.is_stored(&item)? {
                continue;
            }
            let mut values = self.spares.iter().filter_map(|spare| spare.value(&item).transpose());
            match values.next().transpose()? {
                Some(value) => self.write(&item, &value)?,
                None => wanted.push(item),
            }
        }
        Ok(wanted)
    }

    fn take_fetched(
        &mut self,
        wanted: &[Item],
        fetched: &HashMap<B256, Vec<u8>>,
    ) -> Result<(), Error> {
        let mut found = wanted.iter().filter_map(|item| Some((item, fetched.get(&item.hash)?)));
        found.try_for_each(|(item, value)| self.write(item, value))
    }

    fn is_stored(&self, item: &Item) -> Result<bool, Error> {
        Ok(match item.kind {
            Kind::Code => judge_code(&self.files, item.hash)?.is_none(),
            Kind::Node => read_node(&self.files, self.scheme, item)?
                .is_some_and(|node| keccak256(node) == item.hash),
        })
    }

    fn write(&mut self, item: &Item, value: &[u8]) -> Result<(), Error> {
        if item.kind == Kind::Code {
            self.written.codes += 1;
            return self.patch.put(&keys::code(item.hash), value);
        }
        let key = match self.scheme {
            Scheme::Path => keys::node(item.owner, &item.path),
            _ => item.hash.to_vec(),
        };
        self.written.nodes += 1;
        self.waiting.extend(children(item, value).unwrap_or_default());
        self.patch.put(&key, value)
    }
}
