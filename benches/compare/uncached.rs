//! `reknit check` on a client's hash-keyed database that is never in the page cache.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::check::{memory_row, timed, write_database};
use crate::child::{Sample, measure, reknit, worker};
use crate::contest::interleave;
use crate::evictor::without_page_cache;
use crate::fixtures::{Fixtures, State};
use crate::report::Row;

pub fn geth(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let accounts = fixtures.accounts * 6 / 7;
    let flags = ["-scheme=hash".to_owned(), format!("-accounts={accounts}")];
    let (datadir, written) = write_database(fixtures, &format!("hash-{accounts}"), &flags)?;
    compare(
        fixtures,
        "geth's hash scheme",
        &state(&datadir.join("geth/chaindata"), &written)?,
        runs,
    )
}

#[cfg(feature = "rocksdb")]
pub fn fukuii(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let accounts = fixtures.accounts.to_string();
    let (datadir, written) = fixtures.once(&format!("fukuii-{accounts}"), |datadir| {
        Ok(measure(&mut worker("write-fukuii", datadir, &accounts)?)?.result)
    })?;
    compare(fixtures, "Fukuii's RocksDB", &state(&datadir.join("rocksdb"), &written)?, runs)
}

fn state(database: &Path, written: &Value) -> Result<State> {
    let root = written["root"].as_str().context("no root")?.into();
    let nodes = written["nodes"].as_u64().context("no count")?;
    Ok(State { datadir: database.to_owned(), root, nodes })
}

/// The serial walk would take hours, so it reads a sample, and the two are compared node for node.
fn compare(fixtures: &Fixtures, name: &str, state: &State, runs: usize) -> Result<Vec<Row>> {
    let database = &state.datadir;
    let per_node = |sample: Sample, nodes: u64| {
        eprintln!("read {nodes} nodes in {:.1} s", sample.seconds);
        Sample { seconds: sample.seconds * 1e6 / nodes as f64, ..sample }
    };
    let nodes_read = |sample: &Sample| sample.result["nodes_read"].as_u64().context("no count");
    let check = || {
        let mut check = reknit(&fixtures.empty("scratch")?, ["check"]);
        let sample = without_page_cache(database, || timed(check.arg(database)))?;
        // A node is stored once, where a fixture may count it at each place.
        let nodes = nodes_read(&sample)?.min(state.nodes);
        ensure!(nodes > state.nodes / 100 * 99, "{}", sample.result);
        Ok(per_node(sample, nodes))
    };
    let serial = || {
        let mut walk = worker("serial-sample", database, &state.root)?;
        let sample = without_page_cache(database, || measure(&mut walk))?;
        nodes_read(&sample).map(|nodes| per_node(sample, nodes))
    };
    let [check, serial] = interleave(runs, [&check, &serial])?;
    let work = format!("Uncached check of {name}");
    Ok(vec![
        Row::new(&work, &check, "a serial depth-first walk", &serial, 10.0).in_unit("µs a node"),
        memory_row(name, &check),
    ])
}
