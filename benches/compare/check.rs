//! `reknit check` and `reknit repair` on a path-scheme database that geth's own code wrote.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::child::{Sample, measure, measure_exit, reknit};
use crate::contest::{counted, interleave};
use crate::fixtures::{Fixtures, GETH_CACHE_MIB, State, chill, go_writer, warm};
use crate::report::{Row, Series};

pub const MEMORY_LIMIT_MB: f64 = 256.0;
const FAULTS: u64 = 1000;

pub fn beside_the_limit(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let source = std::env::var_os("REKNIT_SWEEP_LIMIT").map(PathBuf::from);
    let Some(source) = source else {
        eprintln!("skipped: REKNIT_SWEEP_LIMIT names no source folder of the bare sweep");
        return Ok(Vec::new());
    };
    let state = &database(fixtures, 1)?;
    let program = bare_sweep(fixtures, &source)?;
    let bare = || {
        warm(&state.datadir)?;
        let sample = timed(Command::new(&program).arg(chaindata(state)).arg("flat"))?;
        counted(counted(sample, "bad_flat", 0)?, "nodes", state.nodes)
    };
    let [ours, bare] = interleave(runs, [&|| check(fixtures, state, warm), &bare])?;
    Ok(vec![Row::new("Check", &ours, "a bare sweep", &bare, 0.7)])
}

pub fn beside_geth(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let state = &database(fixtures, 1)?;
    let geth = |command: &str, verdict: &str| {
        let mut geth = fixtures.go_program("geth")?;
        geth.args(["--cache", GETH_CACHE_MIB, "--datadir"]).arg(&state.datadir);
        warm(&state.datadir)?;
        let sample = timed(geth.args(["snapshot", command]))?;
        ensure!(sample.result.as_str().is_some_and(|log| log.contains(verdict)));
        Ok(sample)
    };
    let [ours, traverse, verify] = interleave(
        runs,
        [
            &|| check(fixtures, state, warm),
            &|| geth("traverse-rawstate", "State is complete"),
            &|| geth("verify-state", "Verified the state"),
        ],
    )?;
    Ok(vec![
        Row::new("Check", &ours, "geth's traverse-rawstate", &traverse, 30.0),
        Row::new("Check", &ours, "geth's verify-state", &verify, 1.0),
    ])
}

pub fn cold(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let state = &database(fixtures, 1)?;
    let read = || {
        chill(&state.datadir)?;
        // Only tables: most of the logs are stale, kept for reuse, and a check skips them.
        let each_file =
            ["-name", "*.sst", "-exec", "sh", "-c", r#"cat "$@" >/dev/null"#, "sh", "{}", "+"];
        timed(Command::new("find").arg(chaindata(state)).args(each_file))
    };
    let [cold, warm, read] = interleave(
        runs,
        [&|| check(fixtures, state, chill), &|| check(fixtures, state, warm), &read],
    )?;
    let (slower, name) = match warm.median() > read.median() {
        true => (warm, "the warm check"),
        false => (read, "reading the tables"),
    };
    Ok(vec![Row::new("Cold check", &cold, name, &slower, 0.6)])
}

pub fn scale(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let (large, small) = (&database(fixtures, 5)?, &database(fixtures, 1)?);
    let [slow, fast] =
        interleave(runs, [&|| check(fixtures, large, warm), &|| check(fixtures, small, warm)])?;
    let per_node = |series: &Series, state: &State| series.scaled(1e6 / state.nodes as f64);
    let work = format!("Check of {}", large.size());
    let time =
        Row::new(&work, &per_node(&slow, large), &small.size(), &per_node(&fast, small), 1.0 / 1.2);
    Ok(vec![
        time.in_unit("µs a node"),
        memory_row(&small.size(), &fast),
        memory_row(&large.size(), &slow),
    ])
}

pub fn memory_row(size: &str, series: &Series) -> Row {
    Row::memory(&format!("Memory of a check of {size}"), series, MEMORY_LIMIT_MB)
}

pub fn repair(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let state = &damaged_database(fixtures, 1, FAULTS)?;
    let command = |words: &[&str]| {
        let mut command = reknit(&fixtures.empty("scratch")?, words.iter().copied());
        command.arg(&state.datadir);
        warm(&state.datadir).map(|()| command)
    };
    let repair = || {
        let sample = timed(&mut command(&["repair", "--yes"])?)?;
        measure(&mut command(&["repair", "--undo", "--yes"])?)?;
        let written = |kind: &str| sample.result["written"][kind].as_u64().unwrap_or(0);
        ensure!(written("nodes") + written("flat") == FAULTS, "{}", sample.result);
        Ok(sample)
    };
    let check = || timed_exit(&mut command(&["check"])?, 3);
    let [repair, check] = interleave(runs, [&repair, &check])?;
    Ok(vec![Row::new(
        "Check and repair 1,000 faults",
        &repair,
        "the check alone",
        &check,
        1.0 / 1.3,
    )])
}

pub fn check(
    fixtures: &Fixtures,
    state: &State,
    prepare: fn(&Path) -> Result<()>,
) -> Result<Sample> {
    let mut check = reknit(&fixtures.empty("scratch")?, ["check"]);
    prepare(&state.datadir)?;
    let sample = timed(check.arg(&state.datadir))?;
    ensure!(sample.result["flat_state"] == json!("checked"), "{}", sample.result);
    counted(sample, "nodes_read", state.nodes)
}

/// From start to exit, whatever time the program itself reports.
pub fn timed(command: &mut Command) -> Result<Sample> {
    timed_exit(command, 0)
}

pub fn timed_exit(command: &mut Command, exit_code: i32) -> Result<Sample> {
    let began = Instant::now();
    let sample = measure_exit(command, exit_code)?;
    Ok(Sample { seconds: began.elapsed().as_secs_f64(), ..sample })
}

/// With about `multiple` times the nodes of the main state.
pub fn database(fixtures: &Fixtures, multiple: u64) -> Result<State> {
    damaged_database(fixtures, multiple, 0)
}

fn damaged_database(fixtures: &Fixtures, multiple: u64, faults: u64) -> Result<State> {
    // The path scheme stores a node once for each place, so fewer accounts give as many.
    let accounts = fixtures.accounts * multiple * 6 / 7;
    let flags = [format!("-accounts={accounts}"), format!("-faults={faults}")];
    let (datadir, written) =
        write_database(fixtures, &format!("check-{accounts}-{faults}"), &flags)?;
    let root = written["root"].as_str().context("no root")?.into();
    Ok(State { datadir, root, nodes: written["nodes"].as_u64().context("no count")? })
}

/// Runs the Go program `fixture` with these flags, once.
pub fn write_database(
    fixtures: &Fixtures,
    name: &str,
    flags: &[String],
) -> Result<(PathBuf, Value)> {
    fixtures
        .once(name, |datadir| Ok(measure(go_writer("fixture").args(flags).arg(datadir))?.result))
}

fn chaindata(state: &State) -> PathBuf {
    state.datadir.join("geth/chaindata")
}

fn bare_sweep(fixtures: &Fixtures, source: &Path) -> Result<PathBuf> {
    let (copy, _) = fixtures.once("sweep-limit", |copy| {
        measure(Command::new("cp").arg("-r").arg(source).arg(copy))?;
        let build = ["build", "--release", "--target-dir", "target"];
        measure(Command::new(env!("CARGO")).args(build).current_dir(copy)).map(|_| Value::Null)
    })?;
    Ok(copy.join("target/release/sweep-limit"))
}
