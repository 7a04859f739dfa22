//! The headers that a sync has downloaded, under `S` and their numbers. geth stalls if one is lost.

use std::ops::Range;

use reknit_kv::{Snapshot, StoreError};
use serde::Deserialize;

use super::kind::Index;
use super::sums::IndexSums;
use crate::keys::big_endian;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Status {
    subchains: Vec<Subchain>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Subchain {
    head: u64,
    tail: u64,
}

/// The newest run of headers. geth trims the older runs without saying so.
pub fn claimed(store: &dyn Snapshot) -> Result<Range<u64>, StoreError> {
    let marker = Index::Downloads.marker(store)?.unwrap_or_default();
    let Ok(status) = serde_json::from_slice::<Status>(&marker) else { return Ok(0..0) };
    Ok(status.subchains.first().map_or(0..0, |own| own.tail..own.head.saturating_add(1)))
}

pub fn add_entry(claimed: &Range<u64>, key: &[u8], sums: &mut IndexSums) {
    if big_endian(&key[1..]).is_some_and(|number| claimed.contains(&number)) {
        sums.downloaded_headers += 1;
    }
}

pub fn lacks_any(claimed: &Range<u64>, sums: &IndexSums) -> bool {
    sums.downloaded_headers < claimed.end.saturating_sub(claimed.start)
}
