//! What can be wrong with a state.

use reknit_trie::{B256, Nibbles};
use serde::{Deserialize, Serialize};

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
    /// The one account that it affects, unless it affects many or that is not known.
    pub fn account(&self) -> Option<B256> {
        match *self {
            Self::Node { account, .. } | Self::Code { account, .. } => account,
            Self::FlatAccount { account, .. } | Self::FlatSlot { account, .. } => Some(account),
        }
    }
}
