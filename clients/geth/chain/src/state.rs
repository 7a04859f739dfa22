//! Reads a state from a geth database.

use reknit_kv::{Cursor, Entry, KeyRange, Snapshot, StoreError};
use reknit_sweep::{Column, Scheme, StateReader};
use reknit_trie::{Account, Item, Kind};

use crate::state_keys;

/// The state in a snapshot of geth's key-value store.
#[derive(Clone, Copy)]
pub struct GethState<'a> {
    /// The key-value store.
    pub snapshot: &'a dyn Snapshot,
    /// How its trie nodes are keyed.
    pub scheme: Scheme,
}

impl StateReader for GethState<'_> {
    fn scheme(&self) -> Scheme {
        self.scheme
    }

    fn item(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        // geth reads an empty value as no value.
        let read = |key: &[u8]| Ok(self.snapshot.get(key)?.filter(|value| !value.is_empty()));
        match read(&state_keys::item(self.scheme, item)) {
            // Old databases store code under its bare hash.
            Ok(None) if item.kind == Kind::Code => read(item.hash.as_slice()),
            result => result,
        }
    }

    fn cursor<'a>(&'a self, column: Column, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        column_cursor(self.snapshot, column, range)
    }

    fn decode_account<'v>(&self, stored: &'v [u8]) -> Option<Account<'v>> {
        Account::decode_slim(stored)
    }
}

/// The entries of `column` in `range`, both in the column's keys.
pub fn column_cursor<'a>(
    snapshot: &'a dyn Snapshot,
    column: Column,
    range: &KeyRange,
) -> Box<dyn Cursor + 'a> {
    Box::new(WithoutPrefix(snapshot.cursor(&range.with_prefix(&[state_keys::prefix(column)]))))
}

/// Drops the first byte of each key.
struct WithoutPrefix<'a>(Box<dyn Cursor + 'a>);

impl Cursor for WithoutPrefix<'_> {
    fn next(&mut self) -> Result<Option<Entry<'_>>, StoreError> {
        Ok(self.0.next()?.map(|(key, value)| (key.get(1..).unwrap_or_default(), value)))
    }
}

#[cfg(test)]
mod tests {
    use reknit_kv::CancellationToken;
    use reknit_sweep::testing::State;
    use reknit_sweep::{CodeIndex, FlatExtent, Span, Sweep};
    use reknit_trie::B256;

    use super::*;
    use crate::testing::snapshot_of;

    #[test]
    fn a_sweep_finds_all_of_a_sound_state_under_geths_keys() {
        for scheme in [Scheme::Path, Scheme::Hash] {
            let seeded = State::generate(1, 200, scheme);
            let snapshot = &snapshot_of(&seeded);
            assert_eq!(snapshot.0.contains_key(&b"A"[..]), scheme == Scheme::Path);

            let state = &GethState { snapshot, scheme };
            let cancel = &CancellationToken::new();
            let on_fault = &mut |fault| panic!("{fault:?}");
            let codes = CodeIndex::scan(state, Span::ALL, cancel, on_fault).unwrap();
            let flat = Some(&FlatExtent::Whole);
            let sweep = Sweep { state, root: seeded.root, flat, codes: Some(&codes) };
            let counts = sweep.run(Span::ALL, cancel, on_fault).unwrap();
            assert_eq!(counts.nodes, seeded.nodes.len() as u64);
            assert_eq!((counts.accounts, counts.slots), (200, seeded.slots.len() as u64));
        }
    }

    #[test]
    fn an_empty_value_is_absent_and_code_counts_under_its_bare_hash() {
        let seeded = State::generate(2, 50, Scheme::Path);
        let hash = seeded.accounts.values().find_map(|code| *code).unwrap();
        let mut snapshot = snapshot_of(&seeded);
        let code = snapshot.remove(state_keys::code(hash));
        snapshot.put(state_keys::code(hash), []);
        snapshot.put(hash, &code);
        let root = snapshot.remove("A");
        snapshot.put("A", []);
        snapshot.put(seeded.root, root);

        let state = GethState { snapshot: &snapshot, scheme: Scheme::Path };
        assert_eq!(state.item(&Item::code(hash, B256::ZERO)).unwrap(), Some(code));
        assert_eq!(state.item(&Item::root(seeded.root)).unwrap(), None);
    }
}
