//! Turns a finished draft into its verdict and its new files.

use reknit_driver::{DamageKind, Error, FaultCounts, Summary};
use reknit_exchange::ChangeSet;
use reknit_lsm::{Replay, Rewrite};

use super::draft::Draft;
use super::losses;
use super::read_back::{GethReadBack, Touched};
use super::state_repair::RepairOutcome;
use crate::chain::faults::ConfigFlaw;
use crate::check::diagnosis::CheckedContents;
use crate::files::{Files, GethFiles};
use crate::note::{LostKeys, Note};

/// Notes in `summary` what is written, and in `read_back` what is left and what was touched. Blocks.
pub fn finish(
    draft: Draft,
    outcome: RepairOutcome,
    checked: &CheckedContents,
    summary: &mut Summary,
    read_back: &mut GethReadBack,
) -> Result<ChangeSet, Error> {
    let GethReadBack { files, verdict, touched, .. } = read_back;
    verdict.details.lost = lost_keys(files, &draft, checked)?;
    verdict.unrestored = draft.unrestored;
    verdict.judge(&draft.files(), &outcome.results, Some((&draft.inspection, &draft.left)));

    let (found, left) = (checked.faults, verdict.left);
    summary.written = FaultCounts {
        files: found.files,
        blocks: found.blocks.saturating_sub(left.blocks),
        history: found.history.saturating_sub(left.history),
        metadata: found.metadata.saturating_sub(left.metadata),
        indexes: found.indexes.saturating_sub(left.indexes),
        ..draft.state.written
    };
    let has_lost_writes = checked.damage.iter().any(|damage| {
        matches!(damage.kind, DamageKind::BadLog | DamageKind::LostLog) && damage.lost.is_some()
    });
    let keeps_later_writes = files.replay().is_some_and(|replay| replay != Replay::UpToFirstLoss);
    summary.is_log_cut = has_lost_writes && !keeps_later_writes;
    verdict.details.steps = draft.steps;
    verdict.details.reset = draft.reset.into_iter().collect();
    *touched = Touched {
        passes: outcome.into_touched(),
        recheck: draft.to_read_back,
        planned: draft.left,
    };

    let engine = Rewrite::plan(&files.database, &draft.state.patch.flush()?, &checked.damage)?;
    let note = Note {
        lost: verdict.details.lost.clone(),
        has_last_run_written: files.surroundings().has_last_run_written,
        uses_own_ancient: files.ancient().folder == files.folder().join("ancient"),
    };
    Ok(ChangeSet {
        databases: vec![Box::new(engine)],
        folders: draft.external.into_folders(),
        note: serde_json::json!(note),
    })
}

/// The keys that this damage may have lost, and those that an earlier repair could not vouch for
/// and this one has not checked either.
fn lost_keys(
    files: &GethFiles,
    draft: &Draft,
    checked: &CheckedContents,
) -> Result<Vec<LostKeys>, Error> {
    let mut lost = losses::lost_keys(files, checked);
    let is_settled = |kind: &LostKeys| match kind {
        LostKeys::Head | LostKeys::Blocks | LostKeys::History => draft.inspection.checks_chain,
        LostKeys::State => draft.inspection.checks_state,
        other => *other == LostKeys::ChainConfig,
    };
    let earlier = Note::of_last_repair(&draft.session.location)?.lost;
    lost.extend(earlier.into_iter().filter(|kind| !is_settled(kind)));
    if draft.inspection.config_flaw == Some(ConfigFlaw::Doubted) {
        lost.insert(LostKeys::ChainConfig);
    }
    Ok(lost.into_iter().collect())
}
