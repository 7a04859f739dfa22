//! A whole state from one real geth into an empty store: by ranges, node by node, and by geth.

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::child::{Sample, Usage, measure};
use crate::contest::{counted, interleave};
use crate::fixtures::{Fixtures, go_writer, warm};
use crate::geth_node::GethNode;
use crate::relay::relay;
use crate::report::{Row, Series};

pub const HEAL_MEMORY_MB: f64 = 256.0;

pub fn from_geth(fixtures: &Fixtures, runs: usize, round_trip_ms: u64) -> Result<Vec<Row>> {
    let course = Course::new(fixtures, Duration::from_millis(round_trip_ms))?;
    let ours = crate::child::binary;
    let without_ranges = fixtures.path("without-ranges.toml");
    std::fs::write(&without_ranges, "heal.ranges = false")?;
    let by_nodes = || match std::env::var_os("REKNIT_BASELINE") {
        Some(older) => Command::new(older),
        None => {
            let mut command = ours();
            command.arg("--config").arg(&without_ranges);
            command
        }
    };

    let megabytes: [RefCell<Series>; 3] = Default::default();
    let cpu_seconds: [RefCell<Series>; 3] = Default::default();
    let run = |index: usize, contestant: &dyn Fn(&str) -> Result<Lap>| {
        let (lap, bytes) = course.run(contestant)?;
        megabytes[index].borrow_mut().values.push(bytes as f64 / 1e6);
        cpu_seconds[index].borrow_mut().values.push(lap.cpu_seconds);
        let load = std::fs::read_to_string("/proc/loadavg")?;
        eprintln!("{:.1} s of CPU, {bytes} bytes, load average {}", lap.cpu_seconds, load.trim());
        Ok(lap.sample)
    };
    let seconds = interleave(
        runs,
        [
            &|| run(0, &|peer| course.heal(&ours, peer)),
            &|| run(1, &|peer| course.heal(&by_nodes, peer)),
            &|| run(2, &|peer| course.snap_sync(peer)),
        ],
    )?;
    let rows = |work: &str, unit: &str, [ours, by_nodes, geth]: [Series; 3], geth_target: f64| {
        let work = format!("{work} at {round_trip_ms} ms");
        [
            Row::new(&work, &ours, "node by node", &by_nodes, 2.0).in_unit(unit),
            Row::new(&work, &ours, "geth's snap sync", &geth, geth_target).in_unit(unit),
        ]
    };
    let memory = format!("Memory of that heal at {round_trip_ms} ms");
    let memory = Row::memory(&memory, &seconds[0], HEAL_MEMORY_MB);
    let all = [
        rows("Heal from geth", "s", seconds, 1.0),
        rows("CPU time of that heal", "s", cpu_seconds.map(RefCell::into_inner), 2.0),
        rows("Bytes of that heal", "MB", megabytes.map(RefCell::into_inner), 1.0),
    ];
    Ok(all.into_iter().flatten().chain([memory]).collect())
}

struct Lap {
    sample: Sample,
    /// The contestant's own, without the peer's. It suffers less from a busy machine.
    cpu_seconds: f64,
}

/// The CPU time of all child processes that have ended.
fn children_cpu_seconds() -> Result<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let (_, fields) = stat.rsplit_once(") ").context("no name in /proc/self/stat")?;
    let ticks = fields.split(' ').skip(13).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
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
            let mut writer = go_writer("syncpair");
            Ok(measure(writer.arg(format!("-accounts={accounts}")).arg(folder))?.result)
        })?;
        Ok(Self { fixtures, folder, chain, round_trip })
    }

    /// Gives `contestant` the enode of a geth that has just started, and counts the bytes.
    fn run(&self, contestant: &dyn Fn(&str) -> Result<Lap>) -> Result<(Lap, u64)> {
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
        let lap = contestant(&enode)?;
        Ok((lap, carried.load(Ordering::Relaxed)))
    }

    /// Timed from start to exit. A walk of the result then has to find every node.
    fn heal(&self, binary: &dyn Fn() -> Command, peer: &str) -> Result<Lap> {
        let datadir = self.fixtures.empty("scratch")?;
        let root = self.chain["root"].as_str().context("no root")?;
        let reknit = |words: &[&str]| {
            measure(binary().arg("--json").arg("--datadir").arg(&datadir).args(words))
        };
        let cpu_before = children_cpu_seconds()?;
        let began = Instant::now();
        let sample = reknit(&["heal", "--root", root, "--peer", peer])?;
        let seconds = began.elapsed().as_secs_f64();
        let cpu_seconds = children_cpu_seconds()? - cpu_before;
        let nodes = self.chain["nodes"].as_u64().context("no count")?;
        counted(reknit(&["state", "verify"])?, "nodes_read", nodes)?;
        Ok(Lap { sample: Sample { seconds, ..sample }, cpu_seconds })
    }

    /// Timed by geth's own log, for the state alone: not its start, the blocks or its exit. Its
    /// CPU time has the first two of those.
    fn snap_sync(&self, peer: &str) -> Result<Lap> {
        let datadir = self.fixtures.copy(&self.folder.join("client"), "scratch")?;
        let cpu_before = children_cpu_seconds()?;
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
        let (peak_anon_bytes, usage) = (geth.peak_anon_bytes, Usage::default());
        let sample = Sample { seconds, peak_anon_bytes, usage, result: Value::Null };
        drop(geth);
        Ok(Lap { sample, cpu_seconds: children_cpu_seconds()? - cpu_before })
    }
}

fn elapsed(line: &str) -> Result<f64> {
    let (_, time) = line.split_once("elapsed=").context("no time")?;
    let time = time.trim().trim_matches('"').replace('µ', "u");
    Ok(humantime::parse_duration(&time)?.as_secs_f64())
}
