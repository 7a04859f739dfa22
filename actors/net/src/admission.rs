//! Which inbound streams or connections stay open, within a limit for each peer and one for all.
//!
//! When there is no room, [`Admission::admit`] evicts and [`Admission::try_admit`] refuses.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Names an admitted entry. None is used twice, so late news of an old entry touches no new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlotId(u64);

/// The open entries. `P` names a peer, and `T` is what the owner needs to close an entry.
#[derive(Debug)]
pub struct Admission<P, T> {
    open: BTreeMap<SlotId, Slot<P, T>>,
    /// Counts admissions and touches.
    clock: u64,
    max_per_peer: usize,
    max_total: usize,
}

#[derive(Debug)]
struct Slot<P, T> {
    peer: P,
    active_at: u64,
    handle: T,
}

impl<P: Copy + Ord, T> Admission<P, T> {
    /// An empty table with these limits.
    pub fn new(max_per_peer: usize, max_total: usize) -> Self {
        Self { open: BTreeMap::new(), clock: 0, max_per_peer, max_total }
    }

    /// How many entries are open.
    pub fn count(&self) -> usize {
        self.open.len()
    }

    /// Admits an entry, and returns any that the caller must close to make room.
    ///
    /// Refusing newcomers would let idle peers lock everyone out. Instead, the quietest entry goes:
    /// the peer's own if it is over its limit, or else one of the peers that now hold most.
    pub fn admit(&mut self, peer: P, handle: T) -> (SlotId, Option<T>) {
        let id = self.insert(peer, handle);
        let victim = self.victim(peer);
        let evicted = victim.and_then(|victim| self.remove(victim));
        (id, evicted)
    }

    /// Admits an entry only if there is room, for work that must not be cut short.
    pub fn try_admit(&mut self, peer: P, handle: T) -> Option<SlotId> {
        if self.held_by(peer) >= self.max_per_peer || self.count() >= self.max_total {
            return None;
        }
        Some(self.insert(peer, handle))
    }

    /// Notes that an entry is in use, which puts it last in line for eviction.
    pub fn touch(&mut self, id: SlotId) {
        self.clock += 1;
        if let Some(slot) = self.open.get_mut(&id) {
            slot.active_at = self.clock;
        }
    }

    /// Frees an entry's place, if it still has one.
    pub fn remove(&mut self, id: SlotId) -> Option<T> {
        let slot = self.open.remove(&id)?;
        Some(slot.handle)
    }

    /// Frees the place of each entry that is no longer open.
    pub fn retain(&mut self, is_open: impl Fn(&T) -> bool) {
        self.open.retain(|_, slot| is_open(&slot.handle));
    }

    /// Frees every place.
    pub fn clear(&mut self) {
        self.open.clear();
    }

    fn insert(&mut self, peer: P, handle: T) -> SlotId {
        self.clock += 1;
        let id = SlotId(self.clock);
        self.open.insert(id, Slot { peer, active_at: self.clock, handle });
        id
    }

    fn held_by(&self, peer: P) -> usize {
        self.open.values().filter(|slot| slot.peer == peer).count()
    }

    /// The entry to evict, if the one that `newcomer` has just opened passed a limit.
    fn victim(&self, newcomer: P) -> Option<SlotId> {
        let is_within_own_limit = self.held_by(newcomer) <= self.max_per_peer;
        if is_within_own_limit && self.count() <= self.max_total {
            return None;
        }
        // A peer that is over its own limit holds most, so one rule serves both limits.
        let mut held: BTreeMap<P, usize> = BTreeMap::new();
        for slot in self.open.values() {
            *held.entry(slot.peer).or_default() += 1;
        }
        let rank = |slot: &Slot<P, T>| (held[&slot.peer], Reverse(slot.active_at));
        let (id, _) = self.open.iter().max_by_key(|(_, slot)| rank(slot))?;
        Some(*id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greedy_peer_loses_its_own_quietest_entry_first() {
        let mut table = Admission::new(3, 4);
        table.admit("honest", "h1");
        let (first, _) = table.admit("greedy", "g1");
        table.admit("greedy", "g2");
        assert_eq!(table.admit("greedy", "g3").1, None);
        table.touch(first);
        assert_eq!(table.admit("greedy", "g4").1, Some("g2"));
        assert_eq!(table.admit("newcomer", "n1").1, Some("g3"));
        assert_eq!(table.count(), 4);
    }

    #[test]
    fn a_peers_own_limit_holds_while_there_is_room_for_others() {
        let mut table = Admission::new(1, 10);
        table.admit('a', 1);
        table.admit('b', 2);
        assert_eq!(table.admit('b', 3).1, Some(2));
    }

    #[test]
    fn among_equals_the_oldest_makes_room() {
        let mut table = Admission::new(2, 2);
        let evicted = [1, 2, 3, 4].map(|peer| table.admit(peer, peer).1);
        assert_eq!(evicted, [None, None, Some(1), Some(2)]);
    }

    #[test]
    fn refusal_holds_both_limits_until_a_place_is_freed() {
        let mut table = Admission::new(1, 2);
        let first = table.try_admit('a', ()).unwrap();
        assert_eq!(table.try_admit('a', ()), None);
        assert!(table.try_admit('b', ()).is_some());
        assert_eq!(table.try_admit('c', ()), None);
        table.remove(first);
        assert!(table.try_admit('c', ()).is_some());
    }

    #[test]
    fn an_id_from_before_a_clear_frees_nothing() {
        let mut table = Admission::new(1, 1);
        let (old, _) = table.admit('a', "old");
        table.clear();
        table.admit('a', "new");
        assert_eq!(table.remove(old), None);
        assert_eq!(table.count(), 1);
    }
}
