//! Finds RocksDB's column families, also when the manifest has lost some.

use std::collections::BTreeMap;

use crate::directory::Listing;
use crate::error::Result;
use crate::family::{DEFAULT_FAMILY, Families, Family};
use crate::manifest::Manifest;
use crate::table::meta::TableMeta;
use crate::table::store::Store;

/// Ids from here on are in no log, so a family that gets one takes no other's writes.
const FIRST_SPARE_ID: u32 = 1 << 20;

/// `named` are those of the options file, in order. If the manifest lacks one, it is marked broken.
pub(crate) fn find(
    store: &Store,
    listing: &Listing,
    named: &[Vec<u8>],
    manifest: &mut Manifest,
) -> Result<Families> {
    manifest.families.entry(0).or_default().name = DEFAULT_FAMILY.to_vec();
    let listed = manifest.families.values().filter(|family| !family.name.is_empty());
    let mut ids: BTreeMap<Vec<u8>, u32> = listed.map(|own| (own.name.clone(), own.id)).collect();
    let is_dropped = |name: &Vec<u8>| manifest.dropped_families.values().any(|own| own == name);
    let named: Vec<&Vec<u8>> =
        named.iter().filter(|name| ids.contains_key(*name) || !is_dropped(name)).collect();
    // No checksum covers the options, so a name that only differs from the manifest's is garbled.
    let mut is_lacking = ids.len() < manifest.families.len().max(named.len());

    let asks_all = is_lacking || manifest.broken_at.is_some();
    for (number, file) in &listing.tables {
        if !asks_all && manifest.tables.contains_key(number) {
            continue;
        }
        let Some((id, name)) = store.family_of(&TableMeta::unlisted(*number, *file))? else {
            continue;
        };
        let is_unknown = id > manifest.highest_family || asks_all;
        if is_unknown && !manifest.dropped_families.contains_key(&id) {
            // A family that was dropped and made again has a higher id.
            let known = ids.entry(name).or_insert(id);
            *known = id.max(*known);
            is_lacking |= !manifest.families.contains_key(&id);
        }
    }
    let mut has_unknown_ids = false;
    if is_lacking {
        manifest.broken_at = manifest.broken_at.or(Some(0));
        let spare_ids =
            |ids: &BTreeMap<_, u32>| ids.values().filter(|id| **id > FIRST_SPARE_ID).count();
        let before = spare_ids(&ids);
        number_the_rest(&named, &mut ids);
        has_unknown_ids = spare_ids(&ids) > before;
    }
    let family = |(name, id): (Vec<u8>, u32)| Family {
        id,
        name,
        first_log: manifest.families.get(&id).map_or(0, |own| own.first_log),
    };
    let mut families =
        Families::new(ids.into_iter().map(family).collect(), manifest.highest_family)?;
    families.has_unknown_ids = has_unknown_ids;
    Ok(families)
}

/// Ids count up in the order of `named`, with a gap wherever a family was dropped. So those between
/// two known ids are certain if they fill the room, and the last ones are taken to follow without a
/// gap unless the others have one.
fn number_the_rest(named: &[&Vec<u8>], ids: &mut BTreeMap<Vec<u8>, u32>) {
    let mut spare = ids.values().copied().fold(FIRST_SPARE_ID, u32::max);
    let (mut next, mut has_gap) = (0_u32, false);
    let known: Vec<Option<u32>> = named.iter().map(|name| ids.get(*name).copied()).collect();
    let mut names = named.iter();
    for run in known.split_inclusive(Option::is_some) {
        let end = run.last().copied().flatten();
        let is_gap = end.is_some_and(|end| end.checked_sub(next) != Some(run.len() as u32 - 1));
        has_gap |= is_gap;
        let is_certain = if end.is_some() { !is_gap } else { !has_gap };
        for (id, name) in run.iter().zip(names.by_ref()) {
            if id.is_none() {
                let is_free = is_certain && ids.values().all(|taken| *taken != next);
                spare = spare.saturating_add(1);
                ids.insert(name.to_vec(), if is_free { next } else { spare });
            }
            next = id.unwrap_or(next).saturating_add(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(known: &[(u8, u32)]) -> Vec<Option<u32>> {
        let named: Vec<Vec<u8>> = (0..6).map(|name| vec![name]).collect();
        let mut ids = known.iter().map(|(name, id)| (vec![*name], *id)).collect();
        number_the_rest(&named.iter().collect::<Vec<_>>(), &mut ids);
        ids.into_values().map(|id| Some(id).filter(|id| *id < FIRST_SPARE_ID)).collect()
    }

    #[test]
    fn only_ids_that_the_known_ones_leave_no_doubt_of_are_given() {
        assert_eq!(numbered(&[(0, 0), (3, 3)]), [0, 1, 2, 3, 4, 5].map(Some));
        assert_eq!(
            numbered(&[(0, 0), (2, 5), (4, 7)]),
            [Some(0), None, Some(5), Some(6), Some(7), None]
        );
    }
}
