//! Decides which inbound connection makes room for a new one.

use std::collections::HashMap;

use libp2p::PeerId;
use libp2p::swarm::ConnectionId;

/// Inbound connections from peers that are not in the address book, oldest first.
#[derive(Default)]
pub struct Strangers(Vec<(PeerId, ConnectionId)>);

impl Strangers {
    /// Returns the connection to close if there are now more than `room`. Refusing newcomers
    /// would let idle connections lock every honest peer out.
    pub fn admit(&mut self, peer: PeerId, new: ConnectionId, room: usize) -> Option<ConnectionId> {
        self.0.push((peer, new));
        if self.0.len() <= room {
            return None;
        }
        let mut held: HashMap<PeerId, usize> = HashMap::new();
        self.0.iter().for_each(|(peer, _)| *held.entry(*peer).or_default() += 1);
        let oldest_of_greediest = (0..self.0.len()).rev().max_by_key(|at| held[&self.0[*at].0])?;
        Some(self.0.remove(oldest_of_greediest).1)
    }

    pub fn closed(&mut self, connection: ConnectionId) {
        self.0.retain(|(_, open)| *open != connection);
    }
}
