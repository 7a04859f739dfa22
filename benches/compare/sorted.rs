//! `reknit check` on a client's hash-keyed database that is never in the page cache.

use std::cell::RefCell;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::check::timed;
use crate::child::{Sample, measure, reknit, worker};
use crate::contest::interleave;
use crate::evictor::without_page_cache;
use crate::fixtures::{Fixtures, State};
use crate::report::{Row, Series};

pub fn geth(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let accounts = fixtures.accounts * 6 / 7;
    let (datadir, written) = fixtures.once(&format!("hash-{accounts}"), |datadir| {
        let module = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/geth");
        let mut writer = Command::new("go");
        writer.args(["-C", module, "run", "./cmd/fixture", "-scheme=hash"]);
        Ok(measure(writer.arg(format!("-accounts={accounts}")).arg(datadir))?.result)
    })?;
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

/// The references would take hours, so each reads a sample, and all are compared node for node.
fn compare(fixtures: &Fixtures, name: &str, state: &State, runs: usize) -> Result<Vec<Row>> {
    let database = &state.datadir;
    let [sorted_calls, unsorted_calls, serial_calls] = [(); 3].map(|()| RefCell::default());
    let per_node = |sample: Sample, calls: &RefCell<Series>| {
        let nodes = sample.result["nodes_read"].as_f64().context("no count")?;
        eprintln!("read {nodes} nodes in {:.1} s", sample.seconds);
        calls.borrow_mut().values.push(sample.usage.read_calls as f64 * 1e3 / nodes);
        Ok(Sample { seconds: sample.seconds * 1e6 / nodes, ..sample })
    };
    let sorted = || {
        let mut check = reknit(&fixtures.empty("scratch")?, ["check"]);
        let mut sample = without_page_cache(database, || timed(check.arg(database)))?;
        // In a large state a check forgets shared tries and reads them again, which earns nothing.
        let nodes_read = sample.result["nodes_read"].as_u64().context("no count")?;
        ensure!(nodes_read >= state.nodes, "{}", sample.result);
        sample.result["nodes_read"] = state.nodes.into();
        per_node(sample, &sorted_calls)
    };
    let unsorted = || {
        let mut walk = worker("unsorted-sample", database, &state.root)?;
        walk.arg(fixtures.empty("scratch")?);
        per_node(without_page_cache(database, || measure(&mut walk))?, &unsorted_calls)
    };
    let serial = || {
        let mut walk = worker("serial-sample", database, &state.root)?;
        per_node(without_page_cache(database, || measure(&mut walk))?, &serial_calls)
    };
    let [sorted, unsorted, serial] = interleave(runs, [&sorted, &unsorted, &serial])?;
    let work = format!("Uncached check of {name}");
    let (sorted_calls, unsorted_calls) = (sorted_calls.take(), unsorted_calls.take());
    Ok(vec![
        Row::new(&work, &sorted_calls, "unsorted levels", &unsorted_calls, 20.0)
            .in_unit("reads for 1,000 nodes"),
        Row::new(&work, &sorted, "a serial depth-first walk", &serial, 10.0).in_unit("µs a node"),
        Row::new(&work, &sorted, "unsorted levels' time", &unsorted, 1.0).in_unit("µs a node"),
    ])
}
