//! Reads the hash scheme's nodes and code for the healer, in one forward pass for each level.

use std::sync::Arc;

use reknit_chain::{GethState, state_keys};
use reknit_heal::{Keying, NodeReader};
use reknit_kv::{KeyRange, StoreError};
use reknit_sweep::{Scheme, StateReader};
use reknit_trie::{Item, Kind};

use crate::files::Files;

/// Where wanted keys are closer than this, reading all between them is cheaper than looking each
/// one up in every level of the engine.
const MAX_GAP_BYTES: u64 = 16 << 10;
/// Too few to be worth sizing their range.
const MIN_SCANNED: usize = 8;

/// A key, and the index of the item that it is for.
type Wanted = (Vec<u8>, usize);

pub struct HashReader(pub Arc<dyn Files>);

impl HashReader {
    /// Fills in the values of `wanted`, which is in key order, unless they lie too far apart.
    fn scan(&self, wanted: &[Wanted], values: &mut [Option<Vec<u8>>]) -> Result<(), StoreError> {
        let [(first, _), .., (last, _)] = wanted else { return Ok(()) };
        let range = KeyRange::inclusive(first, last);
        if wanted.len() < MIN_SCANNED || self.0.size(&range) > wanted.len() as u64 * MAX_GAP_BYTES {
            return Ok(());
        }
        let mut cursor = self.0.cursor(&range);
        let mut wanted = wanted.iter().peekable();
        while let Some((key, value)) = cursor.next()? {
            while let Some((sought, index)) = wanted.next_if(|(sought, _)| **sought <= *key) {
                // geth reads an empty value as no value.
                if sought == key && !value.is_empty() {
                    values[*index] = Some(value.to_vec());
                }
            }
        }
        Ok(())
    }
}

impl NodeReader for HashReader {
    fn keying(&self) -> Keying {
        Keying::Hash
    }

    fn prefers_hash_order(&self) -> bool {
        true
    }

    fn values(&self, items: &[Item]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let mut values = vec![None; items.len()];
        for kind in [Kind::Node, Kind::Code] {
            let of_kind = items.iter().enumerate().filter(|(_, item)| item.kind == kind);
            let mut wanted: Vec<Wanted> = of_kind
                .map(|(index, item)| (state_keys::item(Scheme::Hash, item), index))
                .collect();
            wanted.sort_unstable();
            // Blocks and the flat state lie among the nodes, each under a first byte of its own.
            for part in wanted.chunk_by(|(a, _), (b, _)| a[0] == b[0]) {
                self.scan(part, &mut values)?;
            }
        }
        // Only a lookup calls a value absent, as geth's own would.
        let state = GethState { snapshot: &*self.0, scheme: Scheme::Hash };
        for (item, value) in items.iter().zip(&mut values).filter(|(_, value)| value.is_none()) {
            *value = state.item(item)?;
        }
        Ok(values)
    }
}
