//! The five durations of a roster, and whether its turns overlap.

use std::time::Duration;

use humantime::format_duration;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::keys::Statement;

const DAY: Duration = Duration::from_secs(86_400);
pub(crate) const LONGEST_TURN: Duration = DAY.saturating_mul(7);

/// How long a roster waits, and how often it asks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Timing {
    /// The longest turn, and the budget for waiting in one pass.
    #[serde(with = "reknit_supervise::duration")]
    pub turn_limit: Duration,
    /// How long a silent guardian is waited for.
    #[serde(with = "reknit_supervise::duration")]
    pub grace_window: Duration,
    /// The same, for one that was skipped or lapsed before.
    #[serde(with = "reknit_supervise::duration")]
    pub short_window: Duration,
    /// The time between roll calls.
    #[serde(with = "reknit_supervise::duration")]
    pub probe_interval: Duration,
    /// The time between passes.
    #[serde(with = "reknit_supervise::duration")]
    pub pause: Duration,
    /// Whether each guardian starts its turn as soon as it is present, beside any that are running.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overlap: bool,
}

impl Default for Timing {
    fn default() -> Self {
        let [turn_limit, grace_window, short_window, probe_interval, pause] =
            [120, 60, 30, 10, 10].map(Duration::from_secs);
        Self { turn_limit, grace_window, short_window, probe_interval, pause, overlap: true }
    }
}

impl Timing {
    /// Waiting for guardians who are cut off costs a pass less than this, however many they are.
    /// Turns that start and then lapse are outside the bound: see [`Timing::longest_pass`].
    pub fn worst_stall(&self) -> Duration {
        self.turn_limit.saturating_add(self.grace_window)
    }

    /// The longest that a pass of this many guardians can last, however they stall.
    pub fn longest_pass(&self, guardians: usize) -> Duration {
        let turns = if self.overlap { 1 } else { guardians.try_into().unwrap_or(u32::MAX) };
        self.turn_limit.saturating_mul(turns).saturating_add(self.worst_stall())
    }

    /// Checks that a record may hold these values.
    pub fn validate(&self) -> Result<(), Error> {
        self.pace().validate()?;
        ascending(&[
            ("the probe interval", self.probe_interval),
            ("the pause", self.pause),
            ("the longest pause", DAY),
        ])
    }

    pub(crate) fn pace(&self) -> Pace {
        let Self { turn_limit, grace_window, short_window, probe_interval, .. } = *self;
        Pace { turn_limit, grace_window, short_window, probe_interval }
    }

    /// These values, with any that would shorten `other` replaced by its own.
    pub(crate) fn at_least(self, other: Self) -> Self {
        Self {
            turn_limit: self.turn_limit.max(other.turn_limit),
            grace_window: self.grace_window.max(other.grace_window),
            short_window: self.short_window.max(other.short_window),
            probe_interval: self.probe_interval.min(other.probe_interval),
            ..self
        }
    }
}

/// The part of [`Timing`] that decides how easily a guardian is skipped. Probes state it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pace {
    #[serde(with = "reknit_supervise::duration")]
    pub turn_limit: Duration,
    #[serde(with = "reknit_supervise::duration")]
    pub grace_window: Duration,
    #[serde(with = "reknit_supervise::duration")]
    pub short_window: Duration,
    #[serde(with = "reknit_supervise::duration")]
    pub probe_interval: Duration,
}

impl Pace {
    pub fn validate(&self) -> Result<(), Error> {
        ascending(&[
            ("the shortest probe interval", Duration::from_millis(100)),
            ("the probe interval", self.probe_interval),
            ("three probe intervals", self.probe_interval.saturating_mul(3)),
            ("the short window", self.short_window),
            ("the grace window", self.grace_window),
            ("the turn limit", self.turn_limit),
            ("the longest turn limit", LONGEST_TURN),
        ])
    }

    /// How this shortens `earlier`, in words, if it does.
    pub fn shortens(&self, earlier: &Self) -> Option<String> {
        let was = earlier;
        let is = self;
        let changes = [
            ("lowers the turn limit", was.turn_limit, is.turn_limit),
            ("lowers the grace window", was.grace_window, is.grace_window),
            ("lowers the short window", was.short_window, is.short_window),
        ];
        let rarer = ("raises the probe interval", was.probe_interval, is.probe_interval);
        let lowered = changes.into_iter().find(|(_, was, is)| is < was);
        let (what, was, is) = lowered.or((rarer.2 > rarer.1).then_some(rarer))?;
        Some(format!("{what} from {} to {}", format_duration(was), format_duration(is)))
    }

    pub fn append_to(&self, statement: Statement) -> Statement {
        [self.turn_limit, self.grace_window, self.short_window, self.probe_interval]
            .into_iter()
            .fold(statement, Statement::time)
    }
}

fn ascending(values: &[(&str, Duration)]) -> Result<(), Error> {
    let named = |&(name, value): &(&str, Duration)| format!("{name} ({})", format_duration(value));
    // Signatures cover milliseconds, so anything finer could be altered unnoticed.
    if let Some(value) = values.iter().find(|(_, value)| value.subsec_nanos() % 1_000_000 != 0) {
        return Err(Error::Invalid(format!("{} must be whole milliseconds", named(value))));
    }
    match values.windows(2).find(|pair| pair[0].1 > pair[1].1) {
        Some([low, high]) => {
            Err(Error::Invalid(format!("{} must be at least {}", named(high), named(low))))
        }
        _ => Ok(()),
    }
}
