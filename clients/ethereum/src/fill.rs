//! Fills the holes of a store keyed by hash from copies and peers, and descends below them, until
//! nothing more is found.

use std::sync::Arc;

use reknit_driver::{Error, FaultCounts, FaultList, Session};
use reknit_kv::CancellationToken;
use reknit_lsm::Layer;
use reknit_outline::HashStore;
use reknit_sweep::Fault;
use reknit_trie::{B256, Item, Kind};
use tracing::info;

use crate::holes::{ensure_outlines, find_holes, record_holes};
use crate::patch::{Entry, Patch};
use crate::suppliers::Suppliers;
use crate::tally::Tally;

/// A store keyed by hash, in a client's own database.
pub trait FillableStore: HashStore {
    /// The same, with `layer` over it.
    fn with(&self, layer: &Layer) -> Arc<dyn HashStore>;

    /// The key and the value under which the client keeps a node or a code.
    fn entry(&self, item: &Item, value: &[u8]) -> Entry;
}

/// What [`fill_holes`] has done.
pub struct Filled {
    /// The values that it put in the patch.
    pub written: FaultCounts,
    /// The faults that are left with those in place.
    pub left: Tally,
}

/// Puts all that the suppliers have for the holes under `root` in `patch`.
pub async fn fill_holes(
    session: &Session,
    store: Arc<dyn FillableStore>,
    root: B256,
    suppliers: &mut Suppliers,
    patch: &Patch,
) -> Result<Filled, Error> {
    ensure_outlines(session, store.clone()).await?;
    let (mut patched, mut tops): (Arc<dyn HashStore>, _) = (store.clone(), vec![Item::root(root)]);
    let mut written = FaultCounts::default();
    loop {
        let holes = find_holes(session, patched, tops, &mut |_, _| {}).await?.holes;
        if !written.is_zero() {
            let left = holes.named.len() as u64 + holes.unnamed;
            info!(
                "found {} values so far, and {left} holes are left",
                written.nodes + written.codes
            );
        }
        // A malformed node has the right hash already, so no supplier has a better one.
        let wanted = holes.named.iter().filter(|hole| !hole.is_malformed());
        let values =
            suppliers.gather(session, root, wanted.filter_map(Fault::item).collect()).await?;
        if values.is_empty() {
            let workspace = session.workspace.clone();
            let record = move |_: &CancellationToken| {
                workspace.drop_lists();
                Ok(Filled { written, left: record_holes(&holes, FaultList::new(&workspace, 0)) })
            };
            return session.blocking("list holes", record).await;
        }
        let named = holes.named.iter().filter_map(Fault::item);
        tops = if holes.unnamed == 0 { named.collect() } else { vec![Item::root(root)] };
        let codes = values.iter().filter(|(item, _)| item.kind == Kind::Code).count() as u64;
        written +=
            FaultCounts { nodes: values.len() as u64 - codes, codes, ..FaultCounts::default() };
        let (store, patch) = (store.clone(), patch.clone());
        let keep = move |_: &CancellationToken| {
            for (key, value) in values.iter().map(|(item, value)| store.entry(item, value)) {
                patch.put(&key, &value)?;
            }
            Ok(store.with(&patch.flush()?))
        };
        patched = session.blocking("keep values", keep).await?;
    }
}
