//! Finds one key in a table.

use std::sync::Arc;

use super::block::{self, Row, Step};
use super::filter;
use super::layout::Table;
use super::meta::TableMeta;
use super::store::Store;
use super::walk::Walk;
use crate::error::Result;
use crate::key::Trailer;

/// The newest version of `key`. An empty `filter` rules nothing out.
pub(crate) fn find(
    store: &Store,
    meta: &TableMeta,
    table: Arc<Table>,
    filter: &[u8],
    key: &[u8],
) -> Result<Option<(Trailer, Vec<u8>)>> {
    if !filter::table_may_contain(store.engine, filter, key) {
        return Ok(None);
    }
    let mut walk = Walk::of_open_table(store, meta, table, key)?;
    while let Some(handle) = walk.next()? {
        if filter::block_may_contain(store.engine, filter, handle.offset, key) {
            let contents = store.recent_block(meta, walk.table.checksum, handle)?;
            match contents.map_or(Search::BadBlock, |contents| search(&contents, meta.prefix, key))
            {
                Search::Found(trailer, value) => return Ok(Some((trailer, value))),
                Search::Absent => {}
                Search::BadBlock => walk.note_bad_block(),
            }
        }
        // A key that equals the separator may lie in the next block.
        if walk.separator() > key {
            break;
        }
    }
    Ok(None)
}

enum Search {
    Found(Trailer, Vec<u8>),
    Absent,
    BadBlock,
}

fn search(contents: &[u8], prefix: Option<u8>, key: &[u8]) -> Search {
    let Some(length) = block::rows_length(contents) else { return Search::BadBlock };
    let mut row = Row::default();
    row.set_prefix(prefix);
    row.rewind(length);
    row.skip_towards(contents, key);
    loop {
        match row.advance(contents) {
            Step::Malformed => return Search::BadBlock,
            Step::End => return Search::Absent,
            _ if row.user_key() < key => {}
            _ if row.user_key() > key => return Search::Absent,
            _ => return Search::Found(row.trailer(), row.value(contents).to_vec()),
        }
    }
}
