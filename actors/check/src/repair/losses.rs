//! What the lost key ranges of damaged tables mean for the keys outside the state.

use std::collections::BTreeSet;

use reknit_lsm::{Damage, DamageKind};
use reknit_sweep::{KeyRange, Scheme, Store, keys};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::report::{FlatState, Report};

/// Keys that lay in a lost range, and that nothing can vouch for or rebuild. Any of them may be
/// absent or out of date.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LostKeys {
    /// The records of which block is the head.
    Head,
    /// Headers, bodies, receipts and their numbers, of blocks that are not yet frozen.
    Blocks,
    /// The chain's rules and genesis.
    ChainConfig,
    /// The numbers of recent states, or the journal.
    History,
    /// Part of a state that could not be checked.
    State,
    /// Nodes of older states, in the hash scheme. The head does not need them.
    OldStates,
    /// The addresses and slots behind hashes. Only debugging calls need them.
    Preimages,
    /// Any other key: geth's notes on its crashes, syncs and bad blocks, which it writes anew, and
    /// whatever a fork adds.
    Other,
}

/// What geth derives from other data, and builds again once its marker is reset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Index {
    /// Transactions by their hashes.
    Transactions,
    /// The index of logs.
    Logs,
    /// The index of an archive node's state history.
    History,
    /// The flat state, where there is no trie to mend it from.
    FlatState,
    /// The headers that a sync has downloaded and not yet imported.
    Downloads,
}

type Prefixes = &'static [&'static [u8]];

/// A block's number begins with zeros, which tells its keys from hashes.
const UNVOUCHED: [(LostKeys, Prefixes); 3] = [
    (LostKeys::Head, &[b"LastBlock", b"LastFast", b"LastHeader"]),
    (LostKeys::Blocks, &[b"H", b"b\0\0\0", b"h\0\0\0", b"j\0\0\0", b"r\0\0\0"]),
    (LostKeys::Preimages, &[b"secure-key-"]),
];
/// These are written once, so one that is there is right.
const CONFIG: [&[u8]; 2] = [b"ethereum-config-", b"ethereum-genesis-"];
const MENDED_PREFIXES: [u8; 5] =
    [keys::ACCOUNT_NODE, keys::STORAGE_NODE, keys::FLAT_ACCOUNT, keys::FLAT_SLOT, keys::CODE];
const PATH_HISTORY: [&[u8]; 2] = [b"L", b"TrieJournal"];
const FLAT: [&[u8]; 2] = [&[keys::FLAT_ACCOUNT], &[keys::FLAT_SLOT]];

/// Without its marker, geth would add to the old index of history. One that it cannot decode makes
/// it clear that first.
const UNDECODABLE: &[u8] = &[0];

/// An index, the key of its marker, and the value that resets it.
pub type Reset = (Index, &'static [u8], &'static [u8]);

pub const STATE_HISTORY_RESET: Reset = (Index::History, b"LastStateHistoryIndex", UNDECODABLE);

/// What is left of a doubt once the blocks, the head and the history have been checked.
pub fn once_chain_is_checked(kind: LostKeys) -> Option<LostKeys> {
    match kind {
        LostKeys::Head | LostKeys::Blocks => None,
        // Without the number of a state, geth merely cannot roll back to it.
        LostKeys::History => Some(LostKeys::OldStates),
        other => Some(other),
    }
}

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

fn has_any(store: &dyn Store, prefix: &[u8]) -> Result<bool, Error> {
    Ok(store.cursor(&KeyRange::under(prefix)).next()?.is_some())
}

pub fn lost_keys(store: &dyn Store, report: &Report) -> Result<BTreeSet<LostKeys>, Error> {
    let is_hit = |prefixes: &[&[u8]]| {
        report.damage.iter().any(|damage| damage.loses_values() && touches(damage, prefixes))
    };
    let hit = UNVOUCHED.iter().filter(|(_, prefixes)| is_hit(prefixes));
    let mut lost: BTreeSet<_> = hit.map(|(kind, _)| *kind).collect();
    for prefix in CONFIG {
        if is_hit(&[prefix]) && !has_any(store, prefix)? {
            lost.insert(LostKeys::ChainConfig);
        }
    }
    let of_states = match report.scheme {
        Some(Scheme::Path) => is_hit(&PATH_HISTORY).then_some(LostKeys::History),
        Some(_) => is_hit(&[&[]]).then_some(LostKeys::OldStates),
        // Whatever hides the state may be a part of the damage.
        None if report.damage.iter().any(|damage| damage.lost.is_some()) => Some(LostKeys::State),
        None => None,
    };
    lost.extend(of_states);
    if report.damage.iter().any(|damage| damage.loses_values() && may_hold_other_keys(damage)) {
        lost.insert(LostKeys::Other);
    }
    Ok(lost)
}

/// The markers of the indexes that may have lost entries, or got deleted ones back.
pub fn resets(store: &dyn Store, report: &Report) -> Result<Vec<Reset>, Error> {
    let spoils =
        |damage: &&Damage| damage.loses_values() || damage.kind == DamageKind::LostRangeDeletions;
    let is_hit = |prefixes: &[&[u8]]| {
        report.damage.iter().filter(spoils).any(|damage| touches(damage, prefixes))
    };
    let mut resets: Vec<Reset> = Vec::new();
    let deleted: [(Index, Prefixes, &[u8]); 4] = [
        (Index::Downloads, &[b"S\0\0\0"], b"SkeletonSyncStatus"),
        (Index::Transactions, &[b"l"], b"TransactionIndexTail"),
        (Index::Logs, &[b"fm-"], b"fm-R"),
        (Index::FlatState, &FLAT, b"SnapshotRoot"),
    ];
    for (index, prefixes, marker) in deleted {
        let is_spoilt = match (index, report.flat_state) {
            // Without its own record, geth takes a whole flat state for an unfinished one.
            (Index::FlatState, Some(FlatState::Absent | FlatState::Unfinished)) => {
                is_hit(&[b"SnapshotGenerator"])
            }
            (Index::FlatState, state) if state != Some(FlatState::OtherRoot) => false,
            _ => is_hit(prefixes) || is_hit(&[marker]),
        };
        if is_spoilt && store.get(marker)?.is_some() {
            resets.push((index, marker, &[]));
        }
    }
    let histories: [(&[u8], &[u8]); 2] =
        [(STATE_HISTORY_RESET.1, b"ma"), (b"LastTrienodeHistoryIndex", b"mt")];
    for (marker, entries) in histories {
        let is_kept = report.scheme == Some(Scheme::Path)
            && (store.get(marker)?.is_some() || has_any(store, entries)?);
        if is_kept && is_hit(&[b"m", marker]) {
            resets.push((Index::History, marker, UNDECODABLE));
        }
    }
    Ok(resets)
}
