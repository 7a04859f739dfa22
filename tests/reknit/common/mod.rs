//! Runs the real binary, for process-level tests.

pub mod endpoint;
pub mod harm;
pub mod keys;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

/// A file of the shared test data.
pub fn shared(path: &str) -> PathBuf {
    let beside_checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data");
    let path = std::env::var_os("REKNIT_DATA").map_or(beside_checkout, PathBuf::from).join(path);
    assert!(path.exists(), "{path:?} is missing: set REKNIT_DATA");
    path
}

/// Polls until `check` gives something. The deadline only keeps a broken test from hanging.
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(knob("REKNIT_PATIENCE", 300));
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A temporary folder with a data directory in it.
pub struct Site(TempDir);

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    /// Null if it printed nothing.
    pub json: Value,
    pub stderr: String,
}

impl Site {
    pub fn new() -> Self {
        Self(TempDir::with_prefix("reknit tëst ").unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn datadir(&self) -> PathBuf {
        self.path("data")
    }

    /// Writes a file beside the data directory, and returns its path as an argument.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name).to_str().unwrap().into()
    }

    /// The binary on this data directory, without `--json`.
    pub fn command<S: AsRef<OsStr>>(&self, arguments: &[S]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_reknit"));
        command.args(arguments).arg("--datadir").arg(self.datadir());
        command.env_remove("RUST_LOG").stdin(Stdio::null());
        command
    }

    pub fn spawn<S: AsRef<OsStr>>(&self, arguments: &[S]) -> Running {
        let log = NamedTempFile::new().unwrap();
        let stderr = File::options().append(true).open(log.path()).unwrap();
        let mut command = self.command(arguments);
        let child = command.arg("--json").stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();
        Running { child, log, address: String::new(), http: String::new() }
    }

    pub fn run<S: AsRef<OsStr>>(&self, arguments: &[S]) -> Ran {
        self.spawn(arguments).wait()
    }

    /// The result of a command that must exit with 0.
    pub fn ok<S: AsRef<OsStr>>(&self, arguments: &[S]) -> Value {
        let ran = self.run(arguments);
        assert_eq!(ran.code, Some(0), "{}\n{}", ran.json, ran.stderr);
        ran.json
    }

    /// The message of a command that must exit with 1.
    pub fn fails<S: AsRef<OsStr>>(&self, arguments: &[S]) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.code, Some(1), "{}\n{}", ran.json, ran.stderr);
        ran.stderr
    }

    /// Starts `reknit run <arguments>`, and returns once it listens.
    pub fn serve(&self, arguments: &[&str]) -> Running {
        self.try_serve(arguments).unwrap_or_else(|log| panic!("{log}"))
    }

    /// The error is the log of a node that did not start.
    pub fn try_serve(&self, arguments: &[&str]) -> Result<Running, String> {
        let mut node = self.spawn(&[&["run"], arguments].concat());
        let mut line = String::new();
        BufReader::new(node.child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let line: Value = serde_json::from_str(&line).map_err(|_| node.log())?;
        node.address = line["listening"][0].as_str().unwrap().into();
        node.http = line["http"].as_str().unwrap().into();
        Ok(node)
    }
}

/// A running command. Dropping it is kill -9.
pub struct Running {
    pub child: Child,
    log: NamedTempFile,
    /// Where a served node listens.
    pub address: String,
    pub http: String,
}

impl Running {
    /// All of stderr so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into()
    }

    pub fn wait_for_log(&self, text: &str) {
        wait_for(text, || self.log().contains(text).then_some(()));
    }

    /// The status code and the body.
    pub fn get(&self, route: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.http).unwrap();
        write!(stream, "GET {route} HTTP/1.0\r\n\r\n").unwrap();
        let reply = std::io::read_to_string(stream).unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.get("/status").1).unwrap()
    }

    /// `name` is INT, TERM, STOP and so on.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn wait(mut self) -> Ran {
        let mut stdout = String::new();
        self.child.stdout.take().unwrap().read_to_string(&mut stdout).unwrap();
        let code = self.child.wait().unwrap().code();
        assert!(stdout.lines().count() <= 1, "a result is one line: {stdout}");
        let json =
            if stdout.is_empty() { Value::Null } else { serde_json::from_str(&stdout).unwrap() };
        Ran { code, json, stderr: self.log() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The log of {}:\n{}", self.child.id(), self.log());
        }
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Founds a roster whose passes follow each other quickly, and joins everyone to it.
pub fn found_roster(coordinator: &Site, guardians: &[&Site]) {
    let key = |site: &Site| site.ok(&["guardian", "key"])["key"].as_str().unwrap().to_owned();
    let roster = coordinator.path("roster.json").to_str().unwrap().to_owned();
    let mut create = vec![format!("--out={roster}"), format!("--coordinator={}", key(coordinator))];
    create.extend(guardians.iter().map(|site| format!("--guardian={}", key(site))));
    let timing = [
        "guardian",
        "create",
        "--grace-window=3s",
        "--short-window=3s",
        "--probe-interval=200ms",
        "--pause=200ms",
    ];
    coordinator.ok(&[timing.map(String::from).to_vec(), create].concat());
    guardians.iter().for_each(|site| drop(site.ok(&["guardian", "sign", &roster, "--floor=3s"])));
    for site in guardians.iter().chain([&coordinator]) {
        site.ok(&["guardian", "join", &roster, "--floor=3s"]);
    }
}

/// A knob by which a soak test runs longer than its quick default.
pub fn knob(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

impl Site {
    /// Stores a generated state, and returns its root.
    pub fn generate(&self, accounts: u32) -> String {
        self.ok(&["dev", "generate", &format!("--accounts={accounts}")])["root"]
            .as_str()
            .unwrap()
            .into()
    }

    /// Imports this many batches of two attestations each.
    pub fn hold_evidence(&self, batches: i64) {
        let state: Vec<u8> =
            (1..=batches).flat_map(reknit::evidence::testing::samples::batch).collect();
        self.ok(&["evidence", "import", &self.write("evidence.pb", state)]);
    }

    /// Checks `root` with a walk that shares no code with the healer's.
    pub fn assert_whole(&self, root: &str) {
        let store =
            reknit::heal::ParityStore::open(&reknit::store::DataDir::open(self.datadir()).unwrap());
        assert_eq!(reknit::heal::testing::holes(&store.unwrap(), root.parse().unwrap()), []);
    }

    /// A new site whose data directory is an archive under `tests/fixtures`.
    pub fn unpacked(archive: &str) -> Self {
        let (site, fixtures) =
            (Self::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures"));
        let archive = std::fs::File::open(format!("{fixtures}/{archive}")).unwrap();
        tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(site.datadir()).unwrap();
        site
    }

    /// A new site whose data directory is a copy of `datadir`.
    pub fn copy_of(datadir: &Path) -> Self {
        let site = Self::new();
        assert!(
            Command::new("cp")
                .arg("-r")
                .arg(datadir)
                .arg(site.datadir())
                .status()
                .unwrap()
                .success()
        );
        site
    }
}

impl Running {
    /// Its anonymous memory in bytes. RSS would count the page cache behind mapped files.
    #[cfg(target_os = "linux")]
    pub fn anonymous_bytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        kib.split_whitespace().next().unwrap().parse::<u64>().unwrap() * 1024
    }
}
