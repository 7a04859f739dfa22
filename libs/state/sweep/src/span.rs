//! Parts of a state, and the keys that hold them.

use alloy_primitives::{U256, U512};
use reknit_trie::{B256, Nibbles, packed};
use serde::{Deserialize, Serialize};

use crate::keys;

/// The keys from `from` up to but without `to`. An empty `to` means no end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyRange {
    /// The first key.
    pub from: Vec<u8>,
    /// The first key beyond it.
    pub to: Vec<u8>,
}

impl KeyRange {
    /// All keys that start with `prefix`.
    pub fn under(prefix: &[u8]) -> Self {
        Self { from: prefix.to_vec(), to: after_prefix(prefix) }
    }

    /// One key.
    pub fn only(key: &[u8]) -> Self {
        Self { from: key.to_vec(), to: [key, &[0]].concat() }
    }
}

/// A place in the order of a sweep. An account is at its slot zero, and a node at the lowest
/// position that its path allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// A hashed address.
    pub account: B256,
    /// A hashed slot.
    pub slot: B256,
}

impl Position {
    /// The lowest.
    pub const MIN: Self = Self { account: B256::ZERO, slot: B256::ZERO };
    /// The highest.
    pub const MAX: Self = Self { account: B256::repeat_byte(0xff), slot: B256::repeat_byte(0xff) };

    /// The one after it, unless it is the highest.
    pub fn next(self) -> Option<Self> {
        self.number().checked_add(U512::ONE).map(Self::from_number)
    }

    /// The one before it, unless it is the lowest.
    pub fn previous(self) -> Option<Self> {
        self.number().checked_sub(U512::ONE).map(Self::from_number)
    }

    pub(crate) fn bytes(self) -> [u8; 64] {
        self.account.concat_const::<32, 64>(self.slot).0
    }

    pub(crate) fn number(self) -> U512 {
        U512::from_be_bytes(self.bytes())
    }

    fn from_number(number: U512) -> Self {
        let bytes = number.to_be_bytes::<64>();
        Self { account: B256::from_slice(&bytes[..32]), slot: B256::from_slice(&bytes[32..]) }
    }

    /// The first account whose own position is not before this one.
    fn next_account(self) -> Option<B256> {
        let step = U256::from(!self.slot.is_zero());
        U256::from_be_bytes(self.account.0).checked_add(step).map(B256::from)
    }
}

/// The positions from `first` to `last`, both included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// Its first position.
    pub first: Position,
    /// Its last position.
    pub last: Position,
}

impl Span {
    /// A whole state.
    pub const ALL: Self = Self { first: Position::MIN, last: Position::MAX };

    /// All that is at or below `path` in the storage trie of `owner`, or in the account trie.
    pub fn below(owner: Option<B256>, path: &Nibbles) -> Self {
        let lowest = packed(path);
        let highest = lowest | B256::from(U256::MAX >> (4 * path.len()));
        match owner {
            None => Self {
                first: Position { account: lowest, ..Position::MIN },
                last: Position { account: highest, ..Position::MAX },
            },
            Some(account) => Self {
                first: Position { account, slot: lowest },
                last: Position { account, slot: highest },
            },
        }
    }

    pub(crate) fn holds(&self, position: Position) -> bool {
        self.first <= position && position <= self.last
    }

    pub(crate) fn encloses(&self, other: &Self) -> bool {
        self.first <= other.first && other.last <= self.last
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    /// Cuts it into adjoining spans, each with its size, which is at most `target` where that is
    /// possible. The sizes of two adjoining spans must add up to the size of both.
    pub fn split(self, target: u64, size: impl Fn(Self) -> u64) -> Vec<(Self, u64)> {
        let mut parts: Vec<(Self, u64)> = Vec::new();
        let mut waiting = vec![(self, size(self))];
        while let Some((span, bytes)) = waiting.pop() {
            if bytes > target
                && let Some((lower, upper)) = span.halves()
            {
                let lower_bytes = size(lower).min(bytes);
                waiting.push((upper, bytes - lower_bytes));
                waiting.push((lower, lower_bytes));
                continue;
            }
            // Closing in on one large storage trie leaves hundreds of nearly empty halves.
            match parts.last_mut() {
                Some((previous, total)) if *total + bytes <= target => {
                    previous.last = span.last;
                    *total += bytes;
                }
                _ => parts.push((span, bytes)),
            }
        }
        parts
    }

    fn halves(self) -> Option<(Self, Self)> {
        let width = self.last.number().checked_sub(self.first.number())?;
        let middle = Position::from_number(self.first.number() + (width >> 1));
        let after = middle.next().filter(|after| *after <= self.last)?;
        Some((Self { last: middle, ..self }, Self { first: after, ..self }))
    }

    /// The path scheme's keys of its account-trie nodes.
    pub fn account_nodes(&self) -> KeyRange {
        self.range(&[keys::ACCOUNT_NODE], |start| Some(shortest_path(start.next_account()?)))
    }

    /// The path scheme's keys of its storage-trie nodes.
    pub fn storage_nodes(&self) -> KeyRange {
        let key = |start: Position| [start.account.to_vec(), shortest_path(start.slot)].concat();
        self.range(&[keys::STORAGE_NODE], |start| Some(key(start)))
    }

    /// The keys of its flat accounts.
    pub fn flat_accounts(&self) -> KeyRange {
        self.range(&[keys::FLAT_ACCOUNT], |start| Some(start.next_account()?.to_vec()))
    }

    /// The keys of its flat slots.
    pub fn flat_slots(&self) -> KeyRange {
        self.keys_under(&[keys::FLAT_SLOT])
    }

    /// Its share of all the keys that start with `prefix`, whatever they hold.
    pub fn keys_under(&self, prefix: &[u8]) -> KeyRange {
        self.range(prefix, |start| Some(start.bytes().to_vec()))
    }

    /// `first_key` gives what follows the prefix in the first key at or after a position. The
    /// ranges of spans that tile the state leave out no key of the prefix, however odd.
    fn range(&self, prefix: &[u8], first_key: impl Fn(Position) -> Option<Vec<u8>>) -> KeyRange {
        let bound = |start: Option<Position>| match start.and_then(&first_key) {
            _ if start == Some(Position::MIN) => prefix.to_vec(),
            Some(rest) => [prefix, &rest].concat(),
            None => after_prefix(prefix),
        };
        KeyRange { from: bound(Some(self.first)), to: bound(self.last.next()) }
    }
}

/// The first path, in pre-order, whose position is `key`.
fn shortest_path(key: B256) -> Vec<u8> {
    let mut nibbles = Nibbles::unpack(key).to_vec();
    while nibbles.pop_if(|nibble| *nibble == 0).is_some() {}
    nibbles
}

/// The first key after all that start with `prefix`, or an empty one if there is none.
fn after_prefix(prefix: &[u8]) -> Vec<u8> {
    let mut key = prefix.to_vec();
    while key.pop_if(|byte| *byte == 0xff).is_some() {}
    if let Some(last) = key.last_mut() {
        *last += 1;
    }
    key
}
