//! What is compared with what.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::Value;

use crate::child::{Peers, Sample, measure, measure_exit, reknit, worker};
use crate::contest::{counted, interleave};
use crate::fixtures::{Fixtures, GETH_CACHE_MIB, State, chill, warm};
use crate::report::{Row, Series};
use crate::{besu, chain, check, cosmos, harms, kills, ranges, uncached, unflushed, whole_node};

const HOLES: u64 = 1000;

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Group {
    Check,
    CheckBesideGeth,
    ColdCheck,
    ScaleCheck,
    Chain,
    ChainRepair,
    Journal,
    Logs,
    Repair,
    PathHarms,
    HashHarms,
    LargeContract,
    WholeNode,
    Cosmos,
    Besu,
    Walk,
    Verify,
    ColdWalk,
    UncachedGeth,
    #[cfg(feature = "rocksdb")]
    UncachedRocks,
    Heal,
    Network,
    Ranges,
    DistantRanges,
    Kills,
    Holes,
    Pivot,
    ScaleWalk,
    ScaleHeal,
    Evidence,
}

fn walk(state: &State, prepare: fn(&Path) -> Result<()>) -> Result<Sample> {
    prepare(&state.datadir)?;
    counted(measure(&mut reknit(&state.datadir, ["state", "verify"]))?, "nodes_read", state.nodes)
}

fn geth_walk(
    fixtures: &Fixtures,
    state: &State,
    prepare: fn(&Path) -> Result<()>,
) -> Result<Sample> {
    let datadir = fixtures.geth_datadir(state)?;
    prepare(&datadir)?;
    let sample =
        measure(&mut fixtures.geth(&datadir, &["snapshot", "traverse-rawstate", &state.root])?)?;
    ensure!(sample.result.as_str().is_some_and(|log| log.contains("State is complete")));
    Ok(sample)
}

fn heal_from_peers(fixtures: &Fixtures, state: &State, round_trip_ms: u64) -> Result<Sample> {
    warm(&state.datadir)?;
    let peers = Peers::start(&state.datadir, round_trip_ms)?;
    let mut heal = reknit(&fixtures.empty("scratch")?, ["heal", "--root", &state.root]);
    counted(measure(heal.args(&peers.arguments))?, "nodes_healed", state.nodes)
}

impl Group {
    pub fn run(self, fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
        let main_state = || fixtures.state(fixtures.accounts, 0);
        match self {
            Self::Check => check::beside_the_limit(fixtures, runs),
            Self::CheckBesideGeth => check::beside_geth(fixtures, runs),
            Self::ColdCheck => check::cold(fixtures, runs),
            Self::ScaleCheck => check::scale(fixtures, runs),
            Self::Chain => chain::beside_the_limit(fixtures, runs),
            Self::ChainRepair => chain::bad_sector(fixtures, runs),
            Self::Journal => unflushed::journal(fixtures, runs),
            Self::Logs => unflushed::logs(fixtures, runs),
            Self::WholeNode => whole_node::beyond_memory(fixtures, runs),
            Self::Besu => besu::beside_geth_and_rocksdb(fixtures, runs),
            Self::Cosmos => cosmos::beside_the_exporter(fixtures, runs),
            Self::Repair => check::repair(fixtures, runs),
            Self::PathHarms => harms::path_scheme(fixtures, runs),
            Self::HashHarms => harms::hash_scheme(fixtures, runs),
            Self::LargeContract => harms::large_contract(fixtures, runs),
            Self::Walk => warm_walk(fixtures, &main_state()?, runs),
            Self::Verify => verify(&main_state()?, runs),
            Self::ColdWalk => {
                let state = &main_state()?;
                let [ours, geth] = interleave(
                    runs,
                    [&|| walk(state, chill), &|| geth_walk(fixtures, state, chill)],
                )?;
                Ok(vec![Row::new("Cold walk", &ours, "geth", &geth, 3.0)])
            }
            Self::UncachedGeth => uncached::geth(fixtures, runs),
            #[cfg(feature = "rocksdb")]
            Self::UncachedRocks => uncached::fukuii(fixtures, runs),
            Self::Heal => heal(fixtures, &main_state()?, runs),
            Self::Network => {
                let state = &main_state()?;
                let heal = |round_trip_ms| move || heal_from_peers(fixtures, state, round_trip_ms);
                let [far, near] = interleave(runs, [&heal(100), &heal(0)])?;
                Ok(vec![Row::new("Heal over libp2p at 100 ms", &far, "no delay", &near, 0.5)])
            }
            Self::Ranges => ranges::from_geth(fixtures, runs, 0),
            Self::DistantRanges => ranges::from_geth(fixtures, runs, 100),
            Self::Kills => kills::lost_work(fixtures, &main_state()?, runs),
            Self::Holes => holes(fixtures, &main_state()?, runs),
            Self::Pivot => pivot(fixtures, runs),
            Self::ScaleWalk => scale_walk(fixtures, runs),
            Self::ScaleHeal => scale_heal(fixtures, runs),
            Self::Evidence => evidence(),
        }
    }
}

