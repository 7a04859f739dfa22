//! Moves the newest frozen blocks back to the key-value store.
//!
//! When geth goes back to a block before the freezer's end, it erases every block after that one. If
//! those are not frozen it keeps them, and executes them again.

use std::sync::Arc;

use reknit_chain::{BlockId, Blocks, keys};
use reknit_driver::Error;
use reknit_freezer::{Numbers, Rewrite};
use reknit_kv::CancellationToken;

use crate::repair::draft::Draft;
use crate::repair::step::Step;

/// Has geth keep the blocks after the one that it will start from, where it can.
pub async fn thaw(draft: &mut Draft) -> Result<(), Error> {
    let start = draft.inspection.start.block;
    let Some(chain) = draft.inspection.chain.clone() else { return Ok(()) };
    // geth would freeze blocks of that age again before it looks at its head.
    let is_too_old = chain.head.number.saturating_sub(chain.profile.immutable_age) > start;
    let thawed = start + 1..chain.frozen.max(start + 1);
    if is_too_old
        || start < chain.tail
        || !draft.left.blocks.blocks().within(thawed.clone()).is_empty()
    {
        return Ok(());
    }
    let (files, patch, own, numbers) =
        (draft.files(), draft.state.patch.clone(), chain.clone(), thawed.clone());
    let copy = move |cancel: &CancellationToken| {
        let mut blocks = Blocks::in_place(&files, &own, numbers.end);
        let finalized = blocks.canonical(start)?.unwrap_or_default();
        for number in numbers {
            if cancel.is_cancelled() {
                return Err(Error::INTERRUPTED);
            }
            // Only an item beyond the newest header has no hash.
            let Some(hash) = blocks.canonical(number)? else { continue };
            let block = BlockId { number, hash };
            for part in own.tables.keys().filter(|part| own.items_of(**part).contains(&number)) {
                if let Some(value) = blocks.get(*part, block)?.filter(|value| !value.is_empty()) {
                    patch.put(&keys::of(*part, block), value)?;
                }
            }
        }
        // geth freezes up to the finalized block as soon as it starts.
        patch.put(keys::FINALIZED, finalized.as_slice())
    };
    draft.session.blocking("thaw blocks", copy).await?;

    if !thawed.is_empty() {
        for (part, table) in &chain.tables {
            let rewrite = match draft.external.chain.get(part) {
                Some(planned) => planned.ending_at(thawed.start)?,
                None => {
                    let items = chain.items_of(*part).start.min(thawed.start)..thawed.start;
                    Rewrite::plan(table, items, &Numbers::default(), Arc::new(|_| Ok(Vec::new())))?
                }
            };
            draft.to_read_back.add_rewrite(*part, &rewrite);
            draft.external.chain.insert(*part, rewrite);
        }
    }
    draft.to_read_back.blocks.insert_range(thawed.clone());
    draft.steps.push(Step::Thaw { first: thawed.start, count: thawed.end - thawed.start });
    draft.refresh().await
}
