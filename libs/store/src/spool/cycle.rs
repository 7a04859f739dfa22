//! The state of the running flush cycle.

use super::log::Log;
use super::pace::Pace;
use super::progress::Progress;

pub struct FlushCycle {
    pub log: Log,
    /// As it was last committed to the database.
    pub progress: Progress,
    pub pace: Pace,
}
