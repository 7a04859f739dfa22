//! What a state is made of, and where in it each piece sits.

use std::cmp::Ordering;
use std::fmt;

use alloy_primitives::B256;
use alloy_trie::Nibbles;
use serde::{Deserialize, Serialize};

/// The length of [`Item::place_key`].
pub const PLACE_KEY_LEN: usize = 67;

/// The two things that a state refers to by hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A contract's code.
    Code,
    /// A node of the account trie or of a storage trie.
    Node,
}

/// A trie node or a code, with the place at which the state refers to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// Node or code.
    pub kind: Kind,
    /// The Keccak-256 of its value.
    pub hash: B256,
    /// The hashed address of the account that it belongs to; none in the account trie.
    pub owner: Option<B256>,
    /// The nibbles from its trie's root down to it; empty for code.
    pub path: Nibbles,
}

/// What identifies an item's value, wherever it sits.
pub type Content = (Kind, B256);

impl Item {
    /// The root node of a state.
    pub fn root(hash: B256) -> Self {
        Self::node(hash, None, Nibbles::new())
    }

    /// A trie node.
    #[inline]
    pub fn node(hash: B256, owner: Option<B256>, path: Nibbles) -> Self {
        Self { kind: Kind::Node, hash, owner, path }
    }

    /// The code of the account `owner`.
    #[inline]
    pub fn code(hash: B256, owner: B256) -> Self {
        Self { kind: Kind::Code, hash, owner: Some(owner), path: Nibbles::new() }
    }

    /// What identifies its value.
    #[doc(hidden)]
    #[inline]
    pub fn content(&self) -> Content {
        (self.kind, self.hash)
    }

    /// Whether it is a code or a storage root: what accounts share in practice.
    #[doc(hidden)]
    #[inline]
    pub fn hangs_from_account(&self) -> bool {
        self.owner.is_some() && self.path.is_empty()
    }

    /// Whether `other` has the same place.
    #[doc(hidden)]
    #[inline]
    pub fn is_at(&self, other: &Self) -> bool {
        self.path == other.path && self.owner == other.owner && self.kind == other.kind
    }

    /// Whether `other`'s place is this one or lies below it.
    #[doc(hidden)]
    #[inline]
    pub fn covers(&self, other: &Self) -> bool {
        match (self.owner, other.owner) {
            (None, Some(account)) => Nibbles::unpack_array(&account.0).starts_with(&self.path),
            (ours, theirs) => {
                ours == theirs && self.kind == other.kind && other.path.starts_with(&self.path)
            }
        }
    }

    /// Path order: a node comes right before all that it covers.
    #[doc(hidden)]
    #[inline]
    pub fn cmp_place(&self, other: &Self) -> Ordering {
        if self.owner == other.owner {
            (self.kind, self.path).cmp(&(other.kind, other.path))
        } else {
            self.place_key().cmp(&other.place_key())
        }
    }

    /// The place as bytes that sort in path order.
    #[doc(hidden)]
    #[inline]
    pub fn place_key(&self) -> [u8; PLACE_KEY_LEN] {
        let mut key = [0; PLACE_KEY_LEN];
        let path_at = match self.owner {
            None => 0,
            Some(account) => {
                key[..32].copy_from_slice(account.as_slice());
                key[32] = 64;
                key[33] = 1 + self.kind as u8;
                34
            }
        };
        self.path.pack_to(&mut key[path_at..]);
        key[path_at + 32] = self.path.len() as u8;
        key
    }
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Code => write!(f, "code {}", self.hash)?,
            Kind::Node if self.path.is_empty() => write!(f, "root node {}", self.hash)?,
            Kind::Node => {
                write!(f, "node {} at path ", self.hash)?;
                self.path.iter().try_for_each(|nibble| write!(f, "{nibble:x}"))?;
            }
        }
        // A code whose account is not known has the owner zero.
        let owner = self.owner.filter(|owner| !owner.is_zero());
        owner.map_or(Ok(()), |owner| write!(f, " of account {owner}"))
    }
}
