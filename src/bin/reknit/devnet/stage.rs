//! A temporary folder, and reknit processes that run in it.

use std::ffi::OsStr;
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::sync::mpsc;

pub struct Stage {
    folder: TempDir,
    /// With `--json`, stdout is for the result alone.
    narrates_on_stderr: bool,
}

/// A running process. Dropping it kills it.
pub struct Process {
    child: Child,
    stdout: Lines<BufReader<ChildStdout>>,
    /// Read all the time, so that a full pipe never blocks the process.
    logs: mpsc::UnboundedReceiver<String>,
}

/// A `reknit run` that listens.
pub struct Peer {
    pub process: Process,
    pub address: String,
    pub http: String,
}

impl Stage {
    pub fn new(narrates_on_stderr: bool) -> Result<Self> {
        let folder =
            TempDir::with_prefix("reknit-devnet-").context("cannot make a temporary folder")?;
        Ok(Self { folder, narrates_on_stderr })
    }

    pub fn title(&self, title: &str) {
        self.print(&format!("\n{title}"));
    }

    pub fn say(&self, line: impl AsRef<str>) {
        self.print(&format!("  {}", line.as_ref()));
    }

    fn print(&self, line: &str) {
        let written = if self.narrates_on_stderr {
            writeln!(std::io::stderr(), "{line}")
        } else {
            writeln!(std::io::stdout(), "{line}")
        };
        written.ok();
    }

    /// A file or a data directory on the stage.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Starts `reknit --json --datadir <node> <arguments>`.
    pub fn spawn<S: AsRef<OsStr>>(
        &self,
        node: &str,
        arguments: impl IntoIterator<Item = S>,
    ) -> Result<Process> {
        let mut child = Command::new(std::env::current_exe()?)
            .args([OsStr::new("--json"), OsStr::new("--datadir"), self.path(node).as_os_str()])
            .args(arguments)
            .env_remove("RUST_LOG")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("no pipes")?;
        let (log, logs) = mpsc::unbounded_channel();
        actix_rt::spawn(async move {
            let mut lines = BufReader::new(stderr).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                log.send(line).ok();
            }
        });
        Ok(Process { child, stdout: BufReader::new(stdout).lines(), logs })
    }

    /// Runs a command to its end. It fails unless the command prints a result.
    pub async fn run<S: AsRef<OsStr>>(
        &self,
        node: &str,
        arguments: impl IntoIterator<Item = S>,
    ) -> Result<Value> {
        let mut process = self.spawn(node, arguments)?;
        let result = process.result().await?;
        process.child.wait().await?;
        Ok(result)
    }

    /// Starts `reknit run <arguments>`, and returns once it listens.
    pub async fn serve(&self, node: &str, arguments: &[&OsStr]) -> Result<Peer> {
        let mut process = self.spawn(node, [OsStr::new("run")].iter().chain(arguments))?;
        let line = process.result().await?;
        let text =
            |value: &Value| value.as_str().map(String::from).context("the node names no address");
        Ok(Peer { process, address: text(&line["listening"][0])?, http: text(&line["http"])? })
    }
}

impl Process {
    /// The next line of JSON on stdout. If the process ends first, its last log line is the error.
    pub async fn result(&mut self) -> Result<Value> {
        if let Some(line) = self.stdout.next_line().await? {
            return Ok(serde_json::from_str(&line)?);
        }
        let mut last = String::new();
        while let Some(line) = self.logs.recv().await {
            last = line;
        }
        bail!("{}", last.trim_start_matches("error: "))
    }

    /// The next log line that has `text` in it.
    pub async fn log_line(&mut self, text: &str) -> Result<String> {
        let mut last = String::new();
        while !last.contains(text) {
            last = self
                .logs
                .recv()
                .await
                .with_context(|| format!("a process ended early, after: {last}"))?;
        }
        Ok(last)
    }

    /// kill -9, and waits until it is gone.
    pub async fn kill(&mut self) -> Result<()> {
        Ok(self.child.kill().await?)
    }
}
