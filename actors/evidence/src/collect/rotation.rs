//! Which peers to ask next.

use std::collections::HashMap;

use rand::Rng;
use rand::seq::SliceRandom;
use reknit_net::PeerId;

/// Each peer asked in this activation, so at most 50, and whether it was in the current cycle.
#[derive(Default)]
pub struct Rotation(HashMap<PeerId, bool>);

impl Rotation {
    /// Up to `limit` peers, at random from the first of these that has any: those never asked,
    /// those not asked in this cycle, and, in a new cycle, all. A short group is not topped up.
    pub fn choose(&mut self, eligible: &[PeerId], limit: usize, rng: &mut impl Rng) -> Vec<PeerId> {
        let those = |asked: Option<bool>| -> Vec<PeerId> {
            eligible.iter().filter(|peer| self.0.get(peer).copied() == asked).copied().collect()
        };
        let mut candidates = those(None);
        if candidates.is_empty() {
            candidates = those(Some(false));
        }
        if candidates.is_empty() && !eligible.is_empty() {
            for in_this_cycle in self.0.values_mut() {
                *in_this_cycle = false;
            }
            candidates = eligible.to_vec();
        }
        let chosen = candidates.partial_shuffle(rng, limit).0.to_vec();
        self.0.extend(chosen.iter().map(|peer| (*peer, true)));
        chosen
    }
}
