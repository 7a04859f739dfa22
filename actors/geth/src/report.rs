//! What a repair found and did.

use alloy_primitives::{Address, B256};
use reknit_heal::{Item, Keying, Kind};
use serde::Serialize;

use crate::PeerFit;

/// How a repair ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// geth holds every node and code of its state on disk.
    Whole,
    /// The patch mends all the damage that was found. geth is damaged until it is imported.
    Patched,
    /// The patch mends only some of the damage.
    Partial,
    /// There is damage, and no patch for it.
    Damaged,
    /// The item in the error line is there and sound. The rest was not looked at.
    Sound,
    /// The error line is about history that geth has pruned. The rest was not looked at.
    Pruned,
    /// The error line shows that the engine's files are damaged, which no patch can mend.
    Resync,
    /// The error line is about a head block that has no state.
    Head,
    /// The error line names no place in the trie. Its [`Explanation`](crate::Explanation) says
    /// what it means.
    Explained,
    /// The state on disk does not lead to what the error line names, which may still be damage.
    Unknown,
}

/// How geth keys its trie nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scheme {
    /// By owner and path: the default.
    Path,
    /// By hash.
    Hash,
}

impl From<Keying> for Scheme {
    fn from(keying: Keying) -> Self {
        if keying == Keying::Path { Self::Path } else { Self::Hash }
    }
}

/// A node or a code that is missing or altered, and not in the patch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Fault {
    /// Node or code.
    pub kind: Kind,
    /// The hash that its value must have.
    pub hash: B256,
    /// Its path in hex digits. Every key that starts with them is out of reach.
    pub path: String,
    /// The hashed address of the account whose storage or code it is, if that is known.
    pub owner: Option<B256>,
    /// That account's address, if geth has stored it.
    pub address: Option<Address>,
}

impl Fault {
    pub(crate) fn new(item: &Item, address: Option<Address>) -> Self {
        let path = item.path.iter().map(|nibble| format!("{nibble:x}")).collect();
        let owner = item.owner.filter(|owner| !owner.is_zero());
        Self { kind: item.kind, hash: item.hash, path, owner, address }
    }
}

/// The result of a repair.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// How it ended.
    pub outcome: Outcome,
    /// geth's state scheme.
    pub scheme: Scheme,
    /// The root of the state that geth has on disk.
    pub root: B256,
    /// Whether it carried on from an earlier run.
    pub resumed: bool,
    /// Trie nodes read in this run.
    pub nodes_read: u64,
    /// How long the walk and the fetching took.
    pub seconds: f64,
    /// Keys in the patch.
    pub patched: u64,
    /// Nodes that no peer had, and that this run rebuilt.
    pub rebuilt: u64,
    /// Faults that the patch does not mend. More may lie hidden below them.
    pub unrepaired: u64,
    /// The first of those, up to the healer's `report_limit`.
    pub faults: Vec<Fault>,
    /// Each peer whose last request yielded nothing, and why.
    pub peer_trouble: Vec<String>,
    /// If faults are left, how much use the best peer is.
    pub peer_fit: Option<PeerFit>,
    /// If faults are left, whether geth's head is newer than the state on disk. Its newer blocks
    /// may have replaced the nodes that are lost.
    pub head_is_newer: bool,
}

impl Report {
    /// A report on a state that has not been looked at.
    pub(crate) fn new(scheme: Scheme, root: B256) -> Self {
        Self {
            outcome: Outcome::Damaged,
            scheme,
            root,
            resumed: false,
            nodes_read: 0,
            seconds: 0.0,
            patched: 0,
            rebuilt: 0,
            unrepaired: 0,
            faults: Vec::new(),
            peer_trouble: Vec::new(),
            peer_fit: None,
            head_is_newer: false,
        }
    }
}
