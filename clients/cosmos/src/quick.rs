//! What a quick check reads: the newest heights, the top of each tree, and whatever lost keys may
//! have held.

use std::collections::BTreeSet;

use reknit_driver::Focus;
use reknit_iavl::{Piece, Tree};
use reknit_kv::KeyRanges;

use crate::files::{APP, BLOCKS, STATE};
use crate::heights::SPAN;
use crate::inspect::Inspection;
use crate::old_versions::Group;

/// A start reads the records of a few heights below the one that it goes on from.
const NEWEST_HEIGHTS: u64 = 8;

/// The databases with a record for each height, and what comes before the height in its key.
const RECORDS: [(usize, &str); 8] = [
    (BLOCKS, "H:"),
    (BLOCKS, "P:"),
    (BLOCKS, "C:"),
    (BLOCKS, "SC:"),
    (BLOCKS, "EC:"),
    (STATE, "validatorsKey:"),
    (STATE, "consensusParamsKey:"),
    (APP, "s/"),
];
/// The key of a block's height, which has only its hash in it.
const BY_HASH: &[u8] = b"BH:";

/// The first height of each span to check.
pub fn spans(inspection: &Inspection, focus: &Focus) -> BTreeSet<u64> {
    let (base, last) = (inspection.extent.base.max(1), inspection.extent.height);
    let all = || (base..=last).step_by(SPAN as usize);
    let mut spans: BTreeSet<u64> = BTreeSet::new();
    if focus.lost(BLOCKS).overlaps_prefix(BY_HASH) {
        return all().collect();
    }
    for (database, prefix) in RECORDS {
        let mut add = |height: u64| {
            // A height's records also vouch for those of its neighbours.
            for near in (height - 1..=height + 1).map(|near| near.min(last).max(base)) {
                spans.insert(near - (near - base) % SPAN);
            }
        };
        (1..=9)
            .for_each(|digit| visit_lost(focus.lost(database), prefix, digit, last + 1, &mut add));
    }
    let needed = inspection.version.min(last).saturating_sub(NEWEST_HEIGHTS).max(base);
    if spans.is_empty() {
        return (needed..=last).step_by(SPAN as usize).collect();
    }
    spans.extend(all().filter(|first| first + SPAN > needed));
    spans
}

/// Visits the heights up to `last` whose digits begin with those of `height`, and whose key may be
/// lost. Keys have a height in decimal, so these lie together.
fn visit_lost(lost: &KeyRanges, prefix: &str, height: u64, last: u64, visit: &mut impl FnMut(u64)) {
    let key = format!("{prefix}{height}").into_bytes();
    if height > last || !lost.overlaps_prefix(&key) {
        return;
    }
    // A block's parts have a colon and their number after the height.
    if lost.contains(&key) || lost.overlaps_prefix(&[&key[..], b":"].concat()) {
        visit(height);
    }
    for longer in (0..10).filter_map(|digit| height.checked_mul(10)?.checked_add(digit)) {
        visit_lost(lost, prefix, longer, last, visit);
    }
}

/// Whether a node of the piece, or an entry of its part of the fast index, may be lost. No node is
/// newer than the one above it.
pub fn has_piece(focus: &Focus, tree: &Tree, piece: &Piece) -> bool {
    let lost = focus.lost(APP);
    lost.overlaps(&tree.keys_of(0..=piece.id.version))
        || lost.overlaps(&piece.keys.with_prefix(&tree.fast_prefix()))
}

/// Whether a node that is proved with this group may be lost.
pub fn has_group(focus: &Focus, tree: &Tree, group: &Group) -> bool {
    focus.lost(APP).overlaps(&tree.keys_of(group.oldest_version..=*group.versions.end()))
}

#[cfg(test)]
mod tests {
    use reknit_kv::KeyRange;

    use super::*;

    #[test]
    fn a_range_of_keys_gives_exactly_its_heights() {
        let lost: KeyRanges = [KeyRange::inclusive(b"P:1299:0", b"P:1302:0")].into_iter().collect();
        let mut found = BTreeSet::new();
        for digit in 1..=9 {
            visit_lost(&lost, "P:", digit, 20_000, &mut |height| _ = found.insert(height));
        }
        let has_lost_part = |height: &u64| lost.contains(format!("P:{height}:0").as_bytes());
        assert!((1..=20_000).filter(has_lost_part).all(|height| found.contains(&height)));
        assert!(found.contains(&13_005) && found.len() < 50, "{found:?}");
    }
}
