//! What the check and the repair of all Ethereum clients share: the faults of a Merkle-Patricia
//! state, the search for its holes, and the copies and peers that fill them.
//!
//! It knows no client's keys.

mod advice;
mod copies;
mod fault_ranges;
mod fetched;
mod fill;
mod finding;
mod genesis;
mod holes;
mod isolated;
mod lost_spans;
mod patch;
mod patience;
mod peers;
mod ranges;
mod recorder;
mod remote;
mod round;
mod rounds;
mod shares;
mod suppliers;
mod tally;
mod unchecked;

pub use advice::{FROM, SourcesTried, keep_stopped, suggest};
pub use copies::{BlockSource, DatabaseCopy, open_state_copy, open_store_copy};
pub use fault_ranges::FaultRanges;
pub use fill::{FillableStore, Filled, fill_holes};
pub use finding::{Finding, describe_state, fault_lines, finding_lines};
pub use genesis::{GenesisFile, GenesisState};
pub use holes::{
    Descended, HashWalk, LOST_BY_HASH, ensure_outlines, find_holes, has_root_node, outline_folder,
    outline_share, outline_shares, record_holes,
};
pub use isolated::IsolatedNodes;
pub use lost_spans::{SWEPT, lost_spans};
pub use patch::{Entry, Patch, PatchWriter, StateKeys};
pub use peers::Peers;
pub use recorder::Recorder;
pub use remote::Remote;
pub use round::{MendableState, Mending, Round, RoundResult};
pub use rounds::{Rounds, mend_in_rounds};
pub use shares::Shares;
pub use suppliers::Suppliers;
pub use tally::Tally;
pub use unchecked::{FlatState, Unchecked};
