//! The stages of a repair, in the order in which each needs the one before it.

use std::sync::Arc;

use reknit_chain::Blocks;
use reknit_devp2p::PeerTable;
use reknit_sweep::Scheme;

use super::chain::{
    mend_blocks, mend_disk_state_id, mend_histories, mend_journal, mend_notes, reset_indexes, thaw,
};
use super::draft::Draft;
use super::losses;
use super::mending::Mended;
use super::old_states::mend_old_states;
use super::other_state::{find_other_state, take_final_state};
use super::step::Step;
use crate::chain::ChainSurvey;
use crate::error::Error;
use crate::places::Places;
use crate::report::Report;
use crate::start::has_root_node;
use crate::survey::State;

/// What the check has left for the repair.
pub struct Findings<'a> {
    pub report: &'a Report,
    pub survey: &'a ChainSurvey,
    pub places: Places,
}

/// Gives the last sweeps of the state. `draft` is left with the preview of the finished repair.
pub async fn run(
    draft: &mut Draft,
    found: Findings<'_>,
    peers: Option<PeerTable>,
    restores_pruned: bool,
) -> Result<Mended, Error> {
    // The blocks come first, since they name the state.
    if draft.survey.checks_chain {
        mend_blocks(draft, peers, restores_pruned).await?;
        mend_notes(draft).await?;
    }
    let mut mended = Mended::default();
    if draft.survey.checks_state {
        mended = mend_states(draft, &found).await?;
    }
    if draft.survey.checks_chain {
        mend_disk_state_id(draft, draft.survey.checks_state && mended.is_whole()).await?;
        mend_journal(draft).await?;
        mend_histories(draft, found.survey.histories()).await?;
        // An item that is found again may be what tells the id.
        mend_disk_state_id(draft, false).await?;
    }
    restore_immutable_keys(draft, found.report).await?;
    reset_indexes(draft, &found.survey.indexes, found.report, mended.is_whole()).await?;

    let files = Arc::make_mut(&mut draft.mending.files);
    *files = files.clone().into_preview();
    draft.refresh().await?;
    // Without its root, the flat state no longer holds the hash scheme back from a newer state.
    if draft.survey.checks_state {
        mend_if_changed(draft, &mut mended).await?;
    }
    let start = &draft.survey.start;
    if draft.survey.checks_chain
        && start.hazards.is_empty()
        && start.erased > found.survey.start.erases()
    {
        thaw(draft).await?;
    }
    draft.conclude().await?;
    Ok(mended)
}

async fn mend_states(draft: &mut Draft, found: &Findings<'_>) -> Result<Mended, Error> {
    let Some(state) = draft.survey.state.clone() else { return Ok(Mended::default()) };
    // With no state at all, the check has fallen back on the head's, which a reorg may replace.
    let has_no_state = draft.survey.checks_chain
        && draft.survey.mended_start.is_stranded()
        && state.scheme == Scheme::Hash
        && !has_root_node(&draft.files(), state.root)?;
    if has_no_state && let Some(mut other) = find_other_state(draft, &state, false).await? {
        mend_if_changed(draft, &mut other).await?;
        mend_old_states(draft, true).await?;
        return Ok(other);
    }
    let is_checked = found.survey.state.as_ref() == Some(&state);
    let places = if is_checked { found.places.clone() } else { Places::all() };
    let mut mended = draft.mending.mend_state(&mut draft.rounds, state.clone(), &places).await?;
    draft.refresh().await?;
    if has_no_state && mended.is_whole() {
        take_final_state(draft).await?;
    }
    if draft.survey.checks_chain
        && let Some(other) = find_other_state(draft, &state, mended.is_whole()).await?
    {
        mended = other;
    }
    mend_if_changed(draft, &mut mended).await?;
    let is_other_state = draft.survey.state.as_ref() != Some(&state);
    mend_old_states(draft, !is_checked || is_other_state || found.report.faults.nodes > 0).await?;
    Ok(mended)
}

/// Goes through the state that geth will start from, unless `mended` is of that very state.
async fn mend_if_changed(draft: &mut Draft, mended: &mut Mended) -> Result<(), Error> {
    let Some(state) = draft.survey.state.clone().filter(|state| !covers(mended, state)) else {
        return Ok(());
    };
    *mended = draft.mending.mend_state(&mut draft.rounds, state, &Places::all()).await?;
    draft.refresh().await
}

fn covers(mended: &Mended, state: &State) -> bool {
    let has_flat = state.flat.as_ref().is_none_or(|flat| {
        mended
            .passes
            .iter()
            .any(|pass| pass.root == flat.root && pass.flat.as_ref() == Some(&flat.extent))
    });
    has_flat && mended.passes.iter().any(|pass| pass.root == state.root)
}

async fn restore_immutable_keys(draft: &mut Draft, report: &Report) -> Result<(), Error> {
    let (files, patch) = (draft.files(), draft.mending.patch.clone());
    let (copies, damage) = (draft.copies.nodes.clone(), report.damage.clone());
    let genesis = draft.survey.chain.as_ref().and_then(|chain| chain.genesis);
    let restore = move |_: &dyn Fn() -> bool| {
        for copy in &copies {
            let Some(theirs) = &copy.files else { continue };
            if Blocks::anywhere(theirs, &copy.ancient.chain).genesis()? == genesis {
                return losses::restore_immutable(&files, &damage, &theirs.database, &patch);
            }
        }
        Ok(0)
    };
    let count = draft.blocking("restore keys", restore).await?;
    if count > 0 {
        draft.steps.push(Step::RestoreKeys { count });
    }
    Ok(())
}
