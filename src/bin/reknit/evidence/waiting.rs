//! What `evidence recover` is waiting for, in one line.

use std::collections::BTreeSet;
use std::time::Duration;

use reknit::evidence::{Ending, Event, MAX_REQUESTS};
use reknit::net::PeerId;

#[derive(Default)]
pub struct Waiting {
    asked: BTreeSet<PeerId>,
    attempts: u64,
    last_miss: Option<String>,
    has_evidence: bool,
}

impl Waiting {
    pub fn note(&mut self, event: &Event) {
        match event {
            Event::GroupLaunched { peers, .. } => {
                self.attempts += peers.len() as u64;
                self.asked.extend(peers);
            }
            Event::AttemptEnded { peer, ending, error, .. } => {
                self.asked.remove(peer);
                self.has_evidence |= *ending == Ending::CompletedNonEmpty;
                let cause = error.as_deref().unwrap_or("it holds no evidence");
                self.last_miss = Some(format!("{peer}: {cause}"));
            }
            _ => {}
        }
    }

    /// Whether a group has ended in vain, and another is to come.
    pub fn is_backing_off(&self) -> bool {
        self.asked.is_empty() && !self.has_evidence && self.attempts < MAX_REQUESTS
    }

    pub fn describe(&self, time_left: Duration) -> String {
        let peers: Vec<String> = self.asked.iter().map(PeerId::to_string).collect();
        let subject = match (&peers[..], &self.last_miss) {
            ([_, ..], _) => format!("waiting for the snapshot of {}", peers.join(", ")),
            ([], Some(miss)) => format!(
                "no peer has sent a whole snapshot with evidence yet ({miss}); asking again within a minute"
            ),
            ([], None) => "waiting for a peer to ask".into(),
        };
        let attempts_left = MAX_REQUESTS.saturating_sub(self.attempts);
        let time_left = humantime::format_duration(Duration::from_secs(time_left.as_secs()));
        format!("{subject}; {attempts_left} attempts and at most {time_left} are left")
    }
}
