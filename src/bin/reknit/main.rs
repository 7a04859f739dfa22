//! The `reknit` binary: a host for the library, for operators.

mod app;
mod check;
mod config;
mod devnet;
mod evidence;
mod examples;
mod explain;
mod guardian;
mod heal;
mod home;
mod http_address;
mod key_file;
mod logging;
mod metrics;
mod node_flags;
mod open_files;
mod progress_bar;
mod redact;
mod repair;
mod run;
mod settings;
mod signals;
mod sources;
mod status;
mod store;
mod store_panic;
mod trace_file;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::app::{App, GlobalFlags, Output};

/// A heal's buffers pass between the threads of a pool. glibc keeps what is freed in an arena for
/// each thread, which more than doubles the peak.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long freed memory is kept for reuse. A heal frees over 100 MB within mimalloc's default.
const PURGE_DELAY_MS: std::ffi::c_long = 10;

const EXIT_USAGE: u8 = 2;

/// Brings a blockchain validator back to work after a restart.
///
/// Exit codes: 0 done; 1 bad input or a failure; 2 usage; 3 it ran properly, but there is
/// damage, the state is incomplete, no evidence was recovered, or a guardian check or request was not met.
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
    /// Say what a line or a log of a client's means, and what to run next
    Explain(explain::Flags),
    /// Find the damage in a client's database, by reading its files
    Check(check::Flags),
    /// Mend a stopped client's database in place, usually with no peer
    Repair(repair::Flags),
    /// Run the node: heal, serve state and evidence, and guard a key
    Run(node_flags::Flags),
    /// Ask a running node what it is doing
    Status(status::Flags),
    /// Find the holes in a state of reknit's own store, and fetch exactly those
    Heal(heal::Flags),
    /// Import, verify or prune a state of reknit's own store
    #[command(subcommand)]
    State(heal::state::Command),
    /// Recover, import, export or list signed attestations
    #[command(subcommand)]
    Evidence(evidence::Command),
    /// Keys, records, votes and freezing, for the guardians of a key
    Guardian(Box<guardian::Args>),
    /// Check or rebuild reknit's own databases
    #[command(subcommand)]
    Store(store::Command),
    /// Show every part at work on loopback, with real processes
    Devnet(devnet::Flags),
    /// Generate or damage a state, for drills and benchmarks
    #[command(subcommand)]
    Dev(heal::dev::Command),
    /// Print the default or the merged configuration
    #[command(subcommand)]
    Config(config::Command),
    /// Print a completion script for a shell
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    #[command(hide = true)]
    Manual {
        /// The folder to write to, which must exist
        dir: PathBuf,
    },
}

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    let Cli { global, command } = match parse_arguments() {
        Ok(cli) => cli,
        // clap repeats the value that it refuses.
        Err(error) if error.use_stderr() => {
            let _ = writeln!(std::io::stderr(), "{}", redact::message(&error.to_string()));
            return ExitCode::from(EXIT_USAGE);
        }
        Err(help) => help.exit(),
    };
    let progress = logging::init(global.log_format);
    open_files::raise_limit();
    store_panic::end_on_it();
    let result = App::new(global, progress).and_then(|app| execute(app, command));
    ExitCode::from(result.unwrap_or_else(|error| {
        logging::fatal(&error);
        1
    }))
}

fn parse_arguments() -> Result<Cli, clap::Error> {
    let command = examples::add_to(home::expand_in(Cli::command()));
    Cli::from_arg_matches(&command.try_get_matches()?)
}

/// Runs the command, prints its result and gives its exit code.
fn execute(mut app: App, command: Command) -> Result<u8> {
    let output = actix_rt::System::new().block_on(dispatch(&mut app, command));
    // The trace is closed even if the command failed, but the command's error comes first.
    let closed = app.close();
    let output = output?;
    closed?;
    app.print(&output)?;
    Ok(output.exit_code)
}

async fn dispatch(app: &mut App, command: Command) -> Result<Output> {
    match command {
        Command::Devnet(flags) => devnet::run(app, flags).await,
        Command::Run(flags) => run::run(app, flags).await,
        Command::Status(flags) => status::run(app, flags).await,
        Command::Heal(flags) => heal::run(app, flags).await,
        Command::Explain(flags) => explain::run(flags),
        Command::Check(flags) => check::run(app, flags).await,
        Command::Repair(flags) => repair::run(app, flags).await,
        Command::State(command) => heal::state::run(app, command).await,
        Command::Evidence(command) => evidence::run(app, command).await,
        Command::Guardian(args) => guardian::run(app, *args).await,
        Command::Store(command) => store::run(app, command),
        Command::Dev(command) => heal::dev::run(app, command),
        Command::Config(command) => config::run(app, command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "reknit", &mut script);
            std::io::stdout().write_all(&script)?;
            Ok(Output::silent())
        }
        Command::Manual { dir } => {
            clap_mangen::generate_to(examples::add_to(Cli::command()), &dir)
                .with_context(|| format!("cannot write man pages in {dir:?}"))?;
            Ok(Output::silent())
        }
    }
}
