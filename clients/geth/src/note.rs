//! What a repair remembers, since the mended files no longer show it. It is kept with that repair's
//! old files, and counts until geth has run.

use reknit_driver::{Error, Location};
use serde::{Deserialize, Serialize};

/// Keys that lay in a lost range, and that nothing can vouch for or rebuild. Any of them may be
/// absent or out of date.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LostKeys {
    /// The records of which block is the head.
    Head,
    /// Headers, bodies, receipts and their numbers, of blocks that are not yet frozen.
    Blocks,
    /// The chain's rules.
    ChainConfig,
    /// The numbers of recent states, or the journal.
    History,
    /// Part of a state that could not be checked.
    State,
    /// Nodes of older states, in the hash scheme. The head does not need them.
    OldStates,
    /// The addresses and slots behind hashes. Only debugging calls need them.
    Preimages,
    /// Any other key: geth's notes on its crashes, syncs and bad blocks, which it writes anew, and
    /// whatever a fork adds.
    Other,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub lost: Vec<LostKeys>,
    /// A repair flushes the logs, by which a check tells this.
    pub has_last_run_written: bool,
    /// Whether it took the usual folder `ancient` for geth's. A partial repair can blur the signs.
    pub uses_own_ancient: bool,
}

impl Note {
    /// Empty if there was no repair, or geth has written since.
    pub fn of_last_repair(location: &Location) -> Result<Self, Error> {
        let exchange = location.current_exchange()?;
        Ok(exchange.map(|exchange| Self::decode(exchange.note())).unwrap_or_default())
    }

    /// An earlier release stored the list of lost keys alone.
    fn decode(stored: &serde_json::Value) -> Self {
        match Vec::deserialize(stored) {
            Ok(lost) => Self { lost, ..Self::default() },
            Err(_) => Self::deserialize(stored).unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn both_stored_forms_are_read() {
        let lost = vec![LostKeys::ChainConfig];
        assert_eq!(Note::decode(&json!(["chain_config"])).lost, lost);
        let note = Note { lost, has_last_run_written: true, uses_own_ancient: true };
        assert_eq!(Note::decode(&json!(note)), note);
    }
}
