//! The places of a state keyed by path that lost keys may have belonged to.

use reknit_driver::Error;
use reknit_kv::{KeyRange, KeyRanges};
use reknit_sweep::{Column, FlatExtent, Position, Span, SpanSet, StateReader};
use reknit_trie::B256;

/// The columns that a sweep reads in order.
pub const SWEPT: [Column; 4] =
    [Column::AccountNodes, Column::StorageNodes, Column::Accounts, Column::Slots];

/// What a quick check must sweep: the root node, and all that `lost` may have held. `keys_of` gives
/// the database's keys for a range of a column. Blocks.
pub fn lost_spans(
    state: &dyn StateReader,
    flat: Option<&FlatExtent>,
    lost: &KeyRanges,
    keys_of: impl Fn(Column, &KeyRange) -> KeyRange,
) -> Result<Vec<Span>, Error> {
    let mut spans = SpanSet::default();
    spans.add(Span { first: Position::MIN, last: Position::MIN });
    for range in lost.iter() {
        for column in SWEPT {
            let has_lost_keys = |span: Span| {
                let KeyRange { from, to } = keys_of(column, &span.keys_in(column));
                range.overlaps(&from, &to)
            };
            if let Some(span) = Span::narrowest(has_lost_keys) {
                spans.add(span);
            }
        }
    }
    if !lost.overlaps(&keys_of(Column::Codes, &KeyRange::ALL)) {
        return Ok(spans.spans());
    }
    if flat != Some(&FlatExtent::Whole) {
        return Ok(vec![Span::ALL]);
    }
    // Only its account tells that a code is missing.
    let mut accounts = state.cursor(Column::Accounts, &KeyRange::ALL);
    while let Some((key, stored)) = accounts.next()? {
        let Ok(address) = B256::try_from(key) else { continue };
        let Some(account) = state.decode_account(stored).filter(|own| own.has_code()) else {
            continue;
        };
        let code_key = if state.has_code_by_account() { address } else { account.code_hash };
        if lost.overlaps(&keys_of(Column::Codes, &KeyRange::only(code_key.as_slice()))) {
            let position = Position { account: address, ..Position::MIN };
            spans.add(Span { first: position, last: position });
        }
    }
    Ok(spans.spans())
}
