//! One item of a history: what the step from one state to the next replaced.

use alloy_primitives::{Address, B256};
use reknit_freezer::{Codec, Layout};
use serde::{Deserialize, Serialize};

/// A version, two roots and a block's number.
const META_BYTES: usize = 73;
/// An address, the length and offset of its data, and the first and the count of its slots.
const ACCOUNT_ENTRY_BYTES: usize = 33;
/// A slot, and the length and offset of its data.
const SLOT_ENTRY_BYTES: usize = 37;
/// A trie's owner, and where its keys and its values end.
const TRIE_ENTRY_BYTES: usize = 40;

const fn table(name: &'static str, codec: Codec) -> Layout {
    Layout { name, codec, is_prunable: true, is_optional: false }
}

const STATE_TABLES: [Layout; 5] = [
    table("history.meta", Codec::Fixed(META_BYTES as u32)),
    table("account.index", Codec::Snappy),
    table("storage.index", Codec::Snappy),
    table("account.data", Codec::Snappy),
    table("storage.data", Codec::Snappy),
];

const TRIE_NODE_TABLES: [Layout; 3] = [
    table("trienode.header", Codec::Snappy),
    table("trienode.key", Codec::Opaque),
    table("trienode.value", Codec::Opaque),
];

/// The histories of the path scheme.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HistoryKind {
    /// Old accounts and slots, by which geth rolls back and an archive serves old states.
    State,
    /// Old trie nodes, which geth keeps with `--history.trienode`.
    TrieNode,
}

/// The step that an item records. It is the start of the item in the history's first table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Transition {
    /// The version of the item's encoding.
    pub version: u8,
    /// The root before the step.
    pub parent: B256,
    /// The root after it.
    pub root: B256,
}

impl Transition {
    /// None if the item is damaged.
    pub fn decode(first_part: &[u8]) -> Option<Self> {
        let meta: &[u8; META_BYTES] = first_part.first_chunk()?;
        let (parent, root) = (B256::from_slice(&meta[1..33]), B256::from_slice(&meta[33..65]));
        if parent.is_zero() || root.is_zero() || parent == root {
            return None;
        }
        Some(Self { version: meta[0], parent, root })
    }
}

impl HistoryKind {
    /// Both.
    pub const ALL: [Self; 2] = [Self::State, Self::TrieNode];

    /// Its folder in `ancient`.
    pub fn folder_name(self) -> &'static str {
        match self {
            Self::State => "state",
            Self::TrieNode => "trienode",
        }
    }

    /// Its tables. The first has each item's [`Transition`].
    pub fn layouts(self) -> &'static [Layout] {
        match self {
            Self::State => &STATE_TABLES,
            Self::TrieNode => &TRIE_NODE_TABLES,
        }
    }

    pub(crate) fn newest_version(self) -> u8 {
        match self {
            Self::State => 1,
            Self::TrieNode => 0,
        }
    }

    /// The step that an item's first part records, unless that part is damaged.
    pub(crate) fn transition(self, first_part: &[u8]) -> Option<Transition> {
        let step = Transition::decode(first_part)?;
        // Before v1.14 the addresses of accounts with too much storage followed.
        let rest = first_part.len() - META_BYTES;
        let has_sound_end = rest == 0 || step.version == 0 && rest.is_multiple_of(20);
        if self == Self::TrieNode || has_sound_end { Some(step) } else { None }
    }

    /// Whether an item's parts, one from each table, fit each other.
    pub(crate) fn is_whole(self, parts: &[&[u8]]) -> bool {
        match (self, parts) {
            (Self::State, _) => old_values(parts).is_some(),
            (Self::TrieNode, [header, keys, values]) => {
                let sizes = trie_node_sizes(header);
                sizes == Some([keys.len() as u32, values.len() as u32])
                    && has_sound_tries(header, keys, values).is_some()
            }
            _ => false,
        }
    }
}

/// What one account held before a step.
pub struct OldAccount<'a> {
    /// Its address.
    pub address: Address,
    /// Its slim encoding, which is empty if it did not exist.
    pub value: &'a [u8],
    /// The slots that the step changed. Their keys are hashed in an item of version 0.
    pub slots: Vec<(B256, &'a [u8])>,
}

