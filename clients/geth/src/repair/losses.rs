//! What the lost key ranges of damaged tables mean for the keys that nothing proves.

use std::collections::BTreeSet;

use reknit_chain::{Index, KeyKind, state_keys};
use reknit_driver::Error;
use reknit_ethereum::{FlatState, Patch};
use reknit_kv::{KeyRange, Snapshot};
use reknit_lsm::{Damage, DamageKind, Database};
use reknit_sweep::Scheme;
use reknit_trie::B256;

use crate::check::diagnosis::CheckedContents;
use crate::files::{Files, GethFiles};
use crate::note::LostKeys;
use crate::start::prediction::Hazard;

type Prefixes = &'static [&'static [u8]];

/// A block's number begins with zeros, which tells its keys from hashes.
const OF_THE_CHAIN: [(LostKeys, Prefixes); 3] = [
    (LostKeys::Head, &[b"LastBlock", b"LastFast", b"LastHeader"]),
    (LostKeys::Blocks, &[b"H", b"b\0\0\0", b"h\0\0\0", b"j\0\0\0", b"r\0\0\0"]),
    (LostKeys::History, &[b"L", b"TrieJournal"]),
];
const MENDED_PREFIXES: [u8; 5] = [
    state_keys::ACCOUNT_NODE,
    state_keys::STORAGE_NODE,
    state_keys::FLAT_ACCOUNT,
    state_keys::FLAT_SLOT,
    state_keys::CODE,
];
/// Where the keys of [`KeyKind::Immutable`] lie.
const IMMUTABLE: Prefixes = &[b"secure-key-", b"ethereum-genesis-", b"clique-", b"matic-bor-"];
/// The number of sections in the index of logs before v1.15. Without it, geth builds them again.
pub const OLD_LOG_INDEX_MARKER: &[u8] = b"iBcount";

fn touches(damage: &Damage, prefixes: &[&[u8]]) -> bool {
    let mut ranges = prefixes.iter().map(|prefix| KeyRange::under(prefix));
    damage
        .lost
        .as_ref()
        .is_some_and(|lost| ranges.any(|range| lost.overlaps(&range.from, &range.to)))
}

/// Such keys are names, so they start with a letter.
fn may_hold_other_keys(damage: &Damage) -> bool {
    let Some(lost) = &damage.lost else { return false };
    let is_of_one_kind = lost.from.first() == lost.to.first()
        && lost.from.first().is_some_and(|prefix| MENDED_PREFIXES.contains(prefix));
    !is_of_one_kind && lost.overlaps(b"A", b"{")
}

pub fn lost_keys(files: &GethFiles, checked: &CheckedContents) -> BTreeSet<LostKeys> {
    let is_hit = |prefixes: &[&[u8]]| {
        checked.damage.iter().any(|damage| damage.loses_values() && touches(damage, prefixes))
    };
    let CheckedContents { inspection, faults, .. } = checked;
    let scheme = inspection.state.as_ref().map(|state| state.scheme);
    let mut lost = BTreeSet::new();
    if !inspection.checks_chain {
        lost.extend(
            OF_THE_CHAIN.iter().filter(|(_, prefixes)| is_hit(prefixes)).map(|(kind, _)| *kind),
        );
    }
    if !inspection.checks_state && scheme.is_some() && is_hit(&[&[]]) {
        lost.insert(LostKeys::State);
    }
    // A geth that has lost the list of its tables deletes them, and leaves no damaged file.
    let start = &inspection.start;
    let has_no_state = start.is_stranded() || start.has(Hazard::ResetsChain) && faults.nodes > 0;
    if scheme == Some(Scheme::Hash) && (has_no_state || is_hit(&[&[]])) {
        lost.insert(LostKeys::OldStates);
    }
    if is_hit(&[b"secure-key-"]) {
        lost.insert(LostKeys::Preimages);
    }
    let has_lost_writes = files.database.log_gap().is_some();
    if has_lost_writes
        || checked.damage.iter().any(|damage| damage.loses_values() && may_hold_other_keys(damage))
    {
        lost.insert(LostKeys::Other);
    }
    lost
}

/// Takes from `copy` the keys in lost ranges whose values never change. Gives how many.
pub fn restore_immutable(
    files: &GethFiles,
    damage: &[Damage],
    copy: &Database,
    patch: &Patch,
) -> Result<u64, Error> {
    let mut restored = 0;
    for prefix in IMMUTABLE {
        let under = KeyRange::under(prefix);
        for lost in
            damage.iter().filter(|own| touches(own, &[prefix])).filter_map(|own| own.lost.as_ref())
        {
            let to = if lost.to.is_empty() { &under.to } else { (&lost.to).min(&under.to) };
            let mut cursor = copy.cursor((&lost.from).max(&under.from), to);
            while let Some((key, value)) = cursor.next()? {
                let is_immutable = KeyKind::of(key, files.ancient().profile) == KeyKind::Immutable;
                if is_immutable && files.get(key)?.is_none() {
                    patch.put(key, value)?;
                    restored += 1;
                }
            }
        }
    }
    Ok(restored)
}

/// Whether geth has built a flat state. In the hash scheme a few nodes lie among its keys.
pub fn has_flat_values(files: &GethFiles) -> Result<bool, Error> {
    const KEYS_TO_TRY: usize = 64;
    for (prefix, hashes) in [(state_keys::FLAT_ACCOUNT, 1), (state_keys::FLAT_SLOT, 2)] {
        let column = KeyRange::under(&[prefix]);
        let mut cursor = files.database.cursor(&column.from, &column.to);
        for _ in 0..KEYS_TO_TRY {
            let Some((key, _)) = cursor.next()? else { break };
            if key.len() == 1 + hashes * B256::len_bytes() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Whether keys with these prefixes may be lost, or back after their deletion.
pub fn are_spoilt(checked: &CheckedContents, prefixes: &[&[u8]]) -> bool {
    let spoils =
        |damage: &Damage| damage.loses_values() || damage.kind == DamageKind::LostRangeDeletions;
    checked.damage.iter().any(|damage| spoils(damage) && touches(damage, prefixes))
}

/// The indexes that may have lost entries, and that this check had no proof for.
pub fn unproved_indexes(files: &GethFiles, checked: &CheckedContents) -> BTreeSet<Index> {
    let is_chain_checked = checked.inspection.checks_chain && !files.surroundings().is_quick;
    let has_proof = is_chain_checked && files.ancient().profile.has_geths_indexes;
    let indexes: [(Index, bool, Prefixes); 6] = [
        (Index::Transactions, has_proof, &[b"l", b"TransactionIndexTail"]),
        (Index::Logs, has_proof, &[b"fm-"]),
        (Index::Downloads, is_chain_checked, &[b"S\0\0\0"]),
        (Index::History, is_chain_checked, &[b"ma", b"mba", b"mbs", b"ms"]),
        // Its lists and blocks vouch only for each other.
        (Index::TrieNodeHistory, false, &[b"mbt", b"mt"]),
        // Without its own record, geth takes a whole flat state for an unfinished one.
        (
            Index::FlatState,
            !matches!(checked.flat_state, Some(FlatState::Absent | FlatState::Unfinished)),
            &[b"SnapshotGenerator"],
        ),
    ];
    let unproved = indexes
        .into_iter()
        .filter(|(_, is_proved, prefixes)| !is_proved && are_spoilt(checked, prefixes));
    unproved.map(|(index, ..)| index).collect()
}
