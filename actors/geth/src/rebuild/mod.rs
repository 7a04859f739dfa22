//! Rebuilds a lost node from its children and the flat state, with a peer's newer trie as a guide.

mod flat;
mod plan;

use std::sync::atomic::{AtomicU64, Ordering};

use alloy_primitives::keccak256;
use futures::{StreamExt, TryStreamExt, stream};
use reknit_heal::{Bytes, FetchError, Item, Nibbles};

use self::flat::Flat;
use self::plan::{Plan, Trust};
use crate::Error;
use crate::rpc_state::RpcState;

/// Places read in one attempt. A node with more changed below it is given up.
const MAX_READS: usize = 100_000;
const HINTS_AT_ONCE: usize = 4;

pub(crate) struct Rebuilder {
    geth: RpcState,
    flat: Flat,
    rebuilt: AtomicU64,
}

impl Rebuilder {
    pub async fn new(geth: RpcState) -> Self {
        Self { flat: Flat::load(&geth).await, geth, rebuilt: AtomicU64::new(0) }
    }

    /// How many nodes it has rebuilt.
    pub fn rebuilt(&self) -> u64 {
        self.rebuilt.load(Ordering::Relaxed)
    }

    /// The value of `lost`, if it can be had. `guide` gives a peer's node at an item's place,
    /// whatever its hash.
    pub async fn rebuild<F>(
        &self,
        lost: Item,
        guide: impl Fn(Item) -> F,
    ) -> Result<Option<Bytes>, FetchError>
    where
        F: Future<Output = Result<Option<Bytes>, FetchError>>,
    {
        // When its siblings were deleted, what sat at the lost place has moved up.
        let mut top = None;
        for depth in (0..=lost.path.len()).rev() {
            let path = lost.path.slice(..depth);
            if let Some(node) = guide(Item::node(lost.hash, lost.owner, path)).await? {
                if keccak256(&node) == lost.hash {
                    return Ok(Some(node));
                }
                top = Some((path, node));
                break;
            }
        }
        for trust in [Trust::All, Trust::Vouched] {
            let mut plan = Plan::new(lost, self.geth.scheme, trust);
            top.iter().for_each(|(path, node)| plan.hint(*path, node));
            if !self.explore(&mut plan, lost.path, &guide).await? {
                break;
            }
            let keys = plan.open_keys(self.flat.known_keys(lost.owner, lost.path));
            let leaves = self.flat.leaves(&self.geth, lost.owner, &keys).await.map_err(local)?;
            if let Some(node) = plan.assemble(leaves) {
                tracing::debug!("rebuilt {lost}");
                self.rebuilt.fetch_add(1, Ordering::Relaxed);
                return Ok(Some(node.into()));
            }
        }
        Ok(None)
    }

    /// Gives `plan` all that it asks for, a level at a time, unless that is too much.
    async fn explore<F>(
        &self,
        plan: &mut Plan,
        top: Nibbles,
        guide: &impl Fn(Item) -> F,
    ) -> Result<bool, FetchError>
    where
        F: Future<Output = Result<Option<Bytes>, FetchError>>,
    {
        let mut reads = 0;
        loop {
            let items = plan.next_reads();
            reads += items.len();
            if items.is_empty() || reads > MAX_READS {
                return Ok(items.is_empty());
            }
            let values = self.geth.read(&items).await.map_err(local)?;
            let mut unclear = Vec::new();
            for (item, value) in items.into_iter().zip(values) {
                let wants_hint = plan.found(item, value.as_ref().map(|value| &value[..]));
                if wants_hint && item.path != top {
                    unclear.push(item);
                }
            }
            // One path a request, since a reply does not say which paths it skips.
            let hints = stream::iter(unclear)
                .map(|item| async move { Ok((item.path, guide(item).await?)) });
            let hints: Vec<_> = hints.buffered(HINTS_AT_ONCE).try_collect::<Vec<_>>().await?;
            for (path, node) in hints {
                plan.hint(path, &node.unwrap_or_default());
            }
        }
    }
}

fn local(error: Error) -> FetchError {
    FetchError::Local(error.to_string())
}
