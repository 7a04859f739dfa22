//! Fills holes from copies and peers, and descends below them, until nothing more is found.

use std::sync::Arc;

use reknit_driver::{Error, FaultList, Session};
use reknit_ethereum::{Suppliers, Tally, ensure_outlines, find_holes, record_holes};
use reknit_heal::{B256, Batch, Item, Kind, NodeStore, ParityStore};
use reknit_kv::{CancellationToken, KeyRange, StoreError};
use reknit_outline::{HashStore, Holes};
use reknit_store::DataDir;
use reknit_sweep::Fault;
use tracing::info;

use crate::patch::Patch;
use crate::reader::Reader;

/// The database, and over it the values that have been found.
struct Patched {
    reader: Arc<Reader>,
    found: ParityStore,
}

impl HashStore for Patched {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        match self.found.read(item)? {
            Some(value) => Ok(Some(value)),
            None => self.reader.value(item),
        }
    }

    fn scan(
        &self,
        kind: Kind,
        hashes: &KeyRange,
        visit: &mut dyn FnMut(B256, &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        self.reader.scan(kind, hashes, visit)
    }

    fn size(&self, kind: Kind, hashes: &KeyRange) -> u64 {
        self.reader.size(kind, hashes)
    }
}

/// Gives all that the suppliers have, and the faults that are left with that in place.
pub async fn fill_holes(
    session: &Session,
    reader: Arc<Reader>,
    root: B256,
    suppliers: &mut Suppliers,
) -> Result<(Patch, Tally), Error> {
    ensure_outlines(session, reader.clone()).await?;
    let folder = session.workspace.unfinished().join("found");
    let open = move |_: &CancellationToken| Ok(ParityStore::open(&DataDir::open(folder)?)?);
    let store = Arc::new(Patched { reader, found: session.blocking("open values", open).await? });
    let filled = fill_until_stuck(session, &store, root, suppliers).await;
    let workspace = session.workspace.clone();
    let close = move |_: &CancellationToken| {
        Arc::into_inner(store).map_or(Ok(()), |store| store.found.close())?;
        let (patch, holes) = filled?;
        workspace.drop_lists();
        Ok((patch, record_holes(&holes, FaultList::new(&workspace, 0))))
    };
    session.blocking("list holes", close).await
}

async fn fill_until_stuck(
    session: &Session,
    store: &Arc<Patched>,
    root: B256,
    suppliers: &mut Suppliers,
) -> Result<(Patch, Holes), Error> {
    let folder = session.workspace.unfinished();
    let mut patch = Patch::new(&folder)?;
    let mut tops = vec![Item::root(root)];
    loop {
        let holes = find_holes(session, store.clone(), tops, &mut |_, _| {}).await?.holes;
        let found = patch.counts.nodes + patch.counts.codes;
        if found > 0 {
            let left = holes.named.len() as u64 + holes.unnamed;
            info!("found {found} values so far, and {left} holes are left");
        }
        let named: Vec<Item> = holes.named.iter().filter_map(Fault::item).collect();
        // A malformed node has the right hash already, so no supplier has a better one.
        let wanted = holes.named.iter().filter(|hole| !hole.is_malformed());
        let values =
            suppliers.gather(session, root, wanted.filter_map(Fault::item).collect()).await?;
        if values.is_empty() {
            return Ok((patch, holes));
        }
        tops = if holes.unnamed == 0 { named } else { vec![Item::root(root)] };
        let (store, folder) = (store.clone(), folder.clone());
        let keep = move |_: &CancellationToken| {
            patch.add(&values).map_err(Error::io(folder))?;
            let mut batch = Batch::default();
            batch.items = values;
            store.found.commit(batch).map_err(Error::Write)?;
            Ok(patch)
        };
        patch = session.blocking("keep values", keep).await?;
    }
}
