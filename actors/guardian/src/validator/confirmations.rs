//! The coordinator's part in confirming a mark: it carries a guardian's challenge to the other holders,
//! and their testimony back. The guardian itself decides when that is enough.

use std::collections::BTreeMap;
use std::time::Duration;

use super::message::Ask;
use super::skip_queue::{Purpose, SkipQueue};
use super::testimony::{Testimonies, Testimony};
use crate::keys::{Hash, PublicKey};

/// A witness drops its nonces each time, so a guardian must not be able to have it asked without pause.
const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Confirmations {
    gathered: BTreeMap<PublicKey, (Hash, Testimonies)>,
    next_round: Duration,
}

impl Confirmations {
    /// Asks the witnesses that are missing, and returns when to call again.
    pub fn advance(&mut self, now: Duration, queue: &mut SkipQueue) -> Option<Duration> {
        let challenges = queue.challenges();
        self.gathered.retain(|asker, (challenge, _)| challenges.get(asker) == Some(challenge));
        if challenges.is_empty() {
            return None;
        }
        if now < self.next_round {
            return Some(self.next_round);
        }
        self.next_round = now + INTERVAL;
        let prompt = queue.prompt(now);
        for (asker, challenge) in challenges.into_iter().filter(|(asker, _)| prompt.contains(asker))
        {
            let (_, heard) = self.gathered.entry(asker).or_insert((challenge, Testimonies::new()));
            // One that did not remember may have been confirmed since.
            let is_missing = |witness: &&PublicKey| {
                **witness != asker && heard.get(witness).is_none_or(|it| !it.remembers)
            };
            for witness in prompt.iter().filter(is_missing) {
                let purpose = Purpose::Testimony { asker, challenge };
                queue.call(now, *witness, purpose, Ask::Testify(challenge));
            }
            if !heard.is_empty() {
                queue.call(now, asker, Purpose::Other, Ask::Confirm(heard.clone()));
            }
        }
        Some(self.next_round)
    }

    pub fn testified(
        &mut self,
        now: Duration,
        queue: &mut SkipQueue,
        (asker, challenge): (PublicKey, Hash),
        (witness, testimony): (PublicKey, Testimony),
    ) {
        let roster = queue.roster();
        if let Some((wanted, heard)) = self.gathered.get_mut(&asker)
            && *wanted == challenge
            && heard.get(&witness) != Some(&testimony)
            && roster.is_holder(&witness)
            && testimony.verify(roster, &witness, challenge).is_ok()
        {
            heard.insert(witness, testimony);
            queue.call(now, asker, Purpose::Other, Ask::Confirm(heard.clone()));
        }
    }
}
