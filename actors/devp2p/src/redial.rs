//! When a peer may be dialled again.

use tokio::time::Instant;

use crate::limits::{DISTANT_REDIAL, LOCAL_REDIAL, NETHERMIND_REDIAL};

pub struct Redial {
    is_local: bool,
    is_nethermind: bool,
    /// Connections that have ended since the peer last answered.
    failures: u32,
    /// Why the last connection ended, and when the next may start.
    ended: Option<(String, Instant)>,
}

impl Redial {
    pub fn new(is_local: bool) -> Self {
        Self { is_local, is_nethermind: false, failures: 0, ended: None }
    }

    /// The peer has named its client.
    pub fn met(&mut self, client: &str) {
        self.is_nethermind = client.starts_with("Nethermind");
    }

    /// Why the peer is unavailable, if it is too soon to dial.
    pub fn blocked(&self, now: Instant) -> Option<&str> {
        let (why, until) = self.ended.as_ref()?;
        (now < *until).then_some(why.as_str())
    }

    /// When the last connection's end allows the next.
    pub fn next_at(&self) -> Option<Instant> {
        self.ended.as_ref().map(|(_, until)| *until)
    }

    /// The peer answered a request, so earlier failures are forgotten.
    pub fn answered(&mut self) {
        self.failures = 0;
        self.ended = None;
    }

    /// Notes the end of a connection, and tells whether its cause is news.
    pub fn ended(&mut self, now: Instant, why: &str) -> bool {
        self.failures = self.failures.saturating_add(1);
        let wait = match (self.is_nethermind, self.is_local) {
            (true, _) => NETHERMIND_REDIAL,
            (false, true) => LOCAL_REDIAL.after(self.failures),
            (false, false) => DISTANT_REDIAL,
        };
        let is_news = self.ended.as_ref().is_none_or(|(last, _)| last != why);
        self.ended = Some((why.into(), now + wait));
        is_news
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn next_wait(redial: &mut Redial) -> u64 {
        let now = Instant::now();
        redial.ended(now, "down");
        (0..).find(|ms| redial.blocked(now + Duration::from_millis(*ms)).is_none()).unwrap()
    }

    #[test]
    fn backs_off_until_the_peer_answers() {
        let mut redial = Redial::new(true);
        assert_eq!([(); 6].map(|()| next_wait(&mut redial)), [250, 500, 1000, 2000, 4000, 4000]);
        redial.answered();
        assert_eq!(next_wait(&mut redial), 250);
    }

    #[test]
    fn waits_out_the_throttle_of_a_distant_geth() {
        assert!(next_wait(&mut Redial::new(false)) > 30_000);
    }

    #[test]
    fn waits_out_the_five_minutes_of_nethermind() {
        let mut redial = Redial::new(false);
        redial.met("Nethermind/v1.35.2/linux-x64/dotnet9");
        redial.answered();
        assert!(next_wait(&mut redial) > 300_000);
    }

    #[test]
    fn reports_each_cause_once() {
        let mut redial = Redial::new(true);
        let news = ["down", "down", "full"].map(|why| redial.ended(Instant::now(), why));
        assert_eq!(news, [true, false, true]);
    }
}
