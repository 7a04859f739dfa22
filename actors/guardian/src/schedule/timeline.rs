//! The timelines file: stories of outages and votes, and what the schedule makes of them.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::machine::Step;
use crate::error::Error;
use crate::json;
use crate::limits::MAX_GUARDIANS;
use crate::timing::Timing;

/// Keeps the output of one timeline in memory.
const MAX_PASSES: usize = 10_000;
/// A hundred years, so that no sum of times overflows.
const MAX_TIME: Duration = Duration::from_secs(100 * 365 * 86_400);

/// A story to run the schedule over.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Timeline {
    pub(crate) id: String,
    #[serde(default)]
    pub(crate) title: String,
    pub(crate) params: Params,
    pub(crate) guardians: Vec<Player>,
    #[serde(default)]
    pub(crate) inputs: Vec<Input>,
    pass_count: Option<serde_json::Value>,
    passes: Option<Vec<de::IgnoredAny>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TimelineFile {
    format: Option<u64>,
    unit: Option<String>,
    pub timelines: Vec<Timeline>,
}

/// A start, and an end unless it lasts for ever.
type Interval = (Seconds, Option<Seconds>);

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Player {
    pub name: String,
    /// In order, and none overlaps another.
    #[serde(deserialize_with = "disjoint_intervals")]
    pub online: Vec<Interval>,
    /// Null never finishes. It must be written out, so that a forgotten key is no silent lapse.
    #[serde(deserialize_with = "Option::deserialize")]
    pub turn: Option<Seconds>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    pub at: Seconds,
    kind: String,
    params: Option<Params>,
    until: Option<Seconds>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Incident {
    Change(Timing),
    Freeze,
    Unfreeze,
    Crash { until: Duration },
}

/// One simulated timeline.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Simulation {
    /// The timeline's id.
    pub id: String,
    /// Its title, which may be empty.
    #[serde(skip)]
    pub title: String,
    /// What happened.
    pub passes: Vec<SimulatedPass>,
}

/// One simulated pass. Times count from the start of the timeline, and serialise as seconds.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SimulatedPass {
    /// The pass id.
    pub id: u64,
    /// The values in force.
    #[serde(rename = "params", serialize_with = "as_params")]
    pub timing: Timing,
    /// When it began.
    #[serde(serialize_with = "as_seconds")]
    pub start: Duration,
    /// When it ended, or the coordinator crashed.
    #[serde(serialize_with = "as_seconds")]
    pub end: Duration,
    /// Its order. Lists of names serialise as one string, with commas unless all are one letter.
    #[serde(serialize_with = "as_names")]
    pub order: Vec<String>,
    /// Its steps.
    pub events: Vec<SimulatedStep>,
    /// The time with no turn running.
    #[serde(serialize_with = "as_seconds")]
    pub stall: Duration,
    /// Who is carried to the next pass.
    #[serde(serialize_with = "as_names")]
    pub queue: Vec<String>,
    /// The order of the next pass.
    #[serde(serialize_with = "as_names")]
    pub next_order: Vec<String>,
}

/// One step of a simulated pass.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SimulatedStep {
    /// When.
    #[serde(serialize_with = "as_seconds")]
    pub at: Duration,
    /// What.
    pub kind: Step,
    /// To whom.
    pub who: String,
}

impl Timeline {
    /// Reads a file of timelines.
    pub fn load_all(path: &Path) -> Result<Vec<Self>, Error> {
        let file: TimelineFile = json::load(path, "a timelines file")?;
        let in_seconds = file.unit.is_none_or(|unit| unit.trim().eq_ignore_ascii_case("s"));
        if file.format.unwrap_or(1) != 1 || !in_seconds {
            return Err(Error::Invalid(format!("{path:?}: `format` must be 1, and `unit` \"s\"")));
        }
        Ok(file.timelines)
    }

    /// Checks it, and returns how many passes to run.
    pub(crate) fn check(&self) -> Result<usize, String> {
        Timing::from(self.params).validate().map_err(|error| error.to_string())?;
        if !(1..=MAX_GUARDIANS).contains(&self.guardians.len()) {
            return Err(format!("it needs 1 to {MAX_GUARDIANS} guardians"));
        }
        let mut names = BTreeSet::new();
        for Player { name, online, .. } in &self.guardians {
            let is_new = names.insert(name);
            if name.is_empty() || name.len() > 64 || name.contains(',') || !is_new {
                return Err(format!("the name {name:?} is repeated, empty, long or has a comma"));
            }
            if online.iter().any(|(from, to)| to.is_some_and(|to| to.0 < from.0)) {
                return Err(format!("an `online` interval of {name:?} ends before it starts"));
            }
        }
        let asked = self.pass_count.as_ref().and_then(number);
        let asked = asked.filter(|count| *count >= 0.0 && count.fract() == 0.0);
        match self.passes.as_ref().map(Vec::len).or(asked.map(|count| count as usize)) {
            Some(count @ 0..=MAX_PASSES) => Ok(count),
            _ => Err(format!("it needs a `pass_count`, a whole number of at most {MAX_PASSES}")),
        }
    }

