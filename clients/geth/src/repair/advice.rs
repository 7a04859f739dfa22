//! What to do about the faults that a repair leaves in a geth's files.

use reknit_chain::Part;
use reknit_driver::{Action, Discard, NextStep};
use reknit_ethereum::{FROM, SourcesTried, keep_stopped, suggest};

use super::verdict::Verdict;
use crate::chain::faults::ChainFault;
use crate::note::LostKeys;
use crate::surroundings::SideFileKind;

pub fn remedy(verdict: &Verdict, tried: SourcesTried, client: &str) -> NextStep {
    let secret = verdict.details.side_files.iter().find(|file| file.kind == SideFileKind::Secret);
    let faults_left: u64 = verdict.left.by_kind().map(|(_, count)| count).sum();
    if let Some(secret) = secret
        && faults_left == 1
    {
        let text = format!(
            "Put your consensus client's JWT secret in {:?}, or delete that file and give the \
             consensus client the one that {client} then writes. Then start {client}.",
            secret.path
        );
        return NextStep::new(Action::ReplaceSecret, text);
    }

    let suggestions = suggestions(verdict, tried);
    if let Some(harm) = verdict.details.withheld {
        let situation =
            format!("Nothing was written, since the repair would {harm}. Keep {client} stopped.");
        return suggest(&situation, &suggestions);
    }
    let Some(lack) = lacks_only(verdict) else {
        return suggest(&keep_stopped(client), &suggestions);
    };
    let mut step = suggest(&format!("{client} can start, but {lack}."), &suggestions);
    step.may_start = true;
    step
}

/// What a geth that can start will lack. None if it must not be started.
fn lacks_only(verdict: &Verdict) -> Option<&'static str> {
    let start = verdict.start.as_ref().filter(|start| start.hazards.is_empty())?;
    let is_doubted = verdict
        .details
        .lost
        .iter()
        .any(|kind| matches!(kind, LostKeys::Head | LostKeys::Blocks | LostKeys::State));
    if verdict.is_start_state_damaged || is_doubted {
        return None;
    }
    // geth reads the genesis, and the blocks from its state on, and it freezes no block with a gap.
    let unneeded = 1..verdict.frozen.min(start.block);
    let mut lack = "cannot serve the old blocks that were to be restored";
    if verdict.details.harmless > 0 {
        lack = "a crash or a reorg would need the state that is left damaged";
    }
    for fault in &verdict.details.chain_faults {
        lack = match *fault {
            ChainFault::Blocks {
                part: Part::Body | Part::Receipts | Part::Blobs | Part::BorReceipts,
                first,
                last,
            } if unneeded.contains(&first) && unneeded.contains(&last) => {
                "cannot serve the old blocks that are left"
            }
            ChainFault::ErasedBodies { .. } => "cannot serve the blocks that it has erased",
            ChainFault::History { .. } | ChainFault::StateIds { .. } if !start.rolls_back => {
                "cannot roll back past the lost history, or serve the states before it"
            }
            ChainFault::OldStates { last, .. } if last < start.block => {
                "cannot use the older states that are left, which a reorg may need"
            }
            _ => return None,
        };
    }
    Some(lack)
}

/// The ways in which another repair could mend more. Each continues "Run this again".
fn suggestions(verdict: &Verdict, tried: SourcesTried) -> Vec<String> {
    let mut suggestions = Vec::from_iter(untried_source(verdict, tried));
    let kinds = &verdict.details.needs_discard;
    if !kinds.is_empty() {
        let flags: Vec<String> =
            kinds.iter().map(|kind| format!("--discard {}", kind.name())).collect();
        let costs: Vec<String> = kinds.iter().map(Discard::to_string).collect();
        suggestions.push(format!("with {}, which {}", flags.join(" "), costs.join(", and ")));
    }
    for fault in &verdict.details.chain_faults {
        if let ChainFault::ErasedBodies { before } = fault {
            suggestions.push(format!(
                "with --pruned-before {before}, to do without them, and without --history.chain"
            ));
        }
    }
    suggestions
}

/// A source for the most urgent kind of fault that is left: the state, then blocks, then the rest.
fn untried_source(verdict: &Verdict, tried: SourcesTried) -> Option<String> {
    use ChainFault::{
        Blocks, Config, ErasedBodies, FlatBase, GenesisState, HeadState, History, HistoryGap,
        OldStates, Table,
    };
    let has = |is_kind: fn(&ChainFault) -> bool| verdict.details.chain_faults.iter().any(is_kind);
    let lacks_state = !verdict.details.findings.is_empty()
        || has(|fault| matches!(fault, OldStates { .. } | FlatBase));
    let lacks_blocks = verdict.unrestored > 0
        || has(|fault| matches!(fault, Blocks { .. } | ErasedBodies { .. } | Table { .. }));
    if lacks_state {
        tried.suggest_for_state(verdict.left.nodes > 0)
    } else if lacks_blocks {
        Some(tried.suggest_for_blocks())
    } else if has(|fault| matches!(fault, Config { .. } | GenesisState)) {
        Some("with --from and the chain's genesis file, or another node's files".into())
    } else if has(|fault| matches!(fault, History { .. } | HistoryGap { .. })) {
        Some("with --from a backup or another node that has that history".into())
    } else if has(|fault| matches!(fault, HeadState)) {
        Some(tried.unless_peers_failed(
            "with a --peer that has a recent state of this chain, or --from a copy that has one",
        ))
    } else if tried.folders {
        None
    } else {
        Some(format!("with {FROM}"))
    }
}
