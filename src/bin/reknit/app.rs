//! What every command has: the global flags, the settings and a way to give its result.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use indicatif::MultiProgress;
use reknit::net::Identity;
use reknit::store::DataDir;
use reknit::supervise::Scope;
use reknit::{Builder, Node};
use serde::Serialize;

use crate::key_file;
use crate::logging::LogFormat;
use crate::settings::Settings;
use crate::trace_file::TraceFile;

/// It ran properly, but the state is incomplete or no evidence was recovered.
const EXIT_INCOMPLETE: u8 = 3;

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalFlags {
    /// Where the databases and the key are kept [default: ~/.reknit]
    #[arg(long, global = true, value_name = "DIR")]
    datadir: Option<PathBuf>,
    /// A TOML file of settings; flags win over it
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// An existing secp256k1 private key, in hex, to use in place of the data directory's
    #[arg(long, global = true, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// Print the result as one line of JSON
    #[arg(long, global = true)]
    json: bool,
    /// How to write logs, which go to stderr; RUST_LOG chooses which
    #[arg(long, global = true, value_enum, default_value_t)]
    pub log_format: LogFormat,
    /// Write every actor message to a Chrome trace, which Perfetto opens
    #[arg(long, global = true, value_name = "FILE")]
    trace: Option<PathBuf>,
}

pub struct App {
    pub settings: Settings,
    pub json: bool,
    pub log_format: LogFormat,
    /// The root of everything that the command starts.
    pub scope: Scope,
    /// Progress bars, which are drawn only on a terminal.
    pub progress: MultiProgress,
    trace: Option<Arc<TraceFile>>,
}

impl App {
    pub fn new(flags: GlobalFlags, progress: MultiProgress) -> Result<Self> {
        let mut settings =
            flags.config.as_deref().map(Settings::load).transpose()?.unwrap_or_default();
        let home = || std::env::home_dir().map(|home| home.join(".reknit"));
        settings.datadir = flags.datadir.or(settings.datadir).or_else(home);
        settings.identity = flags.identity.or(settings.identity);
        let trace = flags.trace.as_deref().map(TraceFile::create).transpose()?.map(Arc::new);
        let scope = Scope::new(settings.restarts.clone(), trace.clone().map(|trace| trace as _));
        Ok(Self {
            settings,
            json: flags.json,
            log_format: flags.log_format,
            scope,
            progress,
            trace,
        })
    }

    pub fn datadir_path(&self) -> Result<&Path> {
        self.settings.datadir.as_deref().context("there is no home directory: give --datadir")
    }

    pub fn datadir(&self) -> Result<DataDir> {
        Ok(DataDir::open(self.datadir_path()?)?)
    }

    /// The key that this data directory's node speaks under.
    pub fn identity(&self) -> Result<Identity> {
        Ok(match &self.settings.identity {
            Some(path) => Identity::load(path)?,
            None => Identity::load_or_create(&self.datadir()?)?,
        })
    }

    /// A node with the configured key and network, and no part yet. Only `run` listens.
    pub fn node(&self, listen: bool) -> Result<Builder> {
        let mut net = self.settings.net.clone();
        net.listen.retain(|_| listen);
        let own_key = Identity::path_in(self.datadir_path()?);
        key_file::warn_if_exposed(self.settings.identity.as_ref().unwrap_or(&own_key));
        let builder = Node::builder(self.datadir_path()?).scope(&self.scope).net(net);
        Ok(match &self.settings.identity {
            Some(path) => builder.identity(Identity::load(path)?),
            None => builder,
        })
    }

    /// Writes a result to stdout, and says whether anyone still reads it.
    pub fn print(&self, output: &Output) -> Result<bool> {
        let Some(line) = (if self.json { &output.json } else { &output.text }) else {
            return Ok(true);
        };
        match writeln!(io::stdout(), "{}", line.trim_end()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
            written => written.map(|()| true).context("cannot write the result"),
        }
    }

    pub fn close(&self) -> Result<()> {
        self.trace.as_ref().map_or(Ok(()), |trace| trace.finish())
    }
}

/// A command's result, for scripts and for people.
pub struct Output {
    json: Option<String>,
    text: Option<String>,
    pub exit_code: u8,
}

impl Output {
    pub fn new(json: &impl Serialize, text: impl Into<String>) -> Result<Self> {
        Ok(Self { json: Some(serde_json::to_string(json)?), text: Some(text.into()), exit_code: 0 })
    }

    pub fn silent() -> Self {
        Self { json: None, text: None, exit_code: 0 }
    }

    /// Exits with [`EXIT_INCOMPLETE`] unless `done`.
    pub fn done_if(self, done: bool) -> Self {
        Self { exit_code: if done { 0 } else { EXIT_INCOMPLETE }, ..self }
    }
}
