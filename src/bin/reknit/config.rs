//! `config`: prints the default or the merged settings.

use anyhow::Result;
use clap::Subcommand;

use crate::app::{App, Output};
use crate::settings::{DEFAULT_TOML, Settings};
use crate::{node_flags, redact};

#[derive(Subcommand)]
pub enum Command {
    /// Print every setting with its default and what it means
    Default,
    /// Print the settings in force: the defaults, then --config, then any flags of `run`.
    /// Of a URL, only the host and port are shown
    Show(Box<node_flags::Flags>),
}

pub fn run(app: &mut App, command: Command) -> Result<Output> {
    match command {
        Command::Default => Output::new(&Settings::default(), DEFAULT_TOML),
        Command::Show(flags) => {
            flags.apply(&mut app.settings)?;
            let mut shown = app.settings.clone();
            for url in [&mut shown.follow, &mut shown.evidence_host.thornode].into_iter().flatten()
            {
                *url = redact::url(url);
            }
            Output::new(&shown, escape_controls(&toml::to_string(&shown)?))
        }
    }
}

/// TOML leaves the control characters above ASCII as they are, and terminals obey them.
fn escape_controls(toml: &str) -> String {
    let escape = |c: char| {
        if c.is_control() && !c.is_ascii() {
            format!("\\u{:04X}", u32::from(c))
        } else {
            c.to_string()
        }
    };
    toml.chars().map(escape).collect()
}
