//! What geth has not yet written to its tables: the path scheme's journal, and the engine's logs.

use std::num::NonZero;
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, ensure};

use crate::chain::repair_and_undo;
use crate::check::{MEMORY_LIMIT_MB, memory_row, timed, timed_exit, write_database};
use crate::child::reknit;
use crate::contest::counted;
use crate::costs::{Cost, costs_of};
use crate::fixtures::{Fixtures, warm};
use crate::report::Row;

/// With the default size, the journal and the longer logs each have about 400 MiB.
const ACCOUNTS_PER_MIB: u64 = 8750;
const FAULTS: u64 = 100;

/// A check and a repair of a state that lacks a few values, below a journal of mainnet's size.
pub fn journal(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let (accounts, mib) = (fixtures.accounts * 4 / 7, fixtures.accounts / ACCOUNTS_PER_MIB);
    let flags =
        [format!("-accounts={accounts}"), format!("-faults={FAULTS}"), format!("-journal={mib}")];
    let (datadir, _) = write_database(fixtures, &format!("journal-{accounts}"), &flags)?;
    let check = || {
        let mut check = reknit(&fixtures.empty("scratch")?, ["check"]);
        warm(&datadir)?;
        let sample = timed_exit(check.arg(&datadir), 3)?;
        ensure!(sample.result["chain"]["journal"] == "usable", "{}", sample.result);
        Ok(sample)
    };
    let [check, repair] = costs_of(runs, [&check, &|| repair_and_undo(fixtures, &datadir, None)])?;

    let megabytes = datadir.join("geth/triedb/merkle.journal").metadata()?.len() / 1_000_000;
    let size = format!("a journal of {megabytes} MB");
    let (checking, repairing) = (format!("Check of {size}"), format!("Repair below {size}"));
    let cores = thread::available_parallelism().map_or(1, NonZero::get) as f64;
    Ok(vec![
        memory_row(&size, &check.time),
        Row::memory(&format!("{repairing}, memory"), &repair.time, MEMORY_LIMIT_MB),
        Row::new(&checking, &check.time, "its CPU time", &check.of(Cost::Cpu), 0.75 * cores),
        Cost::Cpu.row(&repairing, &repair, "the check alone", &check, 1.0 / 1.3),
        Cost::Bytes.row(&repairing, &repair, "the check alone", &check, 1.0 / 1.3),
    ])
}

/// One state with short unflushed logs, and with ten times as much in them.
pub fn logs(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let (accounts, mib) = (fixtures.accounts * 2 / 5, fixtures.accounts / ACCOUNTS_PER_MIB);
    let database = |mib: u64| {
        let flags = [format!("-accounts={accounts}"), format!("-logs={mib}")];
        write_database(fixtures, &format!("logs-{accounts}-{mib}"), &flags)
    };
    let ((long, written), (short, _)) = (database(mib)?, database(mib / 10)?);
    let nodes = written["nodes"].as_u64().context("no count")?;
    let check = |datadir: &Path| {
        let mut check = reknit(&fixtures.empty("scratch")?, ["check"]);
        warm(datadir)?;
        counted(timed(check.arg(datadir))?, "nodes_read", nodes)
    };
    let [long, short] = costs_of(runs, [&|| check(&long), &|| check(&short)])?;
    let size = format!("{mib} MiB of logs");
    let row = |cost: Cost, target| {
        cost.row(&format!("Check with {size}"), &long, "a tenth of them", &short, target)
    };
    Ok(vec![row(Cost::ReadCalls, 0.1), row(Cost::Cpu, 0.5), memory_row(&size, &long.time)])
}
