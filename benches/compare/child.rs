//! Every contestant is a process of its own, timed and watched from outside.

use std::ffi::OsStr;
use std::fmt;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub struct Sample {
    /// From start to exit, unless the process reports `seconds` itself.
    pub seconds: f64,
    pub peak_anon_bytes: u64,
    pub usage: Usage,
    pub result: Value,
}

/// What a process has used.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub read_calls: u64,
    /// What read calls have returned, from the page cache or the disk.
    pub requested_bytes: u64,
    /// From and to the disk, not the page cache.
    pub read_bytes: u64,
    pub written_bytes: u64,
}

impl Usage {
    pub fn of(pid: u32) -> Option<Self> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let io = std::fs::read_to_string(format!("/proc/{pid}/io")).ok()?;
        let count = |name| io.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let user_and_system = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks: f64 = user_and_system.filter_map(|ticks| ticks.parse::<f64>().ok()).sum();
        Some(Self {
            cpu_seconds: ticks / TICKS_PER_SECOND,
            read_calls: count("syscr: ")?,
            requested_bytes: count("rchar: ")?,
            read_bytes: count("read_bytes: ")?,
            written_bytes: count("write_bytes: ")?,
        })
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cpu_seconds, read_calls, .. } = self;
        let [read, written] = [self.read_bytes, self.written_bytes].map(|bytes| bytes / 1_000_000);
        write!(f, "{cpu_seconds:.1} s of CPU, {read_calls} read calls, ")?;
        write!(f, "{read} MB read, {written} MB written")
    }
}

/// The binary that `REKNIT_BIN` names, such as a release's, or else the one built with this program.
pub fn binary() -> Command {
    Command::new(std::env::var_os("REKNIT_BIN").unwrap_or(env!("CARGO_BIN_EXE_reknit").into()))
}

pub fn reknit<S: AsRef<OsStr>>(datadir: &Path, arguments: impl IntoIterator<Item = S>) -> Command {
    let mut command = binary();
    command.arg("--json").arg("--datadir").arg(datadir).args(arguments);
    command
}

/// This program, as one of its workers.
pub fn worker(name: &str, datadir: &Path, root: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(name).arg(datadir).arg(root);
    Ok(command)
}

/// Runs `command`, which must exit with 0.
pub fn measure(command: &mut Command) -> Result<Sample> {
    measure_exit(command, 0)
}

pub fn measure_exit(command: &mut Command, exit_code: i32) -> Result<Sample> {
    let mut log = tempfile::tempfile()?;
    let began = Instant::now();
    let mut child = command.stdout(Stdio::piped()).stderr(log.try_clone()?).spawn()?;
    let (pid, (running, ended)) = (child.id(), mpsc::channel::<()>());
    let watcher = std::thread::spawn(move || {
        let (mut peak, mut usage) = (0, Usage::default());
        while ended.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
            peak = anonymous_bytes(pid).unwrap_or(0).max(peak);
            usage = Usage::of(pid).unwrap_or(usage);
        }
        (peak, usage)
    });
    let mut stdout = Vec::new();
    child.stdout.take().context("no stdout")?.read_to_end(&mut stdout)?;
    // Its stdout closes as it exits, and its counts can be read until it is waited for.
    let final_usage = Usage::of(pid);
    let status = child.wait()?;
    let elapsed = began.elapsed().as_secs_f64();
    drop(running);
    let mut stderr = String::new();
    log.rewind().and_then(|()| log.read_to_string(&mut stderr))?;
    ensure!(status.code() == Some(exit_code), "{command:?} ended with {}:\n{stderr}", status);
    let result = serde_json::from_slice(&stdout).unwrap_or(Value::String(stderr));
    let seconds = result["seconds"].as_f64().unwrap_or(elapsed);
    let (peak_anon_bytes, usage) = watcher.join().unwrap_or_default();
    Ok(Sample { seconds, peak_anon_bytes, usage: final_usage.unwrap_or(usage), result })
}

/// RSS would count the page cache behind parity-db's mapped files.
pub fn anonymous_bytes(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(kib.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

/// Four peers that serve one store, until dropped.
pub struct Peers {
    process: Child,
    /// As `--peer=…` arguments.
    pub arguments: Vec<String>,
}

impl Peers {
    pub fn start(datadir: &Path, round_trip_ms: u64) -> Result<Self> {
        let mut process =
            worker("peers", datadir, &round_trip_ms.to_string())?.stdout(Stdio::piped()).spawn()?;
        let lines =
            process.stdout.take().into_iter().flat_map(|stdout| BufReader::new(stdout).lines());
        let arguments =
            lines.take(crate::workers::PEERS).map(|line| Ok(format!("--peer={}", line?)));
        Ok(Self { arguments: arguments.collect::<Result<_>>()?, process })
    }
}

impl Drop for Peers {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
