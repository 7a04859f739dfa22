//! Mends the block store. Blocks are taken newest first, since each names the one before it.

use std::collections::BTreeSet;

use reknit_driver::{Error, count};
use reknit_iavl::put_number;

use super::draft::Draft;
use crate::block::WholeBlock;
use crate::block_store::{CommitKind, EXTENT_KEY};
use crate::files::{BLOCKS, STATE};
use crate::heights::{block_flaw, span_from};
use crate::inspect::{self, Inspection};
use crate::proto::{BlockId, Commit, Extent};
use crate::state_store::SYNC_HEIGHT_KEY;

pub fn mend(draft: &mut Draft<'_>, found: &Inspection, spans: &BTreeSet<u64>) -> Result<(), Error> {
    let mut extent = found.extent;
    // The id that the last mended block gave for the height below it.
    let mut named: Option<(u64, BlockId)> = None;
    for first in spans.iter().rev() {
        for height in span_from(*first, extent).rev() {
            draft.ensure_running()?;
            let ids = match named.take().filter(|(named, _)| *named == height) {
                Some((_, id)) => vec![id],
                None if height == extent.height => newest_ids(draft, found, height)?,
                None => draft.files.blocks().witnessed_ids(height)?,
            };
            if let Some(block) = find_block(draft, height, &ids)? {
                store(draft, &block, extent.base)?;
                named = Some((height - 1, block.block.header.last_block_id));
            }
        }
    }
    draft.flush()?;
    restore_lost_end(draft, found, &mut extent)?;
    let recorded = draft.files.blocks().recorded_extent()?;
    // CometBFT would panic at a broken block that it has so far been unaware of.
    let adds_broken_block = recorded.is_some_and(|recorded| recorded.height < extent.height)
        && block_flaw(&draft.files, extent.height, extent.base)?.is_some();
    if extent.height > 0 && recorded != Some(extent) && !adds_broken_block {
        draft.put_message(BLOCKS, EXTENT_KEY, &extent)?;
        draft
            .steps
            .push(format!("record that blocks {} to {} are stored", extent.base, extent.height));
    }
    if extent.height == 0 {
        record_sync(draft, found.state_height())?;
    }
    let top = if extent.height > 0 { extent.height } else { found.top() };
    if top > 0 && !inspect::has_sound_commit(&draft.files, top, found.state.as_ref())? {
        let id = draft.files.blocks().meta(top)?.map(|meta| meta.block_id);
        let mut commits = signed_commits(draft, found, top)?;
        commits.retain(|commit| id.as_ref().is_none_or(|id| *id == commit.block_id));
        if let Some(commit) = commits.first() {
            store_commit(draft, commit)?;
        }
    }
    if draft.written.blocks > 0 {
        let records = count(draft.written.blocks, "record");
        draft.steps.push(format!(
            "write {records} of the blocks, each proved by a block's hash or its signatures"
        ));
    }
    draft.flush()
}

/// A node that stops between a state sync and its first block has only that height's commit.
/// CometBFT starts from there only if the sync is recorded as an offline one.
fn record_sync(draft: &mut Draft<'_>, height: u64) -> Result<(), Error> {
    if draft.files.blocks().commit(CommitKind::Seen, height)?.is_some()
        && draft.files.states().sync_height()? != Some(height)
    {
        let mut record = Vec::new();
        put_number(&mut record, height);
        draft.put(STATE, SYNC_HEIGHT_KEY, &record)?;
        draft.steps.push(format!("record that the state was synced at height {height}"));
    }
    Ok(())
}

/// No header follows the newest block, so its commit and the state name it.
fn newest_ids(draft: &Draft<'_>, found: &Inspection, height: u64) -> Result<Vec<BlockId>, Error> {
    match signed_commits(draft, found, height)?.into_iter().next() {
        Some(commit) => Ok(vec![commit.block_id]),
        None => draft.files.blocks().witnessed_ids(height),
    }
}

/// Fetches the blocks that the state or the app have executed and the block store has lost.
fn restore_lost_end(
    draft: &mut Draft<'_>,
    found: &Inspection,
    extent: &mut Extent,
) -> Result<(), Error> {
    let recorded = draft.files.blocks().recorded_extent()?.unwrap_or_default();
    let wanted = found.state_height().max(found.version).max(recorded.height);
    while extent.height > 0 && extent.height < wanted {
        draft.ensure_running()?;
        let height = extent.height + 1;
        let Some(commit) = signed_commits(draft, found, height)?.into_iter().next() else { break };
        let last_id = draft.files.blocks().meta(extent.height)?.map(|meta| meta.block_id);
        let block = find_block(draft, height, std::slice::from_ref(&commit.block_id))?;
        let follows =
            |block: &WholeBlock| last_id.as_ref() == Some(&block.block.header.last_block_id);
        let Some(block) = block.filter(follows) else { break };
        store(draft, &block, extent.base)?;
        store_commit(draft, &commit)?;
        draft.flush()?;
        extent.height = height;
    }
    Ok(())
}

/// The commits at hand that the validators of `height` have signed, those with extensions first.
fn signed_commits(
    draft: &Draft<'_>,
    found: &Inspection,
    height: u64,
) -> Result<Vec<Commit>, Error> {
    let Some((set, chain_id)) = inspect::signers(&draft.files, height, found.state.as_ref())?
    else {
        return Ok(Vec::new());
    };
    let mut commits = Vec::new();
    for kind in [CommitKind::Extended, CommitKind::Seen, CommitKind::Canonical] {
        commits.extend(draft.files.blocks().commit(kind, height)?);
    }
    commits.retain(|commit| commit.is_signed_by(&set, &chain_id, false));
    let offered = draft.sources.iter().flat_map(|source| source.commits(height, &set));
    commits
        .extend(offered.filter(|commit| {
            commit.height == height && commit.is_signed_by(&set, &chain_id, true)
        }));
    commits.sort_by_key(|commit| !commit.is_extended());
    Ok(commits)
}

fn find_block(
    draft: &Draft<'_>,
    height: u64,
    ids: &[BlockId],
) -> Result<Option<WholeBlock>, Error> {
    let (blocks, is_named) = (draft.files.blocks(), |block: &WholeBlock| ids.contains(&block.id));
    if let Some(block) = blocks.block(height)?.filter(is_named) {
        return Ok(Some(block));
    }
    let from_sources = || {
        let offers = |id| draft.sources.iter().filter_map(move |source| source.block(height, id));
        ids.iter().flat_map(offers).find(is_named)
    };
    Ok(blocks.empty_block(height)?.filter(is_named).or_else(from_sources))
}

fn store(draft: &mut Draft<'_>, block: &WholeBlock, base: u64) -> Result<(), Error> {
    for write in draft.files.blocks().corrections(block, base)? {
        draft.write(BLOCKS, &write)?;
        draft.written.blocks += 1;
    }
    Ok(())
}

fn store_commit(draft: &mut Draft<'_>, commit: &Commit) -> Result<(), Error> {
    let mut records = vec![(CommitKind::Seen, commit.clone().without_extensions())];
    if commit.is_extended() {
        records.push((CommitKind::Extended, commit.clone()));
    }
    for (kind, record) in records {
        if draft.files.blocks().commit(kind, commit.height)?.as_ref() != Some(&record) {
            draft.put_message(BLOCKS, &kind.key(commit.height), &record)?;
            draft.written.blocks += 1;
        }
    }
    Ok(())
}
