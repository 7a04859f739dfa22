//! The states that are measured, built once and kept.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::child::{measure, reknit, worker};

/// geth's default for mainnet, and more than the whole state.
pub const GETH_CACHE_MIB: &str = "4096";
const GETH_MODULE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/geth");
const GENESIS: &str = r#"{"config": {"chainId": 1337, "terminalTotalDifficulty": 0},
    "gasLimit": "0x1000000", "difficulty": "0x0", "alloc": {}}"#;

pub struct Fixtures {
    dir: PathBuf,
    pub accounts: u64,
    pub seed: u8,
}

pub struct State {
    pub datadir: PathBuf,
    pub root: String,
    pub nodes: u64,
}

impl State {
    pub fn size(&self) -> String {
        format!("{:.0}M nodes", self.nodes as f64 / 1e6)
    }
}

impl Fixtures {
    pub fn new(dir: PathBuf, accounts: u64, seed: u8) -> Result<Self> {
        fs::create_dir_all(&dir)?;
        Ok(Self { dir: dir.canonicalize()?, accounts, seed })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// Builds `name` unless an earlier run finished it, and returns it with what `build` gave.
    pub fn once(
        &self,
        name: &str,
        build: impl FnOnce(&Path) -> Result<Value>,
    ) -> Result<(PathBuf, Value)> {
        let (path, done) = (self.path(name), self.path(&format!("{name}.done")));
        if !done.exists() {
            eprintln!("building {name}");
            fs::write(&done, build(&self.empty(name)?)?.to_string())?;
        }
        Ok((path, serde_json::from_slice(&fs::read(done)?)?))
    }

    /// A path with nothing at it. Earlier writes are flushed, so that they slow no contestant.
    pub fn empty(&self, name: &str) -> Result<PathBuf> {
        measure(Command::new("rm").arg("-rf").arg(self.path(name)))?;
        measure(&mut Command::new("sync"))?;
        Ok(self.path(name))
    }

    /// A copy of `datadir` to change.
    pub fn copy(&self, datadir: &Path, name: &str) -> Result<PathBuf> {
        measure(Command::new("cp").arg("-r").arg(datadir).arg(self.empty(name)?))?;
        measure(&mut Command::new("sync"))?;
        Ok(self.path(name))
    }

    pub fn state(&self, accounts: u64, changed: u64) -> Result<State> {
        let (datadir, generated) =
            self.once(&format!("state-{accounts}-{changed}"), |datadir| {
                let sizes = [format!("--accounts={accounts}"), format!("--changed={changed}")];
                Ok(measure(reknit(datadir, ["dev", "generate", "--seed=1"]).args(sizes))?.result)
            })?;
        let root = generated["root"].as_str().context("no root")?.into();
        Ok(State { datadir, root, nodes: generated["nodes"].as_u64().context("no count")? })
    }

    /// `state` as a file for `geth db import`.
    pub fn dump(&self, state: &State) -> Result<PathBuf> {
        let dump = |file: &Path| {
            Ok(measure(worker("dump", &state.datadir, &state.root)?.arg(file))?.result)
        };
        Ok(self.once(&format!("dump-{}", state.nodes), dump)?.0)
    }

    /// `geth` or `compare` from the interop module, built with cgo as geth's releases are.
    pub fn go_program(&self, name: &str) -> Result<Command> {
        let (programs, _) = self.once("go", |out| {
            let out = format!("{}/", out.display());
            let packages = ["./cmd/compare", "github.com/ethereum/go-ethereum/cmd/geth"];
            Ok(measure(
                Command::new("go").args(["-C", GETH_MODULE, "build", "-o", &out]).args(packages),
            )?
            .result)
        })?;
        Ok(Command::new(programs.join(name)))
    }

    pub fn geth(&self, datadir: &Path, arguments: &[&str]) -> Result<Command> {
        let mut geth = self.go_program("geth")?;
        geth.args(["--cache", GETH_CACHE_MIB, "--state.scheme=hash", "--datadir"])
            .arg(datadir)
            .args(arguments);
        Ok(geth)
    }

    /// A geth data directory that holds `state`, compacted.
    pub fn geth_datadir(&self, state: &State) -> Result<PathBuf> {
        let built = self.once(&format!("geth-{}", state.nodes), |datadir| {
            fs::write(self.path("genesis.json"), GENESIS)?;
            measure(self.geth(datadir, &["init"])?.arg(self.path("genesis.json")))?;
            measure(self.geth(datadir, &["db", "import"])?.arg(self.dump(state)?))?;
            measure(&mut self.geth(datadir, &["db", "compact"])?).map(|_| Value::Null)
        });
        Ok(built?.0)
    }
}

/// A Go program that writes a fixture. It is not timed, so it is built as the interop tests build
/// theirs, and shares their compiled packages.
pub fn go_writer(name: &str) -> Command {
    let mut writer = Command::new("go");
    writer.env("CGO_ENABLED", "0").args(["-C", GETH_MODULE, "run", &format!("./cmd/{name}")]);
    writer
}

/// Reads every file into the page cache.
pub fn warm(dir: &Path) -> Result<()> {
    for_each_file(dir, &["of=/dev/null", "bs=1M"])
}

/// Drops every file from the page cache.
pub fn chill(dir: &Path) -> Result<()> {
    measure(&mut Command::new("sync"))?;
    for_each_file(dir, &["iflag=nocache", "count=0"])
}

fn for_each_file(dir: &Path, dd: &[&str]) -> Result<()> {
    let exec = ["-type", "f", "-exec", "dd", "status=none", "if={}"];
    measure(Command::new("find").arg(dir).args(exec).args(dd).arg(";")).map(drop)
}
