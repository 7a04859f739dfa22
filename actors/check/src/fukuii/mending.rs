//! Fills holes from other copies and from peers, and walks on below them, until none is filled.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use alloy_primitives::keccak256;
use reknit_heal::{B256, Batch, Item, NodeStore, ParityStore, Report};
use reknit_mend::Spare;
use reknit_supervise::Scope;
use tracing::info;

use super::patch::Patch;
use crate::error::Error;
use crate::holes::HoleFinder;
use crate::repair::peers::Peers;

/// What is taken from other copies in one round. The rest waits for the next.
const MAX_ROUND_BYTES: usize = 64 << 20;

pub struct Mending<'a> {
    pub scope: &'a Scope,
    pub finder: &'a HoleFinder,
    pub spares: Vec<Arc<dyn Spare>>,
    pub peers: &'a mut Peers,
    /// Where the patch is.
    pub folder: &'a Path,
}

impl Mending<'_> {
    /// Returns all that it found, and the result of the walk with that in place.
    pub async fn run(mut self, mut walk: Report) -> Result<(Patch, Report), Error> {
        let mut patch = Patch::new(self.folder)?;
        loop {
            let values = self.gather(walk.root, walk.holes.clone()).await?;
            if values.is_empty() {
                return Ok((patch, walk));
            }
            let (journal, folder) = (self.finder.journal.clone(), self.folder.to_owned());
            let keep = move || {
                patch.add(&values).map_err(Error::io(folder))?;
                let mut batch = Batch::default();
                batch.items = values;
                journal.commit(batch).map_err(Error::Write)?;
                Ok::<_, Error>(patch)
            };
            patch = self.scope.blocking("keep values", keep).await??;
            walk = self.finder.walk(walk.root, |_| {}).await?;
            let (found, left) = (patch.counts.nodes + patch.counts.codes, walk.holes_left);
            info!("found {found} values so far, and {left} holes are left");
        }
    }

    async fn gather(
        &mut self,
        root: B256,
        holes: Vec<Item>,
    ) -> Result<Vec<(Item, Vec<u8>)>, Error> {
        let (journal, spares) = (self.finder.journal.clone(), self.spares.clone());
        let search = move || search(&journal, &spares, holes);
        let Searched { mut values, lacking } =
            self.scope.blocking("search copies", search).await??;
        let fetched = tokio::select! {
            fetched = self.peers.fetch(root, &lacking) => fetched.values,
            () = self.scope.cancelled() => return Err(Error::INTERRUPTED),
        };
        let supplied = |item: Item| Some((item, fetched.get(&item.hash)?.clone()));
        values.extend(lacking.into_iter().filter_map(supplied));
        Ok(values)
    }
}

#[derive(Default)]
struct Searched {
    values: Vec<(Item, Vec<u8>)>,
    lacking: Vec<Item>,
}

fn search(
    journal: &ParityStore,
    spares: &[Arc<dyn Spare>],
    holes: Vec<Item>,
) -> Result<Searched, Error> {
    let mut searched = Searched::default();
    let mut seen = HashSet::new();
    let mut bytes = 0;
    for hole in holes {
        if bytes >= MAX_ROUND_BYTES {
            break;
        }
        if !seen.insert(hole.content()) || journal.read(&hole)?.is_some() {
            continue;
        }
        match spare_value(spares, &hole)? {
            Some(value) => {
                bytes += value.len();
                searched.values.push((hole, value));
            }
            None => searched.lacking.push(hole),
        }
    }
    Ok(searched)
}

fn spare_value(spares: &[Arc<dyn Spare>], hole: &Item) -> Result<Option<Vec<u8>>, Error> {
    for spare in spares {
        let value = spare.value(hole)?.filter(|value| keccak256(value) == hole.hash);
        if value.is_some() {
            return Ok(value);
        }
    }
    Ok(None)
}
