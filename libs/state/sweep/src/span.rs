//! Parts of a state, and the keys that hold them.

use std::cmp::Ordering;

use alloy_primitives::{U256, U512};
use reknit_kv::KeyRange;
use reknit_trie::{B256, Nibbles, packed};
use serde::{Deserialize, Serialize};

use crate::column::Column;

/// A key that sorts after every valid key of a column that is ordered by account alone.
const AFTER_LAST_ACCOUNT: [u8; 33] = [0xff; 33];

/// A place in the order of a sweep. An account is at its slot zero, and a node at the lowest
/// position that its path allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// A hashed address.
    pub account: B256,
    /// A hashed slot.
    pub slot: B256,
}

impl Ord for Position {
    /// As the bytes compare, but with no call to `memcmp`.
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let words = |position: &Self| {
            let halves = [position.account.0, position.slot.0];
            let words = halves.as_flattened().as_chunks().0;
            std::array::from_fn::<u128, 4, _>(|index| u128::from_be_bytes(words[index]))
        };
        words(self).cmp(&words(other))
    }
}

impl PartialOrd for Position {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Position {
    /// The lowest position.
    pub const MIN: Self = Self { account: B256::ZERO, slot: B256::ZERO };
    /// The highest position.
    pub const MAX: Self = Self { account: B256::repeat_byte(0xff), slot: B256::repeat_byte(0xff) };

    /// The next position, unless this is the highest.
    pub fn next(self) -> Option<Self> {
        self.number().checked_add(U512::ONE).map(Self::from_number)
    }

    /// The previous position, unless this is the lowest.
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

    /// The share of all hashed addresses that it reaches over, roughly.
    pub fn share_of_accounts(&self) -> f64 {
        let top = |position: Position| u64::from_be_bytes(position.account.0.as_chunks().0[0]);
        top(self.last).saturating_sub(top(self.first)) as f64 / u64::MAX as f64
    }

    pub(crate) fn holds(&self, position: Position) -> bool {
        self.first <= position && position <= self.last
    }

    /// Whether it holds all of `other`.
    pub fn encloses(&self, other: &Self) -> bool {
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

    /// The narrowest span outside of which nothing is wanted. `has_wanted` tells whether a span has
    /// anything that is. None if nothing is.
    pub fn narrowest(has_wanted: impl Fn(Self) -> bool) -> Option<Self> {
        if !has_wanted(Self::ALL) {
            return None;
        }
        let (mut start, mut end) = (Self::ALL, Self::ALL);
        while let Some((lower, upper)) = start.halves() {
            start = if has_wanted(Self { first: Position::MIN, ..lower }) { lower } else { upper };
        }
        while let Some((lower, upper)) = end.halves() {
            end = if has_wanted(Self { last: Position::MAX, ..upper }) { upper } else { lower };
        }
        Some(Self { first: start.first.min(end.last), last: start.first.max(end.last) })
    }

    fn halves(self) -> Option<(Self, Self)> {
        let width = self.last.number().checked_sub(self.first.number())?;
        let middle = Position::from_number(self.first.number() + (width >> 1));
        if middle == self.last {
            return None;
        }
        let after = middle.next()?;
        Some((Self { last: middle, ..self }, Self { first: after, ..self }))
    }

    /// The span's keys in `column`. The ranges of spans that tile the state tile the column: each
    /// key is in exactly one of them, even a key of the wrong form.
    pub fn keys_in(&self, column: Column) -> KeyRange {
        self.range(|start| match column {
            Column::AccountNodes => {
                start.next_account().map_or(AFTER_LAST_ACCOUNT.to_vec(), shortest_path)
            }
            Column::StorageNodes => [start.account.to_vec(), shortest_path(start.slot)].concat(),
            Column::Accounts => {
                start.next_account().map_or(AFTER_LAST_ACCOUNT.to_vec(), |account| account.to_vec())
            }
            Column::Slots | Column::Codes => start.bytes().to_vec(),
        })
    }

    /// The span's share of all keys, whatever they hold. It serves to divide a whole database.
    pub fn keys(&self) -> KeyRange {
        self.range(|start| start.bytes().to_vec())
    }

    /// `first_key` gives the first key at or after a position other than the lowest. That key must
    /// not be empty, because an empty `to` means no end.
    fn range(&self, first_key: impl Fn(Position) -> Vec<u8>) -> KeyRange {
        let from = if self.first == Position::MIN { Vec::new() } else { first_key(self.first) };
        KeyRange { from, to: self.last.next().map(first_key).unwrap_or_default() }
    }
}

/// The first path, in pre-order, whose position is `key`.
fn shortest_path(key: B256) -> Vec<u8> {
    let mut nibbles = Nibbles::unpack(key).to_vec();
    while nibbles.pop_if(|nibble| *nibble == 0).is_some() {}
    nibbles
}
