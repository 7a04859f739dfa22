//! The one instruction with which a check or a repair ends.

use std::fmt;

use serde::Serialize;

/// What the operator should do next. Its `Display` is the sentence that the command prints.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NextStep {
    /// The kind of step.
    pub action: Action,
    /// Whether the client can be started now, without failing or losing anything by that.
    pub may_start: bool,
    text: String,
}

/// The kinds of [`NextStep`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Start the client.
    Start,
    /// Check or repair the half that was left out.
    CheckAll,
    /// Run a repair.
    Repair,
    /// Agree to the plan.
    Confirm,
    /// Repair again with another source, or with leave to give something up.
    AddSource,
    /// Replace the secret that the client shares with its consensus client.
    ReplaceSecret,
    /// Move the files to a sound disk, and repair them there.
    MoveToSoundDisk,
    /// No repair helps: restore a backup, or sync again.
    Restore,
}

impl NextStep {
    /// A step after which the client may be started only if the step is [`Action::Start`].
    pub fn new(action: Action, text: impl Into<String>) -> Self {
        Self { action, may_start: action == Action::Start, text: text.into() }
    }
}

impl fmt::Display for NextStep {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}
