//! Works out a repair: blocks first, since their headers prove all else, then consensus, then the app.

mod app;
mod blocks;
mod commit_records;
mod consensus;
mod draft;
mod history;
mod outcome;
mod planner;
mod records;
mod set_back;
mod tree;

pub use planner::plan;
