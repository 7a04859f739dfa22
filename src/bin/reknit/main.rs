//! The `reknit` binary: a host for the library, for operators.

mod app;
mod devnet;
mod evidence;
mod guardian;
mod heal;
mod logging;
mod repair;
mod run;
mod settings;
mod signals;
mod sources;
mod trace_file;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::app::{App, GlobalFlags, Output};

/// Brings a blockchain validator back to work after a restart.
///
/// Exit codes: 0 done; 1 bad input or a failure; 2 usage; 3 it ran properly, but the state is
/// incomplete, no evidence was recovered, or a guardian check or request was not met.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(flatten)]
    global: GlobalFlags,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the whole story on loopback, with real processes
    Devnet(devnet::Flags),
    /// Run the node: heal, serve state and evidence, and guard a key
    Run(run::Flags),
    /// Ask a running node what it is doing
    Status(run::status::Flags),
    /// Find the holes in a state and fetch exactly those
    Heal(heal::Flags),
    /// Mend the database of a geth that fails with "missing trie node"
    Repair(repair::Flags),
    /// Import or verify a state
    #[command(subcommand)]
    State(heal::state::Command),
    /// Recover, import, export or list signed attestations
    #[command(subcommand)]
    Evidence(evidence::Command),
    /// Keys, records, votes and freezing, for the guardians of a key
    Guardian(Box<guardian::Args>),
    /// Generate or damage a state, for drills and benchmarks
    #[command(subcommand)]
    Dev(heal::dev::Command),
    /// Print the default or the merged configuration
    #[command(subcommand)]
    Config(settings::Command),
    /// Print a completion script for a shell
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    let progress = logging::init(global.log_format);
    let result = App::new(global, progress).and_then(|mut app| {
        let output = actix_rt::System::new().block_on(dispatch(&mut app, command));
        let closed = app.close();
        output.and_then(|output| closed.and_then(|()| app.print(&output)).map(|_| output.exit_code))
    });
    ExitCode::from(result.unwrap_or_else(|error| {
        logging::fatal(&error);
        1
    }))
}

async fn dispatch(app: &mut App, command: Command) -> Result<Output> {
    match command {
        Command::Devnet(flags) => devnet::run(app, flags).await,
        Command::Run(flags) => run::run(app, flags).await,
        Command::Status(flags) => run::status::run(app, flags).await,
        Command::Heal(flags) => heal::run(app, flags).await,
        Command::Repair(flags) => repair::run(app, flags).await,
        Command::State(command) => heal::state::run(app, command).await,
        Command::Evidence(command) => evidence::run(app, command).await,
        Command::Guardian(args) => guardian::run(app, *args).await,
        Command::Dev(command) => heal::dev::run(app, command),
        Command::Config(command) => settings::run(app, command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "reknit", &mut script);
            std::io::stdout().write_all(&script)?;
            Ok(Output::silent())
        }
    }
}
