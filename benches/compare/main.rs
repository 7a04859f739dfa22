//! Runs reknit and each reference on the same state, interleaved, and prints how they compare.
//! docs/dev/performance.md describes the method.

mod besu;
mod chain;
mod check;
mod child;
mod contest;
mod cosmos;
mod costs;
mod evictor;
mod fixtures;
mod geth_node;
mod harms;
mod kills;
mod ranges;
mod relay;
mod report;
mod rows;
mod uncached;
mod unflushed;
mod whole_node;
mod workers;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::fixtures::Fixtures;
use crate::rows::Group;

#[derive(Parser)]
struct Flags {
    /// The groups of rows to run [default: all]
    #[arg(value_enum)]
    groups: Vec<Group>,
    /// Runs of each contestant
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// The size of the main state; the default gives about 10M nodes
    #[arg(long, default_value_t = 3_500_000)]
    accounts: u64,
    /// Which state the groups of harms use
    #[arg(long, default_value_t = 1)]
    seed: u8,
    /// Where states and results are kept between runs; it needs about 55 GB
    #[arg(long, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/compare"))]
    dir: PathBuf,
    /// Print one line of JSON for each row
    #[arg(long)]
    json: bool,
    /// Run nothing, and report the results kept in --dir
    #[arg(long)]
    stored: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
    #[command(subcommand)]
    worker: Option<workers::Worker>,
}

fn main() -> Result<()> {
    let flags = Flags::parse();
    if let Some(worker) = flags.worker {
        return actix_rt::System::new().block_on(worker.run());
    }
    let fixtures = Fixtures::new(flags.dir, flags.accounts, flags.seed)?;
    let groups = if flags.groups.is_empty() { Group::value_variants() } else { &flags.groups };
    let stored = |group: &Group| fixtures.path(&format!("{group:?}.json"));
    for group in groups {
        if !flags.stored {
            std::fs::write(stored(group), serde_json::to_vec(&group.run(&fixtures, flags.runs)?)?)?;
        }
        report::load(&stored(group))?.iter().for_each(|row| row.print(flags.json));
    }
    Ok(())
}
