//! Which peers' streams the server keeps open.

use std::collections::BTreeMap;

use reknit_net::PeerId;

pub type SessionId = u64;

struct Session<T> {
    peer: PeerId,
    /// When it last did something, counted in events.
    active_at: u64,
    handle: T,
}

pub struct Sessions<T> {
    open: BTreeMap<SessionId, Session<T>>,
    clock: u64,
    max_per_peer: usize,
    max_total: usize,
}

impl<T> Sessions<T> {
    pub fn new(max_per_peer: usize, max_total: usize) -> Self {
        Self { open: BTreeMap::new(), clock: 0, max_per_peer, max_total }
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    /// Opens a session, and returns its id and any session that must close to make room.
    ///
    /// Refusing newcomers would let stalled peers lock everyone out. The victim is instead the
    /// quietest session of the peer that has most.
    pub fn open(&mut self, peer: PeerId, handle: T) -> (SessionId, Option<T>) {
        let mut held: BTreeMap<PeerId, usize> = BTreeMap::new();
        self.open.values().for_each(|session| *held.entry(session.peer).or_default() += 1);
        let peer_is_full = held.get(&peer).is_some_and(|held| *held >= self.max_per_peer);
        let victim = (self.open.iter())
            .filter(
                |(_, session)| {
                    if peer_is_full { session.peer == peer } else { self.len() >= self.max_total }
                },
            )
            .max_by_key(|(_, session)| (held[&session.peer], std::cmp::Reverse(session.active_at)))
            .map(|(id, _)| *id);
        self.clock += 1;
        self.open.insert(self.clock, Session { peer, active_at: self.clock, handle });
        (self.clock, victim.and_then(|id| self.close(id)))
    }

    pub fn touch(&mut self, id: SessionId) {
        self.clock += 1;
        self.open.entry(id).and_modify(|session| session.active_at = self.clock);
    }

    /// Ids go on counting, so a late message about an old session touches no new one.
    pub fn close_all(&mut self) {
        self.open.clear();
    }

    pub fn close(&mut self, id: SessionId) -> Option<T> {
        self.open.remove(&id).map(|session| session.handle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greedy_peer_loses_its_own_sessions_first() {
        let [greedy, honest, newcomer] = [(); 3].map(|()| PeerId::random());
        let mut sessions = Sessions::new(3, 4);
        sessions.open(honest, "honest");
        let (first, _) = sessions.open(greedy, "g1");
        sessions.open(greedy, "g2");
        assert_eq!(sessions.open(greedy, "g3").1, None);
        sessions.touch(first);
        assert_eq!(sessions.open(greedy, "g4").1, Some("g2"));
        assert_eq!(sessions.open(newcomer, "new").1, Some("g3"));
        assert_eq!(sessions.len(), 4);
    }
}
