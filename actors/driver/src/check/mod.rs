//! One check: a client's stages and tasks, the checkpoint that lets it resume, and the loop.

pub mod checkpoint;
pub mod focus;
mod jobs;
pub mod proofs;
mod recent;
pub mod run;
pub mod stage;
mod start;
mod unchanged;
