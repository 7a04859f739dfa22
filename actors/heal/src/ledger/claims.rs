//! Reads the books from outside, for tests of the invariant.

use std::sync::Arc;

use alloy_primitives::B256;

use super::Checkpoint;
use super::lists::List;
use super::stage::Staging;
use crate::error::Error;
use crate::item::Item;
use crate::store::NodeStore;

/// What the stored books claim.
pub(crate) struct Claims {
    pub complete: Vec<B256>,
    /// The walk's root, with the entries of its queue and frontier.
    pub walk: Option<(B256, Vec<Item>)>,
    /// The store as that walk sees it.
    pub view: Arc<dyn NodeStore>,
}

/// Fails where a restart would not trust the books either.
pub(crate) fn claims(store: Arc<dyn NodeStore>) -> Result<Claims, Error> {
    let Checkpoint { complete, walk } = Checkpoint::load(&*store)?.unwrap_or_default();
    let Some(walk) = walk else { return Ok(Claims { complete, walk: None, view: store }) };
    walk.all_lists().try_for_each(|lists| lists.audit(&*store, &|| false))?;
    let mut pending = Vec::new();
    for list in [List::Queue, List::Frontier] {
        for record in walk.lists.all(&*store, list) {
            pending.extend(record?.block.entries()?.iter().map(|entry| entry.item));
        }
    }
    let view = if walk.placing.is_some() { Arc::new(Staging(store)) } else { store };
    Ok(Claims { complete, walk: Some((walk.root, pending)), view })
}
