//! The stages of a repair, in the order in which each needs the one before it.

use std::sync::Arc;

use reknit_chain::Blocks;
use reknit_devp2p::PeerTable;
use reknit_driver::{Damage, Error};
use reknit_ethereum::FaultRanges;
use reknit_kv::CancellationToken;
use reknit_sweep::Scheme;

use super::chain::blocks::mend_blocks;
use super::chain::history::mend_histories;
use super::chain::indexes::reset_indexes;
use super::chain::journal::mend_journal;
use super::chain::notes::{mend_disk_state_id, mend_notes};
use super::chain::thaw::thaw;
use super::draft::Draft;
use super::losses;
use super::old_states::mend_old_states;
use super::other_state::{find_other_state, take_final_state};
use super::state_repair::RepairOutcome;
use super::step::Step;
use crate::check::diagnosis::CheckedContents;
use crate::inspect::state::State;
use crate::start::rewind::has_root_node;

/// Gives the last sweeps of the state. `draft` is left with the preview of the finished repair.
pub async fn run(
    draft: &mut Draft,
    checked: &CheckedContents,
    peers: Option<PeerTable>,
    restores_pruned: bool,
) -> Result<RepairOutcome, Error> {
    // The blocks come first, since they name the state.
    if draft.inspection.checks_chain {
        mend_blocks(draft, peers, restores_pruned).await?;
        mend_notes(draft).await?;
    }
    let mut mended = RepairOutcome::default();
    if draft.inspection.checks_state {
        mended = mend_states(draft, checked).await?;
    }
    if draft.inspection.checks_chain {
        mend_disk_state_id(draft, draft.inspection.checks_state && mended.is_whole()).await?;
        let steps_before = draft.steps.len();
        mend_journal(draft, checked.inspection.path.as_ref()).await?;
        let was_wrong = std::mem::take(&mut draft.state.is_journal_wrong);
        if was_wrong || draft.steps.len() > steps_before {
            draft.state.mend_head(&draft.session, &mut mended).await?;
            draft.refresh().await?;
        }
        mend_histories(draft, checked.inspection.histories()).await?;
        // An item that is found again may be what tells the id.
        mend_disk_state_id(draft, false).await?;
    }
    restore_immutable_keys(draft, &checked.damage).await?;
    reset_indexes(draft, checked, mended.is_whole()).await?;

    let files = Arc::make_mut(&mut draft.state.files);
    *files = files.clone().into_preview();
    draft.refresh().await?;
    // Without its root, the flat state no longer holds the hash scheme back from a newer state.
    if draft.inspection.checks_state {
        mend_if_changed(draft, &mut mended).await?;
    }
    let start = &draft.inspection.start;
    if draft.inspection.checks_chain
        && start.hazards.is_empty()
        && start.erased > checked.inspection.start.erases()
    {
        thaw(draft).await?;
    }
    draft.conclude().await?;
    Ok(mended)
}

async fn mend_states(draft: &mut Draft, checked: &CheckedContents) -> Result<RepairOutcome, Error> {
    let Some(state) = draft.inspection.state.clone() else { return Ok(RepairOutcome::default()) };
    // With no state at all, the check has fallen back on the head's, which a reorg may replace.
    let has_no_state = draft.inspection.checks_chain
        && draft.inspection.mended_start.is_stranded()
        && state.scheme == Scheme::Hash
        && !has_root_node(&draft.files(), state.root)?;
    if has_no_state && let Some(mut other) = find_other_state(draft, &state, false).await? {
        mend_if_changed(draft, &mut other).await?;
        mend_old_states(draft, true).await?;
        return Ok(other);
    }
    let is_checked = checked.inspection.state.as_ref() == Some(&state);
    let ranges = if is_checked { checked.found.ranges.clone() } else { FaultRanges::all() };
    let mut mended = draft.state.mend_state(&draft.session, state.clone(), &ranges).await?;
    draft.refresh().await?;
    if has_no_state && mended.is_whole() {
        take_final_state(draft).await?;
    }
    if draft.inspection.checks_chain
        && let Some(other) = find_other_state(draft, &state, mended.is_whole()).await?
    {
        mended = other;
    }
    mend_if_changed(draft, &mut mended).await?;
    let is_other_state = draft.inspection.state.as_ref() != Some(&state);
    mend_old_states(draft, !is_checked || is_other_state || checked.faults.nodes > 0).await?;
    Ok(mended)
}

/// Goes through the state that geth will start from, unless `mended` is of that very state.
async fn mend_if_changed(draft: &mut Draft, mended: &mut RepairOutcome) -> Result<(), Error> {
    let Some(state) = draft.inspection.state.clone().filter(|state| !covers(mended, state)) else {
        return Ok(());
    };
    *mended = draft.state.mend_state(&draft.session, state, &FaultRanges::all()).await?;
    draft.refresh().await
}

fn covers(mended: &RepairOutcome, state: &State) -> bool {
    let has_flat = state.flat.as_ref().is_none_or(|flat| {
        mended
            .passes
            .iter()
            .any(|pass| pass.root == flat.root && pass.flat.as_ref() == Some(&flat.extent))
    });
    has_flat && mended.passes.iter().any(|pass| pass.root == state.root)
}

async fn restore_immutable_keys(draft: &mut Draft, damage: &[Damage]) -> Result<(), Error> {
    let (files, patch) = (draft.files(), draft.state.patch.clone());
    let (copies, damage) = (draft.copies.nodes.clone(), damage.to_vec());
    let genesis = draft.inspection.chain.as_ref().and_then(|chain| chain.genesis);
    let restore = move |_: &CancellationToken| {
        for copy in &copies {
            let Some(theirs) = &copy.files else { continue };
            if Blocks::anywhere(theirs, &copy.ancient.chain).genesis()? == genesis {
                return losses::restore_immutable(&files, &damage, &theirs.database, &patch);
            }
        }
        Ok(0)
    };
    let count = draft.session.blocking("restore keys", restore).await?;
    if count > 0 {
        draft.steps.push(Step::RestoreKeys { count });
    }
    Ok(())
}
