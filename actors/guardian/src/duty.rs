//! Which probes and offers a guardian serves. It is stored before any answer leaves.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::error::Rule;
use crate::keys::{Hash, PublicKey};
use crate::roster::ballot::check_floor;
use crate::roster::chain::Roster;
use crate::timing::Pace;
use crate::turn::Outcome;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Duty {
    /// The highest pass of each coordinator.
    passes: BTreeMap<PublicKey, Served>,
    /// Whose pass began last.
    latest: Option<PublicKey>,
    /// The newest superseded record that has had its one more pass.
    spent: Option<Hash>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Served {
    pub pass: u64,
    record: Hash,
    pub pace: Pace,
    /// The hash of the request, from just before the action starts.
    request: Option<Hash>,
    outcome: Option<Outcome>,
}

/// A pass, by its coordinator and its id.
pub(crate) type PassId = (PublicKey, u64);

/// What to do about a call, once the duty is stored.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Task {
    Answer,
    Act(PassId),
    /// The action has started. If a crash took it, the turn lapses rather than runs twice.
    Await(PassId),
    Repeat(Outcome),
}

impl Duty {
    pub fn latest(&self) -> Option<&Served> {
        self.passes.get(&self.latest?)
    }

    /// Decides on a call whose signature has been checked.
    pub fn admit(&mut self, call: &Call, roster: &Roster, floor: Duration) -> Result<Task, Rule> {
        let record = roster.record(call.record).ok_or(Rule::UnknownRecord)?;
        let highest = self.passes.get(&record.coordinator).map_or(0, |served| served.pass);
        if call.pass < highest.max(1) {
            return Err(Rule::OldPass(highest));
        }
        check_floor(call.pace.short_window, floor)?;
        let version =
            |hash: Option<Hash>| hash.and_then(|h| roster.record(h)).map_or(0, |r| r.version);
        if record.version < version(self.latest().map(|served| served.record)) {
            return Err(Rule::Superseded);
        }
        if call.pass > highest {
            if record.version < roster.head().version {
                if record.version <= version(self.spent) {
                    return Err(Rule::Superseded);
                }
                self.spent = Some(call.record);
            }
            let Call { pass, record: hash, pace, .. } = *call;
            let served = Served { pass, record: hash, pace, request: None, outcome: None };
            self.passes.insert(record.coordinator, served);
            self.latest = Some(record.coordinator);
        }
        let served = self.passes.get_mut(&record.coordinator);
        let served =
            served.filter(|served| (served.record, served.pace) == (call.record, call.pace));
        let served = served.ok_or(Rule::ChangedPass)?;
        let Some(request) = &call.request else { return Ok(Task::Answer) };
        let request = Hash::of(&request.0);
        let id = (record.coordinator, call.pass);
        match served.request {
            None => {
                served.request = Some(request);
                Ok(Task::Act(id))
            }
            // Otherwise one request's outcome could be had, signed, for another.
            Some(first) if first != request => Err(Rule::ChangedPass),
            Some(_) => Ok(served.outcome.clone().map_or(Task::Await(id), Task::Repeat)),
        }
    }

    pub fn finish(&mut self, (coordinator, pass): PassId, outcome: Outcome) {
        if let Some(served) = self.passes.get_mut(&coordinator).filter(|s| s.pass == pass) {
            served.outcome.get_or_insert(outcome);
        }
    }
}
