//! Mends all but the state: blocks, notes, journal, histories and indexes.

pub mod blocks;
pub mod config;
pub mod history;
pub mod history_copy;
pub mod indexes;
pub mod journal;
pub mod lost_end;
pub mod notes;
pub mod thaw;
