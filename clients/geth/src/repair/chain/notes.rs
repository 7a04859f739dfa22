//! Mends geth's own notes, and moves damaged side files away.

use reknit_chain::{BlockId, Blocks, Part, keys};
use reknit_driver::Error;
use reknit_kv::Snapshot;

use super::config::mend_config;
use crate::files::Files;
use crate::repair::draft::Draft;
use crate::repair::step::Step;
use crate::surroundings::SideFileKind;

/// What geth writes once a snap sync has ended.
const SYNC_FINISHED: u8 = 2;

pub async fn mend_notes(draft: &mut Draft) -> Result<(), Error> {
    let steps = draft.steps.len();
    restore_genesis(draft)?;
    if draft.steps.len() > steps {
        draft.refresh().await?;
    }
    mend_config(draft)?;
    for file in &draft.files().surroundings().side_files {
        if file.kind != SideFileKind::Secret {
            draft.external.removed.push(file.path.clone());
            draft.steps.push(Step::MoveAside { file: file.kind });
        }
    }
    draft.refresh().await
}

/// A client that prunes headers has the genesis in its key-value store alone.
fn restore_genesis(draft: &mut Draft) -> Result<(), Error> {
    let files = draft.files();
    let Some(chain) =
        draft.inspection.chain.as_ref().filter(|chain| chain.first > 0 && chain.genesis.is_none())
    else {
        return Ok(());
    };
    let ours = Blocks::in_place(&files, chain, 0).canonical(chain.first)?;
    for copy in &draft.copies.nodes {
        let Some(store) = &copy.files else { continue };
        let mut theirs = Blocks::anywhere(store, &copy.ancient.chain);
        let Some(hash) = theirs.genesis()? else { continue };
        if theirs.canonical(chain.first)? != ours && files.get(&keys::config(hash))?.is_none() {
            continue;
        }
        for part in
            [Part::Hash, Part::Header, Part::Body, Part::Receipts, Part::Number, Part::Difficulty]
        {
            let block = BlockId { number: 0, hash };
            if let Some(value) = theirs.get(part, block)? {
                draft.put(&keys::of(part, block), value)?;
            }
        }
        draft.steps.push(Step::WriteBlocks { part: Part::Header, count: 1 });
        break;
    }
    Ok(())
}

/// Once the state on disk is settled. `is_state_whole` is what lets the flag of a snap sync go.
pub async fn mend_disk_state_id(draft: &mut Draft, is_state_whole: bool) -> Result<(), Error> {
    let steps = draft.steps.len();
    if let Some(path) = draft.inspection.path.as_ref().filter(|path| path.stored_id != path.disk_id)
    {
        draft.put(keys::DISK_STATE_ID, &path.disk_id.to_be_bytes())?;
        draft.steps.push(Step::SetDiskStateId { id: path.disk_id });
    }
    if draft.inspection.has_sync_flag && is_state_whole {
        draft.put(keys::SNAP_SYNC_STATUS, &[SYNC_FINISHED])?;
        draft.steps.push(Step::ClearSyncFlag);
    }
    if draft.steps.len() > steps {
        draft.refresh().await?;
    }
    Ok(())
}
