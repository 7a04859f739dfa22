//! Every kind of key that geth and its forks write, told by its whole shape.
//!
//! A prefix alone would mislead: in the hash scheme a node's key is a bare hash, which may start
//! with anything, and bor's `matic-` keys lie among geth's `ma`.

use crate::profile::Profile;

/// What a key holds, and so what vouches for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyKind {
    /// A trie node, a flat value or a code. The state's root proves it.
    State,
    /// A part of a block. The chain's hashes prove it.
    Block,
    /// An entry of an index, or the id of a state. The blocks or the history prove it.
    Index,
    /// A note that the model of geth's start reads, or that geth writes anew or has given up.
    Note,
    /// A value that never changes, and that geth can start without, such as a preimage.
    Immutable,
    /// A fork's own key.
    Forks,
    /// No client that is known here writes it.
    Unknown,
}

const NOTES: [&str; 25] = [
    "DatabaseVersion",
    "LastHeader",
    "LastBlock",
    "LastFast",
    "LastFinalized",
    "LastStateID",
    "LastPivot",
    "LastStateHistoryIndex",
    "LastTrienodeHistoryIndex",
    "TrieSync",
    "TrieJournal",
    "SnapshotDisabled",
    "SnapshotRoot",
    "SnapshotJournal",
    "SnapshotGenerator",
    "SnapshotRecovery",
    "SnapshotSyncStatus",
    "SnapSyncStatus",
    "SkeletonSyncStatus",
    "TransactionIndexTail",
    "FastTransactionLookupLimit",
    "InvalidBlock",
    "unclean-shutdown",
    "eth2-transition",
    "fm-R",
];

/// A prefix, the shortest and the longest that may follow it, and the kind.
const NAMED_SHAPES: [(&str, usize, usize, KeyKind); 26] = [
    ("fm-r", 8, 9, KeyKind::Index),
    ("fm-p", 8, 8, KeyKind::Index),
    ("fm-b", 4, 4, KeyKind::Index),
    ("mba", 36, 36, KeyKind::Index),
    ("mbs", 68, 68, KeyKind::Index),
    ("mbt", 36, 100, KeyKind::Index),
    ("ma", 32, 32, KeyKind::Index),
    ("ms", 64, 64, KeyKind::Index),
    ("mt", 32, 96, KeyKind::Index),
    // The index of logs before v1.15, and those for light clients before v1.13.
    ("B", 42, 42, KeyKind::Index),
    ("iB", 5, 13, KeyKind::Index),
    ("cht-", 32, 32, KeyKind::Note),
    ("chtIndexV2-", 5, 13, KeyKind::Note),
    ("chtRootV2-", 40, 40, KeyKind::Note),
    ("blt-", 32, 32, KeyKind::Note),
    ("bltIndex-", 5, 13, KeyKind::Note),
    ("bltRoot-", 40, 40, KeyKind::Note),
    ("ethereum-config-", 32, 32, KeyKind::Note),
    ("update-", 8, 8, KeyKind::Note),
    ("fixedRoot-", 8, 8, KeyKind::Note),
    ("committee-", 8, 8, KeyKind::Note),
    ("ethereum-genesis-", 32, 32, KeyKind::Immutable),
    ("secure-key-", 32, 32, KeyKind::Immutable),
    ("clique-", 32, 32, KeyKind::Immutable),
    ("matic-bor-receipt-", 40, 40, KeyKind::Immutable),
    ("matic-bor-tx-lookup-", 32, 32, KeyKind::Immutable),
];

impl KeyKind {
    /// The kind of `key`. The state's shapes come first, since nearly all keys have them.
    #[inline]
    pub fn of(key: &[u8], profile: &Profile) -> Self {
        match (key.first(), key.len()) {
            (_, 32) | (Some(b'a' | b'c'), 33) | (Some(b'o'), 65) | (Some(b'A'), 1) => Self::State,
            (Some(b'O'), 33) => Self::State,
            (Some(b'A'), 2..=65) | (Some(b'O'), 34..=97) if key[key.len() - 1] < 16 => Self::State,
            (Some(b'l' | b'L'), 33) | (Some(b'S'), 9) => Self::Index,
            (Some(b'H'), 33) | (Some(b'h' | b'b' | b'r' | b'j'), 41) => Self::Block,
            (Some(b'h'), 10) if key.ends_with(b"n") => Self::Block,
            (Some(b'h'), 42) if key.ends_with(b"t") => Self::Block,
            _ => Self::of_name(key, profile),
        }
    }

    fn of_name(key: &[u8], profile: &Profile) -> Self {
        for (prefix, shortest, longest, kind) in NAMED_SHAPES {
            let rest = key.strip_prefix(prefix.as_bytes());
            if rest.is_some_and(|rest| (shortest..=longest).contains(&rest.len())) {
                return kind;
            }
        }
        if NOTES.iter().any(|name| name.as_bytes() == key) {
            Self::Note
        } else if profile.own_keys.iter().any(|start| key.starts_with(start.as_bytes())) {
            Self::Forks
        } else {
            Self::Unknown
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::named;

    #[test]
    fn a_key_is_told_by_its_whole_shape() {
        let kind = |start: &[u8], length: usize, client: &str| {
            let mut key = start.to_vec();
            key.resize(length, 0);
            KeyKind::of(&key, named(client))
        };
        assert_eq!(kind(b"h\0\0\0\0", 32, "geth"), KeyKind::State);
        assert_eq!(kind(b"h\0\0\0\0", 41, "geth"), KeyKind::Block);
        assert_eq!(kind(b"ma", 34, "bor"), KeyKind::Index);
        assert_eq!(kind(b"matic-bor-receipt-", 58, "bor"), KeyKind::Immutable);
        assert_eq!(kind(b"parlia-", 39, "bsc"), KeyKind::Forks);
        assert_eq!(kind(b"parlia-", 39, "geth"), KeyKind::Unknown);
        assert_eq!(kind(b"Anything", 8, "geth"), KeyKind::Unknown);
    }
}
