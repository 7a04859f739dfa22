//! The tasks of a quick check: the newest blocks, the root node, and what lost keys may have held.

use std::collections::BTreeSet;

use reknit_driver::Error;
use reknit_ethereum::{SWEPT, lost_spans};
use reknit_kv::{KeyRange, KeyRanges};
use reknit_sweep::Span;

use crate::blocks::{Extent, SPAN};
use crate::files::{Family, Files, Record};
use crate::inspect::State;

const BY_HASH: [Record; 4] =
    [Record::Header, Record::Body, Record::Receipts, Record::TotalDifficulty];

/// The first heights of the spans of blocks to check.
pub fn block_spans(
    files: &Files,
    extent: Extent,
    lost: &KeyRanges,
) -> Result<BTreeSet<u64>, Error> {
    let span_of = |number: u64| number / SPAN * SPAN;
    let mut spans = BTreeSet::from([0, span_of(extent.tip.number)]);
    spans.extend(extent.spans().filter(|span| {
        let (from, to) = (files.canonical_key(*span), files.canonical_key(span + SPAN));
        lost.overlaps(&KeyRange { from, to })
    }));
    if BY_HASH.iter().any(|record| lost.overlaps_prefix(&files.record_key(*record, &[]))) {
        files.for_each_canonical(0..=extent.tip.number, &mut |block| {
            let key_of = |record: Record| files.record_key(record, block.hash.as_slice());
            if BY_HASH.into_iter().any(|record| lost.contains(&key_of(record))) {
                spans.insert(span_of(block.number));
            }
            true
        })?;
    }
    Ok(spans)
}

pub fn has_lost_trie_logs(files: &Files, lost: &KeyRanges) -> bool {
    lost.overlaps(&files.range(Family::TrieLogs, &KeyRange::ALL))
}

/// The spans of the state to sweep, each with its size.
pub fn sweeps(state: &State, lost: &KeyRanges) -> Result<Vec<(Span, u64)>, Error> {
    let keys_of = |column, keys: &KeyRange| state.bonsai.range(column, keys);
    let spans = lost_spans(&state.bonsai, Some(&state.flat), lost, keys_of)?;
    Ok(spans.into_iter().flat_map(|span| state.bonsai.cut(span, &SWEPT)).collect())
}
