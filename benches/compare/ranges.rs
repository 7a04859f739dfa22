//! A whole state from one real geth into an empty store: by ranges, node by node, and by geth.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::child::{Sample, measure};
use crate::contest::{counted, interleave};
use crate::fixtures::{Fixtures, warm};
use crate::geth_node::GethNode;
use crate::relay::relay;
use crate::report::{Row, Series};

pub fn from_geth(fixtures: &Fixtures, runs: usize, round_trip_ms: u64) -> Result<Vec<Row>> {
    let Some(baseline) = std::env::var_os("REKNIT_BASELINE") else {
        eprintln!("skipped: REKNIT_BASELINE names no reknit that heals node by node");
        return Ok(Vec::new());
    };
    let course = Course::new(fixtures, Duration::from_millis(round_trip_ms))?;
    let megabytes: [RefCell<Series>; 3] = Default::default();
    let run = |index: usize, contestant: &dyn Fn(&str) -> Result<Sample>| {
        let (sample, bytes) = course.run(contestant)?;
        megabytes[index].borrow_mut().values.push(bytes as f64 / 1e6);
        Ok(sample)
    };
    let [ours, by_nodes, geth] = interleave(
        runs,
        [
            &|| run(0, &|peer| course.heal(env!("CARGO_BIN_EXE_reknit").as_ref(), peer)),
            &|| run(1, &|peer| course.heal(&baseline, peer)),
            &|| run(2, &|peer| course.snap_sync(peer)),
        ],
    )?;
    let [our_bytes, node_bytes, geth_bytes] = megabytes.map(RefCell::into_inner);
    let time = format!("Heal from geth at {round_trip_ms} ms");
    let bytes = format!("Bytes of that heal at {round_trip_ms} ms");
    Ok(vec![
        Row::new(&time, &ours, "node by node", &by_nodes, 2.0),
        Row::new(&time, &ours, "geth's snap sync", &geth, 1.0),
        Row::new(&bytes, &our_bytes, "node by node", &node_bytes, 2.0).in_unit("MB"),
        Row::new(&bytes, &our_bytes, "geth's snap sync", &geth_bytes, 1.0).in_unit("MB"),
    ])
}

/// What all contestants have to do.
struct Course<'a> {
    fixtures: &'a Fixtures,
    folder: PathBuf,
    /// The root, the count of nodes and the head's hash.
    chain: Value,
    round_trip: Duration,
}

impl<'a> Course<'a> {
    fn new(fixtures: &'a Fixtures, round_trip: Duration) -> Result<Self> {
        // By default a million, which have 3.3M nodes.
        let accounts = fixtures.accounts * 2 / 7;
        let (folder, chain) = fixtures.once(&format!("sync-{accounts}"), |folder| {
            let module = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/geth");
            let mut writer = Command::new("go");
            writer.args(["-C", module, "run", "./cmd/syncpair", &format!("-accounts={accounts}")]);
            Ok(measure(writer.arg(folder))?.result)
        })?;
        Ok(Self { fixtures, folder, chain, round_trip })
    }

    /// Gives `contestant` the enode of a geth that has just started, and counts the bytes.
    fn run(&self, contestant: &dyn Fn(&str) -> Result<Sample>) -> Result<(Sample, u64)> {
        let datadir = self.folder.join("server");
        warm(&datadir)?;
        let server = GethNode::start(self.fixtures, &datadir, "full")?;
        let info = server.call("admin_nodeInfo", json!([]))?;
        let port = info["ports"]["listener"].as_u64().context("no port")?.try_into()?;
        let (key, _) =
            info["enode"].as_str().and_then(|url| url.split_once('@')).context("no key")?;

        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let enode = format!("{key}@{}", listener.local_addr()?);
        let carried = Arc::new(AtomicU64::new(0));
        let (round_trip, counter) = (self.round_trip, carried.clone());
        let (_running, ended) = oneshot::channel::<()>();
        let relay = async move {
            tokio::select! {
                failed = relay(listener.try_into()?, port, round_trip, counter) => failed,
                _ = ended => Ok(()),
            }
        };
        std::thread::spawn(|| actix_rt::System::new().block_on(relay));
        let sample = contestant(&enode)?;
        Ok((sample, carried.load(Ordering::Relaxed)))
    }

    /// Timed from start to exit. A walk of the result then has to find every node.
    fn heal(&self, binary: &OsStr, peer: &str) -> Result<Sample> {
        let datadir = self.fixtures.empty("scratch")?;
        let root = self.chain["root"].as_str().context("no root")?;
        let reknit = |words: &[&str]| {
            let mut command = Command::new(binary);
            measure(command.arg("--json").arg("--datadir").arg(&datadir).args(words))
        };
        let began = Instant::now();
        let sample = reknit(&["heal", "--root", root, "--peer", peer])?;
        let seconds = began.elapsed().as_secs_f64();
        let nodes = self.chain["nodes"].as_u64().context("no count")?;
        counted(reknit(&["state", "verify"])?, "nodes_read", nodes)?;
        Ok(Sample { seconds, ..sample })
    }

    /// Timed by geth's own log, for the state alone: not its start, the blocks or its exit.
    fn snap_sync(&self, peer: &str) -> Result<Sample> {
        let datadir = self.fixtures.copy(&self.folder.join("client"), "scratch")?;
        let mut geth = GethNode::start(self.fixtures, &datadir, "snap")?;
        geth.call("admin_addPeer", json!([peer]))?;
        // `--synctarget` refuses to snap sync, so this stands in for a consensus client.
        let head = &self.chain["head"];
        let none = format!("0x{:064}", 0);
        let choice =
            json!({"headBlockHash": head, "safeBlockHash": none, "finalizedBlockHash": none});
        geth.wait_until(|geth| {
            geth.call("engine_forkchoiceUpdatedV1", json!([choice, null]))?;
            Ok(geth.log()?.contains("Forkchoice requested sync"))
        })?;
        geth.wait_until(|geth| {
            Ok(geth.call("eth_getBlockByNumber", json!(["latest", false]))?["hash"] == *head)
        })?;
        let log = geth.log()?;
        let phases: Vec<&str> =
            log.lines().filter(|line| line.contains("phase is completed")).collect();
        ensure!(phases.iter().any(|line| line.contains("State sync")), "no snap sync in:\n{log}");
        let seconds = phases.into_iter().map(elapsed).sum::<Result<f64>>()?;
        Ok(Sample { seconds, peak_anon_bytes: geth.peak_anon_bytes, result: Value::Null })
    }
}

fn elapsed(line: &str) -> Result<f64> {
    let (_, time) = line.split_once("elapsed=").context("no time")?;
    let time = time.trim().trim_matches('"').replace('µ', "u");
    Ok(humantime::parse_duration(&time)?.as_secs_f64())
}
