//! The index from a transaction's hash to its block.
//!
//! Besu may run without it, so only entries that damaged files can have lost are written.

use alloy_primitives::{B256, keccak256};
use reknit_chain::Body;
use reknit_chain::rlp::write_list;
use reknit_driver::{Error, count};
use reknit_ethereum::Entry;
use reknit_kv::{CancellationToken, KeyRange};

use super::draft::Draft;
use crate::blocks::Extent;
use crate::files::{Files, Record};

/// Those of one block.
pub fn entries(files: &Files, block: B256, body: &[u8]) -> Vec<Entry> {
    let entry = |(position, transaction): (usize, &[u8])| {
        let mut place = Vec::new();
        write_list(&[&alloy_rlp::encode(block), &alloy_rlp::encode(position)], &mut place);
        (files.record_key(Record::Transaction, keccak256(transaction).as_slice()), place)
    };
    Body::transactions(body).unwrap_or_default().into_iter().enumerate().map(entry).collect()
}

/// Writes those of `entries` that the index lacks.
pub fn write(draft: &mut Draft, entries: Vec<Entry>) -> Result<(), Error> {
    for (key, place) in entries {
        if draft.files.database.get(&key)?.as_ref() != Some(&place) {
            draft.patch.put(&key, &place)?;
            draft.written.indexes += 1;
        }
    }
    Ok(())
}

/// Reads every body, if a damaged table may have held a part of the index.
pub fn mend(draft: &mut Draft, extent: Extent, cancel: &CancellationToken) -> Result<(), Error> {
    draft.flush()?;
    let files = draft.files.clone();
    let index = KeyRange::under(&files.record_key(Record::Transaction, &[]));
    let damage = files
        .database
        .damage()
        .into_iter()
        .filter(|own| own.loses_values() && !own.is_of_blob_file());
    let lost: Vec<KeyRange> = damage
        .filter_map(|own| own.lost)
        .filter(|lost| lost.overlaps(&index.from, &index.to))
        .collect();
    for number in
        extent.spans().flat_map(|span| extent.heights(span)).take_while(|_| !lost.is_empty())
    {
        if cancel.is_cancelled() {
            return Err(Error::INTERRUPTED);
        }
        let Some(block) = files.canonical(number)? else { continue };
        let mut own =
            entries(&files, block, &files.record(Record::Body, block)?.unwrap_or_default());
        own.retain(|(key, _)| lost.iter().any(|lost| lost.contains(key)));
        write(draft, own)?;
    }
    if draft.written.indexes > 0 {
        draft.steps.push(format!("index {} again", count(draft.written.indexes, "transaction")));
    }
    Ok(())
}
