//! `dev generate` and `dev damage`.

use anyhow::{Result, anyhow, ensure};
use clap::Subcommand;
use indicatif::HumanCount;
use reknit::heal::state::{damage, generate};
use serde_json::json;

use super::state::{root_or_current, with_store};
use crate::app::{App, Output};
use crate::progress_bar::CountBar;

#[derive(Subcommand)]
pub enum Command {
    /// Store a reproducible state that is shaped like a real one, and make it the current root
    Generate {
        /// How many accounts; each brings about three trie nodes
        #[arg(long, value_name = "N")]
        accounts: u64,
        /// The same seed gives the same state
        #[arg(long, value_name = "S", default_value_t = 0)]
        seed: u64,
        /// Store that state with K accounts changed, some in storage
        #[arg(long, value_name = "K", default_value_t = 0)]
        changed: u64,
    },
    /// Silently delete and alter trie nodes of the current root, never the root itself
    Damage {
        /// How many nodes to delete
        #[arg(long, value_name = "N", default_value_t = 0)]
        drop: usize,
        /// How many other nodes to alter
        #[arg(long, value_name = "M", default_value_t = 0)]
        corrupt: usize,
        /// The same seed picks the same nodes
        #[arg(long, value_name = "S", default_value_t = 0)]
        seed: u64,
    },
}

pub fn run(app: &App, command: Command) -> Result<Output> {
    match command {
        Command::Generate { accounts, seed, changed } => {
            ensure!(changed <= accounts, "--changed {changed} is more than --accounts {accounts}");
            let counter = CountBar::new(app, "generating", accounts);
            let progress = &mut |done| counter.bar.set_position(done);
            let generated =
                with_store(app, |store| Ok(generate(store, accounts, seed, changed, progress)?))?;
            Output::new(
                &generated,
                format!("Generated {}: {} nodes.", generated.root, HumanCount(generated.nodes)),
            )
        }
        Command::Damage { drop, corrupt, seed } => {
            let root = with_store(app, |store| {
                let root = root_or_current(store, None)?;
                damage(store, root, drop, corrupt, seed)?.map(|()| root).map_err(|reachable| {
                    anyhow!("only {reachable} sound nodes lie below {root}, so nothing was damaged")
                })
            })?;
            let result = json!({"root": root, "dropped": drop, "corrupted": corrupt});
            Output::new(&result, format!("Deleted {drop} and altered {corrupt} nodes of {root}."))
        }
    }
}
