//! The peer manager's state in words, for an operator who wonders what the wait is for.

use std::collections::BTreeMap;

use reknit_supervise::text::printable;

use super::entry::{Entry, State, Trouble};
use super::manager::PeerManager;

impl PeerManager {
    /// Each named peer that serves no state, and why.
    pub fn named_troubles(&self) -> Vec<String> {
        let describe = |entry: &Entry| {
            let why = match entry.peer() {
                Some(peer) if peer.greeting.snap.is_none() => peer.greeting.why_no_state(),
                Some(_) => entry.complaint.clone()?,
                None => entry.trouble.as_ref()?.1.clone(),
            };
            Some(printable(format!("{}: {why}", entry.enode.label()).chars()))
        };
        self.named().filter_map(describe).collect()
    }

    pub fn has_helpful_peer(&self) -> bool {
        self.entries.values().any(|entry| entry.serves_state() && entry.complaint.is_none())
    }

    /// Whether a named peer's first dial has yet to end.
    pub fn awaits_named(&self) -> bool {
        self.named().any(|entry| entry.peer().is_none() && entry.trouble.is_none())
    }

    /// Whether a named peer is down, and may come back.
    pub fn misses_named(&self) -> bool {
        self.named().any(|entry| matches!(entry.state, State::Resting { .. } | State::Dialling))
    }

    /// What has become of the nodes that discovery found.
    pub fn census(&self) -> String {
        let mut troubles: BTreeMap<Trouble, usize> = BTreeMap::new();
        let mut connected = 0;
        let mut untried = 0;
        for entry in self.entries.values().filter(|entry| !entry.is_named()) {
            match &entry.trouble {
                Some((trouble, _)) => *troubles.entry(*trouble).or_default() += 1,
                None if entry.peer().is_none() => untried += 1,
                None if entry.complaint.is_some() => {
                    *troubles.entry(Trouble::Slow).or_default() += 1;
                }
                None => connected += 1,
            }
        }
        let foreign = self.foreign.iter().map(|_| Trouble::OtherChain);
        for trouble in self.dismissed.iter().map(|(_, trouble)| *trouble).chain(foreign) {
            *troubles.entry(trouble).or_default() += 1;
        }
        let troubles = troubles.into_iter().map(|(trouble, count)| (count, trouble.words()));
        let all = [(connected, "connected")].into_iter().chain(troubles);
        let all = all.chain([(untried, "yet to be tried")]).filter(|(count, _)| *count > 0);
        let parts: Vec<String> = all.map(|(count, words)| format!("{count} {words}")).collect();
        if parts.is_empty() {
            return "discovery has found no Ethereum client".into();
        }
        format!("of the nodes that discovery found, {}", parts.join(", "))
    }

    fn named(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().filter(|entry| entry.is_named())
    }
}
