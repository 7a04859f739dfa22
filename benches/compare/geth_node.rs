//! A running geth that listens on loopback alone, and its calls over IPC.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::child::anonymous_bytes;
use crate::fixtures::{Fixtures, GETH_CACHE_MIB};

const PATIENCE: Duration = Duration::from_secs(1800);

/// It is killed when dropped.
pub struct GethNode {
    process: Child,
    /// Its socket, settings and log.
    folder: TempDir,
    pub peak_anon_bytes: u64,
}

impl GethNode {
    pub fn start(fixtures: &Fixtures, datadir: &Path, sync_mode: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let config = folder.path().join("geth.toml");
        // --port would bind every interface.
        std::fs::write(&config, "[Node.P2P]\nListenAddr = \"127.0.0.1:0\"\n")?;
        let mut geth = fixtures.go_program("geth")?;
        geth.arg("--config").arg(config).arg("--datadir").arg(datadir);
        geth.arg("--ipcpath").arg(folder.path().join("ipc"));
        geth.args(["--cache", GETH_CACHE_MIB, "--syncmode", sync_mode, "--networkid=1337"]);
        geth.args(["--nodiscover", "--nat=none", "--netrestrict=127.0.0.0/8", "--authrpc.port=0"]);
        let process = geth.stderr(std::fs::File::create(folder.path().join("log"))?).spawn()?;
        let mut node = Self { process, folder, peak_anon_bytes: 0 };
        node.wait_until(|node| Ok(node.call("admin_nodeInfo", json!([])).is_ok()))?;
        Ok(node)
    }

    pub fn call(&self, method: &str, params: Value) -> Result<Value> {
        let mut socket = UnixStream::connect(self.folder.path().join("ipc"))?;
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        writeln!(socket, "{request}")?;
        let mut line = String::new();
        BufReader::new(socket).read_line(&mut line)?;
        let mut reply: Value = serde_json::from_str(&line)?;
        ensure!(reply["error"].is_null(), "{method}: {line}");
        Ok(reply["result"].take())
    }

    pub fn log(&self) -> Result<String> {
        Ok(std::fs::read_to_string(self.folder.path().join("log"))?)
    }

    pub fn wait_until(&mut self, is_reached: impl Fn(&Self) -> Result<bool>) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !is_reached(self)? {
            let may_yet = self.process.try_wait()?.is_none() && Instant::now() < deadline;
            ensure!(may_yet, "geth got no further than this:\n{}", self.log()?);
            let now = anonymous_bytes(self.process.id()).unwrap_or(0);
            self.peak_anon_bytes = self.peak_anon_bytes.max(now);
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }
}

impl Drop for GethNode {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
