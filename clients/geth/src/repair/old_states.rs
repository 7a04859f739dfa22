//! Mends the hash scheme's other states: the genesis, those that a reorg needs, and an archive's.

use std::collections::BTreeMap;
use std::sync::Arc;

use reknit_driver::Error;
use reknit_ethereum::FaultRanges;
use reknit_freezer::Numbers;
use reknit_kv::CancellationToken;
use reknit_sweep::{Defect, Fault, FlatExtent, Scheme};
use reknit_trie::{B256, Nibbles};

use super::draft::Draft;
use super::passes::Pass;
use crate::chain::recheck::Recheck;
use crate::inspect::flat_journal;
use crate::inspect::records::Records;
use crate::task::{Task, shares};

/// Mending a node shows what lies below it, and a root shows whether its neighbours are an archive's.
const MAX_ROUNDS: usize = 4;

/// With `is_unchecked`, the check had no state to compare the others with, or one with holes.
pub async fn mend_old_states(draft: &mut Draft, is_unchecked: bool) -> Result<(), Error> {
    if draft.inspection.path.is_some() {
        return Ok(());
    }
    let Some(chain) = &draft.inspection.chain else { return Ok(()) };
    let mut recheck = Recheck {
        old_states: draft.left.old_states.clone(),
        others: vec![Task::FlatBase],
        ..Recheck::default()
    };
    if is_unchecked {
        recheck.old_states = chain.numbers().into();
        find_faults(draft, &recheck).await?;
    }
    if let Some(hash) = draft.inspection.lost_genesis_root {
        let mut ranges = FaultRanges::default();
        ranges.add(&Fault::Node {
            defect: Defect::Missing,
            hash,
            account: None,
            path: Nibbles::new(),
        });
        mend_state(draft, hash, ranges).await?;
        draft.refresh().await?;
    }
    for _ in 0..MAX_ROUNDS {
        if draft.left.old_states.is_empty() && !draft.left.is_flat_base_damaged {
            break;
        }
        let written = draft.state.written;
        for (root, ranges) in locate(draft).await? {
            mend_state(draft, root, ranges).await?;
        }
        draft.refresh().await?;
        recheck.old_states = widened(&draft.left.old_states);
        find_faults(draft, &recheck).await?;
        if draft.state.written == written {
            break;
        }
    }
    Ok(())
}

fn widened(numbers: &Numbers) -> Numbers {
    let mut all = Numbers::default();
    numbers.runs().for_each(|run| all.insert_range(run.start.saturating_sub(32)..run.end + 32));
    all
}

async fn find_faults(draft: &mut Draft, recheck: &Recheck) -> Result<(), Error> {
    let found = draft.recheck(recheck, &draft.inspection.clone()).await?;
    (draft.left.old_states, draft.left.is_flat_base_damaged) =
        (found.old_states, found.is_flat_base_damaged);
    Ok(())
}

/// Each damaged state and where its faults lie, the newest first. The flat state's base comes last.
async fn locate(draft: &Draft) -> Result<Vec<(B256, FaultRanges)>, Error> {
    let (files, inspection, damaged) =
        (draft.files(), draft.inspection.clone(), draft.left.old_states.clone());
    let search = move |cancel: &CancellationToken| {
        let mut found: BTreeMap<u64, (B256, FaultRanges)> = BTreeMap::new();
        if let Some(states) = inspection.old_states(&files, cancel) {
            for numbers in damaged.runs().flat_map(shares) {
                states.check(numbers, &mut |state, fault| {
                    found
                        .entry(state.number)
                        .or_insert((state.root, FaultRanges::default()))
                        .1
                        .add(&fault);
                })?;
            }
        }
        let mut states: Vec<(B256, FaultRanges)> = found.into_values().rev().collect();
        let mut ranges = FaultRanges::default();
        inspection.check_flat_base(&files, cancel, &mut |fault| ranges.add(&fault))?;
        let base = inspection.state.and_then(|state| state.flat_base);
        if !ranges.is_empty()
            && let Some(root) = base
        {
            states.push((root, ranges));
        }
        Ok(states)
    };
    draft.session.blocking("locate old faults", search).await
}

/// The flat state is a second copy of each state that its journal leads through.
async fn mend_state(draft: &mut Draft, root: B256, ranges: FaultRanges) -> Result<(), Error> {
    let files = draft.files();
    let records = Records(&files);
    let mut changes = None;
    if records.flat_extent()? == Some(FlatExtent::Whole)
        && let Some(base) = records.flat_root()?
    {
        let journal = records.flat_journal()?.unwrap_or_default();
        changes = if base == root {
            Some(Default::default())
        } else {
            flat_journal::changes(&journal, base, root)
        };
    }
    let flat = changes.as_ref().map(|_| FlatExtent::Whole);
    let pass = Pass {
        scheme: Scheme::Hash,
        root,
        flat,
        changes: Arc::new(changes.unwrap_or_default()),
        ranges,
    };
    draft.state.mend(&draft.session, pass).await.map(drop)
}
