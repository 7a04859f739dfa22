//! All of a check but the state on disk: blocks, notes, indexes, histories, journal and old states.

pub mod copied_items;
pub mod faults;
mod frozen_blocks;
pub mod inspection;
pub mod old_states;
pub mod path_scheme;
pub mod proof;
pub mod recheck;
pub mod report;
pub mod rollback;
pub mod tasks;
pub mod written_nodes;
