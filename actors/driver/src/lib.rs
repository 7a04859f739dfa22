//! Runs the check and the repair of any client's files.
//!
//! The driver knows stages, tasks, checkpoints, sources, the plan and the exchange of files. All
//! that is particular to a client, such as its keys and its tries, is behind [`Client`].
//!
//! Hosts use it through `reknit::check`. ARCHITECTURE.md says how to add a client.

mod advice;
mod check;
mod client;
mod counts;
mod databases;
mod details;
mod error;
mod explain;
mod fault_list;
mod live;
mod location;
mod moving_parts;
mod next_step;
mod progress;
mod registry;
mod repair;
mod report;
mod search;
mod session;
mod setup;
mod shard;
mod signs;
mod suspects;
mod words;
mod workspace;

pub use check::focus::Focus;
pub use check::proofs::Proofs;
pub use check::run::Checkable;
pub use check::stage::{Check, Findings, Stage, Task, TaskContext, TaskOutput, Walk, WalkContext};
pub use client::Client;
pub use counts::FaultCounts;
pub use databases::Databases;
pub use details::Details;
pub use error::Error;
pub use explain::{LogReader, LogVerdict, MAX_LINE_BYTES, Recognition, for_each_line};
pub use fault_list::FaultList;
pub use location::Location;
pub use moving_parts::{MovingParts, Treatment};
pub use next_step::{Action, NextStep};
pub use progress::Progress;
pub use registry::Registry;
pub use reknit_disk::Disk;
pub use reknit_lsm::{Damage, DamageKind, Engine};
pub use repair::discard::Discard;
pub use repair::kept::KeptFiles;
pub use repair::locked::LockedDatabase;
pub use repair::plan::Plan;
pub use repair::proposal::{NamedCopy, Proposal, ReadBack};
pub use repair::sources::{NewerRoot, Sources};
pub use repair::summary::Summary;
pub use report::{Report, Start, Term};
pub use session::Session;
pub use setup::{Config, Only, Setup, Versions};
pub use shard::Job;
pub use signs::{Cause, ErrorLines};
pub use suspects::files_named_in;
pub use words::{FAULTS_SHOWN, count, first_lines};
pub use workspace::Workspace;
