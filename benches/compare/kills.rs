//! What a heal loses when it is killed.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::child::{Peers, Usage, measure, reknit};
use crate::contest::counted;
use crate::fixtures::{Fixtures, State, warm};
use crate::report::{Row, Series};

const KILLS: usize = 3;
/// A kill may lose this many seconds, or this share of the time run if that is more.
const MAX_LOST_SECONDS: f64 = 2.0;
const MAX_LOST_SHARE: f64 = 0.05;
/// The unit in which the system counts CPU time. A smaller loss, or a gain, counts as this.
const TICK_SECONDS: f64 = 0.01;

/// Compares an undisturbed heal with one that is killed after each quarter of that one's CPU time.
/// The loss is all the extra CPU time: starting again, reading the log, and work that is redone.
pub fn lost_work(fixtures: &Fixtures, state: &State, runs: usize) -> Result<Vec<Row>> {
    warm(&state.datadir)?;
    let peers = Peers::start(&state.datadir, 0)?;
    let datadir = fixtures.path("scratch");
    let heal = || {
        let mut heal = reknit(&datadir, ["heal", "--root", &state.root]);
        heal.args(&peers.arguments);
        heal
    };
    let [mut lost, mut limit] = [Series::default(), Series::default()];
    for run in 0..runs {
        fixtures.empty("scratch")?;
        let whole = counted(measure(&mut heal())?, "nodes_healed", state.nodes)?.usage.cpu_seconds;
        let stint = whole / (KILLS + 1) as f64;

        fixtures.empty("scratch")?;
        let killed = (0..KILLS).map(|_| kill_after(&mut heal(), stint)).sum::<Result<f64>>()?;
        let last = measure(&mut heal())?;
        counted(measure(&mut reknit(&datadir, ["state", "verify"]))?, "nodes_read", state.nodes)?;

        let total = killed + last.usage.cpu_seconds;
        let left = last.result["nodes_healed"].as_f64().context("no count")? / state.nodes as f64;
        eprintln!(
            "run {run}: {whole:.2} s of CPU undisturbed, {total:.2} s with {KILLS} kills, \
             which left {:.0}% of the nodes",
            left * 100.0
        );
        lost.values.push(((total - whole) / KILLS as f64).max(TICK_SECONDS));
        lost.peak_anon_bytes = lost.peak_anon_bytes.max(last.peak_anon_bytes);
        limit.values.push(MAX_LOST_SECONDS.max(MAX_LOST_SHARE * stint));
    }
    let work = format!("CPU time that a kill costs a heal of {}", state.size());
    Ok(vec![Row::new(&work, &lost, "the limit", &limit, 1.0)])
}

/// Sends `command` SIGKILL once it has used `cpu_seconds`, and returns what it had used.
fn kill_after(command: &mut Command, cpu_seconds: f64) -> Result<f64> {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let mut used = 0.0;
    while used < cpu_seconds {
        std::thread::sleep(Duration::from_secs_f64(TICK_SECONDS));
        ensure!(child.try_wait()?.is_none(), "{command:?} ended before it could be killed");
        used = Usage::of(child.id()).map_or(used, |usage| usage.cpu_seconds);
    }
    child.kill()?;
    child.wait()?;
    Ok(used)
}
