//! Reads many hashes from RocksDB: by one forward scan if they lie close together.

use reknit_trie::{B256, Item, Kind};
use rocksdb::{AsColumnFamilyRef, DB, Error, Range, ReadOptions};

/// Too few to be worth sizing their range.
const MIN_SCANNED: usize = 32;
/// Up to this far apart, reading all between two keys is cheaper than a read for each.
const MAX_GAP_BYTES: u64 = 32 << 10;
/// Up to this far apart, stepping over the keys in between is cheaper than a seek.
const MAX_STEPPED_BYTES: u64 = 2 << 10;
/// A stretch of other keys may lie between two hashes.
const MAX_STEPS: usize = 48;
/// Every level reads this share of the range ahead, though the upper ones hold little of it.
const READS_PER_SCAN: u64 = 16;
const MAX_READ_BYTES: u64 = 1 << 20;

/// What a key holds.
pub type Lookup = Result<Option<Vec<u8>>, Error>;

/// A hash, and the index of the item that it is for.
type Wanted = (B256, usize);

/// What is stored under the hash of each of `items`, in order.
pub fn look_up<F: AsColumnFamilyRef>(db: &DB, nodes: &F, code: &F, items: &[Item]) -> Vec<Lookup> {
    let mut values = vec![Ok(None); items.len()];
    for (kind, family) in [(Kind::Node, nodes), (Kind::Code, code)] {
        let of_kind = items.iter().enumerate().filter(|(_, item)| item.kind == kind);
        let mut wanted: Vec<Wanted> = of_kind.map(|(index, item)| (item.hash, index)).collect();
        wanted.sort_unstable();
        scan(db, family, &wanted, &mut values);

        // A scan ends at its first error, so only a lookup calls a value absent or unreadable.
        wanted.retain(|(_, index)| matches!(values[*index], Ok(None)));
        let found = db.batched_multi_get_cf(family, wanted.iter().map(|(hash, _)| hash), true);
        for ((_, index), value) in wanted.iter().zip(found) {
            values[*index] = value.map(|value| value.map(|value| value.to_vec()));
        }
    }
    values
}

/// Fills in the values of `wanted`, which is in key order, unless they lie too far apart.
fn scan(db: &DB, family: &impl AsColumnFamilyRef, wanted: &[Wanted], values: &mut [Lookup]) {
    let [(first, _), .., (last, _)] = wanted else { return };
    if wanted.len() < MIN_SCANNED {
        return;
    }
    let end = [last.as_slice(), &[0]].concat();
    let sizes = db.get_approximate_sizes_cf(family, &[Range::new(first.as_slice(), &end)]);
    let size: u64 = sizes.iter().sum();
    let gap = size / wanted.len() as u64;
    if gap > MAX_GAP_BYTES {
        return;
    }
    let max_steps = if gap <= MAX_STEPPED_BYTES { MAX_STEPS } else { 0 };

    let mut options = ReadOptions::default();
    options.set_iterate_upper_bound(end);
    options.set_total_order_seek(true);
    options.fill_cache(false);
    options.set_auto_readahead_size(false);
    options.set_readahead_size((size / READS_PER_SCAN).min(MAX_READ_BYTES) as usize);
    let mut cursor = db.raw_iterator_cf_opt(family, options);
    cursor.seek(first);
    for (hash, index) in wanted {
        let mut steps = 0;
        while cursor.key().is_some_and(|key| key < hash.as_slice()) {
            if steps < max_steps {
                cursor.next();
            } else {
                cursor.seek(hash);
            }
            steps += 1;
        }
        match cursor.item() {
            Some((key, value)) if key == hash => values[*index] = Ok(Some(value.to_vec())),
            Some(_) => {}
            None => return,
        }
    }
}
