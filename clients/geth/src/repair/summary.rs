//! Puts the verdict of a geth's repair in the terms and sentences that all clients share.

use reknit_driver::{Details, Summary, count};
use reknit_ethereum::{SourcesTried, Unchecked, finding_lines};

use super::advice;
use super::verdict::Verdict;
use crate::note::LostKeys;
use crate::start::prediction::Prediction;
use crate::words::{chain, steps};

/// Fills in all of `summary` that follows from `verdict`.
pub fn fill(summary: &mut Summary, verdict: &Verdict, tried: SourcesTried) {
    let (client, details) = (summary.found.client_name, &verdict.details);
    summary.left = verdict.left;
    summary.start = verdict.start.as_ref().map(Prediction::to_start);
    summary.step_lines = details.steps.iter().copied().map(steps::describe).collect();
    for index in &details.reset {
        let name = chain::index_name(*index);
        summary.step_lines.push(format!("have {client} build its {name} again, in the background"));
    }
    summary.left_lines = left_lines(verdict);
    let dispensable = details.lost.iter().filter(|kind| is_dispensable(**kind));
    let note = |kind: &LostKeys| {
        format!("Perhaps lost, and not needed to run: {}.", chain::lost_name(*kind))
    };
    summary.notes = dispensable.map(note).collect();

    let below_holes = Unchecked::BelowHoles.term();
    summary.not_checked.retain(|term| term.word != below_holes.word);
    if verdict.has_holes {
        summary.not_checked.insert(0, below_holes);
    }
    summary.remedy = Some(advice::remedy(verdict, tried, client));
    if verdict.is_unpruned {
        summary.before_start = Some(format!(
            "Drop --history.chain if {client} runs with it, since it now has all blocks and would \
             refuse to start."
        ));
    }
    summary.after_start = advice_on_erased_blocks(summary);
    summary.details = Details::new(details.clone());
}

fn left_lines(verdict: &Verdict) -> Vec<String> {
    let details = &verdict.details;
    let mut lines = finding_lines(&details.findings);
    lines.extend(chain::faults(&details.chain_faults));
    lines.extend(chain::side_files(&details.side_files));
    if verdict.unrestored > 0 {
        let blocks = count(verdict.unrestored, "pruned block");
        lines.push(format!("{blocks} that no source has, so none is restored"));
    }
    for kind in details.lost.iter().copied() {
        // A doubt about the configuration is among the chain's faults already.
        if !is_dispensable(kind) && kind != LostKeys::ChainConfig {
            lines.push(format!("perhaps lost with the damaged files: {}", chain::lost_name(kind)));
        }
    }
    lines
}

fn is_dispensable(kind: LostKeys) -> bool {
    matches!(kind, LostKeys::OldStates | LostKeys::Preimages | LostKeys::Other)
}

fn advice_on_erased_blocks(summary: &Summary) -> Option<String> {
    if summary.start.as_ref()?.erases == 0 {
        return None;
    }
    Some(if let Some(file) = &summary.saved_blocks {
        format!("They are saved in {file:?}, which `geth import` takes.")
    } else if summary.saves_blocks {
        "If no other node has those, first run this with --yes, which saves them in a file.".into()
    } else {
        "If no other node has those, first run this with --yes and a --datadir of reknit's own, to \
         save them there."
            .into()
    })
}
