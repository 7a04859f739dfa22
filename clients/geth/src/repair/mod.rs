//! Works out the repair of a geth's files, in reknit's own folder.
//!
//! `planner` runs the check, and then the `stages` on a `draft`. Each stage adds writes, and the
//! next reads a preview with them. `harm` withholds a plan that would leave less than there was.

pub mod advice;
pub mod chain;
pub mod copies;
pub mod draft;
pub mod external_files;
pub mod finish;
pub mod harm;
pub mod losses;
pub mod node_copy;
pub mod old_states;
pub mod other_state;
pub mod passes;
pub mod planner;
pub mod read_back;
pub mod round;
pub mod saved_blocks;
mod stages;
pub mod state_diff;
pub mod state_repair;
pub mod step;
pub mod stored_genesis;
pub mod summary;
mod survey;
pub mod verdict;
pub mod versions;