fn reference_walk(name: &str, state: &State) -> Result<Sample> {
    warm(&state.datadir)?;
    counted(measure(&mut worker(name, &state.datadir, &state.root)?)?, "nodes", state.nodes)
}

fn warm_walk(fixtures: &Fixtures, state: &State, runs: usize) -> Result<Vec<Row>> {
    let serial = || reference_walk("serial-walk", state);
    let [ours, geth, serial] =
        interleave(runs, [&|| walk(state, warm), &|| geth_walk(fixtures, state, warm), &serial])?;
    Ok(vec![
        Row::new("Warm walk", &ours, "geth", &geth, 5.0),
        Row::new("Warm walk", &ours, "a serial depth-first walk", &serial, 2.0),
    ])
}

fn verify(state: &State, runs: usize) -> Result<Vec<Row>> {
    const BARE: &str = "bare get, keccak and decode";
    let cpu_seconds: [std::cell::RefCell<Series>; 2] = Default::default();
    let note = |index: usize, sample: Sample| {
        cpu_seconds[index].borrow_mut().values.push(sample.usage.cpu_seconds);
        Ok(sample)
    };
    let bare = || note(1, reference_walk("bare-walk", state)?);
    let [ours, bare] = interleave(runs, [&|| note(0, walk(state, warm)?), &bare])?;
    let [our_cpu, bare_cpu] = cpu_seconds.map(std::cell::RefCell::into_inner);
    Ok(vec![
        Row::new("Warm walk", &ours, BARE, &bare, 0.8),
        Row::new("CPU time of that walk", &our_cpu, BARE, &bare_cpu, 0.8),
    ])
}

fn heal(fixtures: &Fixtures, state: &State, runs: usize) -> Result<Vec<Row>> {
    let dump = fixtures.dump(state)?;
    let tracing = std::cell::RefCell::new(Series::default());
    let ours = || {
        let sample = measure(
            worker("heal-from-memory", &fixtures.empty("scratch")?, &state.root)?.arg(&dump),
        )?;
        tracing.borrow_mut().values.extend(sample.result["tracing_seconds"].as_f64());
        counted(sample, "nodes", state.nodes)
    };
    let geth = || {
        let mut sync = fixtures.go_program("compare")?;
        measure(
            sync.arg(&dump).arg(&state.root).arg(fixtures.empty("scratch")?).arg(GETH_CACHE_MIB),
        )
    };
    let [ours, geth] = interleave(runs, [&ours, &geth])?;
    Ok(vec![
        Row::new("Heal into an empty store", &ours, "geth", &geth, 1.5),
        Row::new("Tracing while switched off", &tracing.into_inner(), "that heal", &ours, 50.0),
    ])
}

fn holes(fixtures: &Fixtures, state: &State, runs: usize) -> Result<Vec<Row>> {
    let name = format!("holes-{}", state.nodes);
    let (damaged, _) = fixtures.once(&name, |_| {
        let datadir = fixtures.copy(&state.datadir, &name)?;
        measure(&mut reknit(&datadir, ["dev", "damage", "--seed=1", &format!("--drop={HOLES}")]))?;
        // This leaves a finished walk and its frontier.
        Ok(measure_exit(&mut reknit(&datadir, ["state", "verify"]), 3)?.result)
    })?;
    let heal = |flags: &[&str]| {
        let (peers, datadir) =
            (Peers::start(&state.datadir, 0)?, fixtures.copy(&damaged, "scratch")?);
        warm(&datadir)?;
        let mut heal = reknit(&datadir, ["heal", "--root", &state.root]);
        counted(measure(heal.args(flags).args(&peers.arguments))?, "nodes_healed", HOLES)
    };
    let [walk, rescan, restart] =
        interleave(runs, [&|| walk(state, warm), &|| heal(&["--rescan"]), &|| heal(&[])])?;
    Ok(vec![
        Row::new("Walk and heal 1,000 holes", &rescan, "the walk alone", &walk, 1.0 / 1.2),
        Row::new("Restart with 1,000 holes known", &restart, "the walk", &walk, 50.0),
    ])
}

