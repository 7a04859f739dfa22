//! What can be wrong with a state.

use reknit_trie::{B256, Item, Kind, Nibbles};
use serde::{Deserialize, Serialize};

use crate::span::{Position, Span};

/// How a stored value differs from what the state calls for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Defect {
    /// It is absent.
    Missing,
    /// It has another hash or, in the flat state, differs from the trie's leaf.
    Wrong,
    /// The flat state has it and the trie does not.
    Extra,
    /// It has the right hash, but is no node of a state trie.
    Malformed,
}

/// One fault. Accounts and slots are named by their hashes, as in the database.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fault {
    /// A trie node. It puts every key that starts with its path out of reach.
    Node {
        /// What is wrong with it.
        defect: Defect,
        /// The hash that its parent names.
        hash: B256,
        /// The account whose storage it is; none in the account trie.
        account: Option<B256>,
        /// The nibbles from its trie's root down to it.
        path: Nibbles,
    },
    /// A contract's code. A code that accounts share is a fault for each of them.
    Code {
        /// What is wrong with it.
        defect: Defect,
        /// Its hash.
        hash: B256,
        /// The account that has this code; none if the fault was found among the stored codes.
        account: Option<B256>,
    },
    /// An account in the flat state.
    FlatAccount {
        /// What is wrong with it.
        defect: Defect,
        /// The account.
        account: B256,
    },
    /// A storage slot in the flat state.
    FlatSlot {
        /// What is wrong with it.
        defect: Defect,
        /// The account whose storage it is.
        account: B256,
        /// The slot.
        slot: B256,
    },
}

impl Fault {
    /// The fault of a node or a code.
    pub fn of_item(item: &Item, defect: Defect) -> Self {
        let Item { hash, owner: account, path, .. } = *item;
        match item.kind {
            Kind::Node => Self::Node { defect, hash, account, path },
            Kind::Code => Self::Code { defect, hash, account },
        }
    }

    /// The span whose sweep finds it, and all that it hides. For a code without an account, that
    /// is a span of the stored codes.
    pub fn span(&self) -> Span {
        let at = |account| Position { account, ..Position::MIN };
        let position = match *self {
            Self::Node { account, path, .. } => return Span::below(account, &path),
            // A code's key is shorter than a position, so it sorts right before its own.
            Self::Code { hash, account: None, .. } => at(hash).previous().unwrap_or(Position::MIN),
            Self::Code { account: Some(account), .. } | Self::FlatAccount { account, .. } => {
                at(account)
            }
            Self::FlatSlot { account, slot, .. } => Position { account, slot },
        };
        Span { first: position, last: position }
    }

    /// The node or code that it is about.
    pub fn item(&self) -> Option<Item> {
        match *self {
            Self::Node { hash, account, path, .. } => Some(Item::node(hash, account, path)),
            Self::Code { hash, account, .. } => Some(Item::code(hash, account.unwrap_or_default())),
            Self::FlatAccount { .. } | Self::FlatSlot { .. } => None,
        }
    }

    /// Whether the state itself names the faulty value, so that no other can replace it.
    pub fn is_malformed(&self) -> bool {
        matches!(self, Self::Node { defect: Defect::Malformed, .. })
    }

    /// The one account that it affects, unless it affects many or that is not known.
    pub fn account(&self) -> Option<B256> {
        match *self {
            Self::Node { account, .. } | Self::Code { account, .. } => account,
            Self::FlatAccount { account, .. } | Self::FlatSlot { account, .. } => Some(account),
        }
    }
}