    /// Its inputs, in order of time.
    pub(crate) fn incidents(&self) -> Result<Vec<(Duration, Incident)>, String> {
        let read = |input: &Input| {
            let at = input.at.0;
            let kind = input.kind.trim().to_ascii_lowercase();
            let incident = match (kind.as_str(), input.params, input.until) {
                ("change", Some(params), _) => Incident::Change(params.into()),
                ("freeze", ..) => Incident::Freeze,
                ("unfreeze", ..) => Incident::Unfreeze,
                ("crash", _, Some(until)) if until.0 >= at => Incident::Crash { until: until.0 },
                _ => {
                    return Err(format!(
                        "the input {kind:?} at {at:?} is not a `change` with `params`, a `freeze`, \
                         an `unfreeze`, or a `crash` with a later `until`"
                    ));
                }
            };
            if let Incident::Change(timing) = incident {
                timing.validate().map_err(|error| format!("the change at {at:?}: {error}"))?;
            }
            Ok((at, incident))
        };
        let mut incidents = self.inputs.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        incidents.sort_by_key(|(at, _)| *at);
        Ok(incidents)
    }
}

impl Player {
    pub fn is_online(&self, now: Duration) -> bool {
        let begun = self.online.partition_point(|(from, _)| from.0 <= now);
        self.online[..begun].last().is_some_and(|(_, to)| to.is_none_or(|to| now < to.0))
    }
}

/// Sorts the intervals and joins those that overlap, so that a moment is found by a binary search.
/// One that ends before it starts is kept as it is, for the timeline's check to name.
fn disjoint_intervals<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Interval>, D::Error> {
    let mut intervals: Vec<Interval> = Vec::deserialize(from)?;
    intervals.sort_by_key(|(start, _)| start.0);
    let mut joined: Vec<Interval> = Vec::new();
    for (start, end) in intervals {
        let is_valid = end.is_none_or(|end| start.0 <= end.0);
        match joined.last_mut() {
            Some((_, last_end)) if is_valid && last_end.is_none_or(|last| start.0 <= last.0) => {
                *last_end = last_end.zip(end).map(|(a, b)| Seconds(a.0.max(b.0)));
            }
            _ => joined.push((start, end)),
        }
    }
    Ok(joined)
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "UPPERCASE")]
pub(crate) struct Params {
    #[serde(alias = "l")]
    l: Seconds,
    #[serde(alias = "g")]
    g: Seconds,
    #[serde(alias = "s")]
    s: Seconds,
    #[serde(alias = "i")]
    i: Seconds,
    #[serde(alias = "p")]
    p: Seconds,
    #[serde(default, rename = "overlap", alias = "OVERLAP")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    overlap: bool,
}

impl From<Params> for Timing {
    fn from(Params { l, g, s, i, p, overlap }: Params) -> Self {
        let turn_limit = l.0;
        let grace_window = g.0;
        let short_window = s.0;
        Self { turn_limit, grace_window, short_window, probe_interval: i.0, pause: p.0, overlap }
    }
}

/// A number of seconds, or a duration such as `"2m"`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Seconds(pub Duration);

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0.subsec_nanos() {
            0 => to.serialize_u64(self.0.as_secs()),
            _ => to.serialize_f64(self.0.as_millis() as f64 / 1000.0),
        }
    }
}

impl<'a> Deserialize<'a> for Seconds {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(from)?;

        let time = match number(&value) {
            Some(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            None => {
                value.as_str().and_then(|text| reknit_supervise::duration::parse(text.trim()).ok())
            }
        };
        // The node's clock counts milliseconds too.
        let millis =
            time.filter(|time| *time <= MAX_TIME).map(|time| (time.as_micros() + 500) / 1000);
        millis.map(|millis| Self(Duration::from_millis(millis as u64))).ok_or_else(|| {
            de::Error::custom(format!(
                "{value} is not seconds, or a time like \"2m\", up to 100 years"
            ))
        })
    }
}

/// A number, bare or quoted.
fn number(value: &serde_json::Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

fn as_seconds<S: Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
    Seconds(*time).serialize(to)
}

fn as_params<S: Serializer>(timing: &Timing, to: S) -> Result<S::Ok, S::Error> {
    let Timing { turn_limit, grace_window, short_window, probe_interval, pause, overlap } = *timing;
    let [l, g, s, i, p] =
        [turn_limit, grace_window, short_window, probe_interval, pause].map(Seconds);
    Params { l, g, s, i, p, overlap }.serialize(to)
}

fn as_names<S: Serializer>(names: &[String], to: S) -> Result<S::Ok, S::Error> {
    let letters = names.iter().all(|name| name.chars().count() == 1);
    to.serialize_str(&names.join(if letters { "" } else { "," }))
}