/// The values in an item of the state history, if its keys ascend and its offsets leave no gap.
pub fn old_values<'a>(parts: &[&'a [u8]]) -> Option<Vec<OldAccount<'a>>> {
    let [_, accounts, slots, account_data, slot_data] = *parts else { return None };
    let (accounts @ [_, ..], []) = accounts.as_chunks::<ACCOUNT_ENTRY_BYTES>() else { return None };
    let (slots, []) = slots.as_chunks::<SLOT_ENTRY_BYTES>() else { return None };
    let (mut account_bytes, mut slot_bytes, mut slot_count) = (0, 0, 0);
    let mut old = Vec::with_capacity(accounts.len());
    for account in accounts {
        let count = number(&account[29..])?;
        if count > 0 && number(&account[25..])? != slot_count {
            return None;
        }
        let value = next_value(account_data, &mut account_bytes, &account[20..])?;
        let mut own = Vec::new();
        for slot in slots.get(slot_count..slot_count + count)? {
            let value = next_value(slot_data, &mut slot_bytes, &slot[32..])?;
            own.push((B256::from_slice(&slot[..32]), value));
        }
        if !own.is_sorted_by(|a, b| a.0 < b.0) {
            return None;
        }
        slot_count += count;
        old.push(OldAccount { address: Address::from_slice(&account[..20]), value, slots: own });
    }
    let ends = (account_bytes, slot_bytes, slot_count);
    let is_whole = ends == (account_data.len(), slot_data.len(), slots.len());
    if is_whole && old.is_sorted_by(|a, b| a.address < b.address) { Some(old) } else { None }
}

/// `entry` has a length and an offset, which must be where the value before it ended.
fn next_value<'a>(data: &'a [u8], end: &mut usize, entry: &[u8]) -> Option<&'a [u8]> {
    let start = number(&entry[1..]).filter(|start| start == end)?;
    *end += usize::from(entry[0]);
    data.get(start..*end)
}

fn number(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|bytes| u32::from_be_bytes(*bytes) as usize)
}

/// The sizes of an item's keys and values, from its header in the history of trie nodes.
pub fn trie_node_sizes(header: &[u8]) -> Option<[u32; 2]> {
    let (tries, []) = header.get(META_BYTES..)?.as_chunks::<TRIE_ENTRY_BYTES>() else {
        return None;
    };
    let last = tries.last()?;
    Some([number(&last[32..])? as u32, number(&last[36..])? as u32])
}

/// Goes through the keys of each trie, whose lengths must add up to the offsets in the header.
fn has_sound_tries(header: &[u8], keys: &[u8], values: &[u8]) -> Option<()> {
    let (mut key_start, mut value_start) = (0, 0);
    for trie in header[META_BYTES..].as_chunks::<TRIE_ENTRY_BYTES>().0 {
        let (key_end, value_end) = (number(&trie[32..])?, number(&trie[36..])?);
        let (rest, restarts) = keys.get(key_start..key_end)?.split_last_chunk::<4>()?;
        let restarts = number(restarts).filter(|count| *count > 0)?;
        let mut entries = rest.get(..rest.len().checked_sub(restarts * 8)?)?;
        let mut nodes = values.get(value_start..value_end)?;
        let mut key_length: u64 = 0;
        while !entries.is_empty() {
            let shared = take_varint(&mut entries).filter(|shared| *shared <= key_length)?;
            let unshared = take_varint(&mut entries)?;
            key_length = shared.checked_add(unshared)?;
            let length = take_varint(&mut entries)?;
            entries.split_off(..unshared as usize)?;
            // No trie node, and no difference between two, is all zeros.
            let node = nodes.split_off(..length as usize)?;
            if node.len() >= 32 && node.iter().all(|byte| *byte == 0) {
                return None;
            }
        }
        if !nodes.is_empty() {
            return None;
        }
        (key_start, value_start) = (key_end, value_end);
    }
    Some(())
}

/// Go's `binary.Uvarint`.
pub(crate) fn take_varint(input: &mut &[u8]) -> Option<u64> {
    prost::encoding::decode_varint(input).ok()
}