fn pivot(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let old = fixtures.state(fixtures.accounts, 0)?;
    let new = fixtures.state(fixtures.accounts, 1000)?;
    let run = |moment: &str| {
        let datadir = fixtures.copy(&old.datadir, "scratch")?;
        warm(&datadir)?;
        warm(&new.datadir)?;
        let mut pivot = worker("move-pivot", &datadir, &old.root)?;
        let sample = measure(pivot.arg(&new.datadir).arg(&new.root).arg(moment))?;
        eprintln!("{moment}: {}", sample.result);
        Ok::<_, anyhow::Error>(sample)
    };
    let move_alone = |sample: Sample| {
        let seconds = sample.result["move_seconds"].as_f64().context("no time")?;
        Ok(Sample { seconds, ..sample })
    };
    let whole_runs = std::cell::RefCell::new(Series::default());
    let at_longest_queue = || {
        let sample = run("at-longest-queue")?;
        whole_runs.borrow_mut().push(&sample);
        move_alone(sample)
    };
    let after_walk = || move_alone(run("after-walk")?);
    let [still, after, during] =
        interleave(runs, [&|| run("never"), &after_walk, &at_longest_queue])?;
    Ok(vec![
        Row::new("Pivot move after a walk", &after, "the walk", &still, 20.0),
        Row::new("Pivot move at the longest queue", &during, "the walk", &still, 20.0),
        Row::new("Walk with that move", &whole_runs.into_inner(), "the walk", &still, 1.0 / 1.05),
    ])
}

fn scale_walk(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let large = &fixtures.state(fixtures.accounts * 5, 0)?;
    let small = &fixtures.state(fixtures.accounts / 2, 0)?;
    let [slow, fast] = interleave(runs, [&|| walk(large, warm), &|| walk(small, warm)])?;
    Ok(vec![growth("Walk", (large, &slow), (small, &fast), 1.5)])
}

fn scale_heal(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let large = &fixtures.state(fixtures.accounts * 5, 0)?;
    let small = &fixtures.state(fixtures.accounts, 0)?;
    let heal = |state| move || heal_from_peers(fixtures, state, 0);
    let [fast, slow] = interleave(runs, [&heal(small), &heal(large)])?;
    let memory = |state: &State, series: &Series| {
        Row::memory(
            &format!("Memory of a heal of {}", state.size()),
            series,
            ranges::HEAL_MEMORY_MB,
        )
    };
    let time = growth("Heal", (large, &slow), (small, &fast), 1.3);
    Ok(vec![time, memory(small, &fast), memory(large, &slow)])
}

/// The time for each node should grow by no more than `limit`.
fn growth(work: &str, large: (&State, &Series), small: (&State, &Series), limit: f64) -> Row {
    let per_node = |(state, series): (&State, &Series)| series.scaled(1e6 / state.nodes as f64);
    let work = format!("{work} of {}", large.0.size());
    Row::new(&work, &per_node(large), &small.0.size(), &per_node(small), 1.0 / limit)
        .in_unit("µs a node")
}

/// The evidence crate has its own benchmark, with the same method.
fn evidence() -> Result<Vec<Row>> {
    let output = Command::new(env!("CARGO"))
        .args(["bench", "--bench", "evidence", "--", "--json"])
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let row = |(line, target): (serde_json::Result<Value>, f64)| {
        let line = line?;
        let peak_anon_bytes = line["peak_anon_bytes"].as_u64().unwrap_or(0);
        let series = |field: &str| {
            serde_json::from_value(line[field].clone())
                .map(|values| Series { values, peak_anon_bytes })
        };
        let text = |field: &str| line[field].as_str().unwrap_or_default();
        Ok(Row::new(
            text("work"),
            &series("reknit_seconds")?,
            text("reference"),
            &series("reference_seconds")?,
            target,
        ))
    };
    // The first line is the flood, which has no reference.
    lines.inspect(|line| eprintln!("{line:?}")).skip(1).zip([0.75, 0.5]).map(row).collect()
}
