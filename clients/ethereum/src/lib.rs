//! What the check and the repair of all Ethereum clients share: the faults of a Merkle-Patricia
//! state, the search for its holes, and the copies and peers that fill them.
//!
//! It knows no client's keys.

mod advice;
mod copies;
mod fetched;
mod finding;
mod genesis;
mod holes;
mod patience;
mod peers;
mod ranges;
mod recorder;
mod suppliers;
mod tally;
mod unchecked;

pub use advice::{FROM, SourcesTried, keep_stopped, suggest};
pub use copies::{DatabaseCopy, open_store_copy};
pub use finding::{Finding, describe_state, fault_lines, finding_lines};
pub use genesis::{GenesisFile, GenesisState};
pub use holes::{Descended, ensure_outlines, find_holes, outline_folder, record_holes};
pub use patience::patiently;
pub use peers::Peers;
pub use recorder::Recorder;
pub use suppliers::Suppliers;
pub use tally::Tally;
pub use unchecked::{FlatState, Unchecked};
