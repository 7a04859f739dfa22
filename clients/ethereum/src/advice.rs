//! Names a source that a repair has not tried yet. Only after all of them is a resync the answer.

use reknit_driver::{Action, NextStep, Sources};

use crate::peers::Peers;

/// How the advice names a copy.
pub const FROM: &str = "--from DIR (a backup or another node's files, of any age)";
/// How it names a peer.
const ANY_PEER: &str = "--discover, which finds peers, or --peer ENODE (any node of this chain)";

/// Which kinds of source a repair had, and how its peers did. Each suggestion continues "Run this
/// again".
#[derive(Debug, Clone, Copy, Default)]
pub struct SourcesTried {
    /// Whether it had any copy.
    pub folders: bool,
    peers: bool,
    /// Only those have blocks.
    ethereum_peers: bool,
    /// Whether anything named a state that peers still serve.
    newer_root: bool,
    /// Whether there were peers, and not all were given up.
    has_useful_peer: bool,
    /// Whether discovery was on, and a peer was needed.
    has_discovered: bool,
}

impl SourcesTried {
    /// Before any peer is asked.
    pub fn of(sources: &Sources) -> Self {
        let ethereum_peers = sources.peer_table.is_some();
        let peers = ethereum_peers || !sources.peers.is_empty();
        Self {
            folders: !sources.folders.is_empty(),
            peers,
            ethereum_peers,
            newer_root: ethereum_peers || sources.newer_root.is_some(),
            has_useful_peer: peers,
            has_discovered: false,
        }
    }

    /// Notes how the peers have done.
    pub fn note_peers(&mut self, peers: &Peers) {
        self.has_useful_peer = peers.has_any();
        self.has_discovered = peers.census().is_some();
    }

    /// A source for what is left in the state, unless all have been tried.
    pub fn suggest_for_state(&self, lacks_nodes: bool) -> Option<String> {
        if !self.peers && !self.folders {
            Some(format!("with {ANY_PEER}, or with {FROM}"))
        } else if !self.peers {
            Some(format!("also with {ANY_PEER}"))
        } else if !self.has_useful_peer {
            Some(self.other_peers().into())
        } else if lacks_nodes && !self.newer_root {
            let newer = "with --discover, or with --follow URL, which names a state that peers \
                         still serve";
            Some(newer.into())
        } else if !self.folders {
            Some(format!("with {FROM}, or with an archive node as the --peer"))
        } else {
            None
        }
    }

    /// A source for lost blocks.
    pub fn suggest_for_blocks(&self) -> String {
        if self.ethereum_peers {
            self.unless_peers_failed(&format!(
                "with another --peer, which has not pruned them, or with {FROM}"
            ))
        } else if self.folders {
            format!("also with {ANY_PEER}, or with --from a copy that has those blocks")
        } else {
            format!("with {ANY_PEER}, or with {FROM}")
        }
    }

    /// `suggestion`, or advice on the peers if none of them answered.
    pub fn unless_peers_failed(&self, suggestion: &str) -> String {
        if self.peers && !self.has_useful_peer { self.other_peers() } else { suggestion }.into()
    }

    fn other_peers(&self) -> &'static str {
        if self.has_discovered {
            "with a --bootnode of this chain that answers over UDP, or a longer --give-up-after if \
             peers were full, or a --peer that admits you"
        } else {
            "with a --peer that answers and is on this chain: check its address and its key; or \
             with --discover"
        }
    }
}

/// The step that offers each of `suggestions`, after the sentence `situation`. With none, it is a
/// resync.
pub fn suggest(situation: &str, suggestions: &[String]) -> NextStep {
    if suggestions.is_empty() {
        let resync = "No source has it: unless you have another copy or an archive peer, resync.";
        return NextStep::new(Action::Restore, format!("{situation} {resync}"));
    }
    let text = format!("{situation} Run this again {}.", suggestions.join("; or "));
    NextStep::new(Action::AddSource, text)
}

/// The usual situation after a repair that has left faults.
pub fn keep_stopped(client: &str) -> String {
    format!("What is left is needed, so keep {client} stopped.")
}
