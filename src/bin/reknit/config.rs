//! `config`: prints the default or the merged settings.

use anyhow::Result;
use clap::Subcommand;

use crate::app::{App, Output};
use crate::node_flags;
use crate::settings::{DEFAULT_TOML, Settings};

#[derive(Subcommand)]
pub enum Command {
    /// Print every setting with its default and what it means
    Default,
    /// Print the settings in force: the defaults, then --config, then any flags of `run`
    Show(Box<node_flags::Flags>),
}

pub fn run(app: &mut App, command: Command) -> Result<Output> {
    match command {
        Command::Default => Output::new(&Settings::default(), DEFAULT_TOML),
        Command::Show(flags) => {
            flags.apply(&mut app.settings)?;
            Output::new(&app.settings, toml::to_string(&app.settings)?)
        }
    }
}
