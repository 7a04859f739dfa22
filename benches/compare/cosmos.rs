//! `reknit check` and `reknit repair` on a Cosmos node, beside IAVL's own exporter.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::check::{memory_row, timed};
use crate::child::{measure, reknit};
use crate::contest::{counted, interleave};
use crate::fixtures::{Fixtures, chill, warm};
use crate::report::Row;

/// A name, the blocks, and the leaves that each adds. A tree has two nodes for each leaf.
const CHAINS: [(&str, u64, u64); 2] = [("1M nodes", 250, 2000), ("10M nodes", 500, 10_000)];
const TARGET: f64 = 20.0;

type Prepare = fn(&Path) -> Result<()>;

pub fn beside_the_exporter(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (size, blocks, leaves) in CHAINS {
        let (home, exported) = fixtures.once(&format!("cosmos-{blocks}-{leaves}"), |home| {
            measure(node(fixtures)?.args(["init", "-grow", &leaves.to_string()]).arg(home))?;
            measure(node(fixtures)?.args(["run", "-until", &blocks.to_string()]).arg(home))?;
            Ok(measure(node(fixtures)?.arg("export").arg(home))?.result)
        })?;
        let nodes = exported["nodes"].as_u64().context("no count")?;
        let run = |words: &[&str], prepare: Prepare| {
            let mut command = reknit(&fixtures.empty("scratch")?, words);
            prepare(&home)?;
            timed(command.arg(&home))
        };
        for (work, prepare) in [("Check", warm as Prepare), ("Cold check", chill)] {
            let ours = || counted(run(&["check"], prepare)?, "nodes_read", nodes);
            let exporter = || {
                prepare(&home)?;
                counted(measure(node(fixtures)?.arg("export").arg(&home))?, "nodes", nodes)
            };
            let [ours, exporter] = interleave(runs, [&ours, &exporter])?;
            let subject = format!("a Cosmos node of {size}");
            rows.push(Row::new(
                &format!("{work} of {subject}"),
                &ours,
                "IAVL's exporter",
                &exporter,
                TARGET,
            ));
            rows.push(memory_row(&subject, &ours));
        }
        let repair = || {
            let damaged = fixtures.copy(&home, "cosmos-damaged")?;
            lose_a_sector(&damaged.join("data/application.db"))?;
            let sample =
                timed(reknit(&fixtures.empty("scratch")?, ["repair", "--yes"]).arg(damaged))?;
            ensure!(sample.result["applied"] == true, "{}", sample.result);
            Ok(sample)
        };
        let [repair, check] = interleave(runs, [&repair, &|| run(&["check"], warm)])?;
        // A repair checks the damaged files, its plan and the new files.
        rows.push(Row::new(
            &format!("Repair of a sector among {size}"),
            &repair,
            "a check",
            &check,
            0.2,
        ));
    }
    Ok(rows)
}

/// In the middle of the newest table of a megabyte or more.
fn lose_a_sector(database: &Path) -> Result<()> {
    let mut tables = Vec::new();
    for entry in fs::read_dir(database)? {
        let (path, length) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?.len())))?;
        if path.extension().is_some_and(|extension| extension == "ldb") && length >= 1 << 20 {
            tables.push((path, length));
        }
    }
    let (table, length) = tables.into_iter().max().context("no table")?;
    Ok(File::options().write(true).open(table)?.write_all_at(&[0; 4096], length / 2)?)
}

fn node(fixtures: &Fixtures) -> Result<Command> {
    let (program, _) = fixtures.once("cosmos-node", |program| {
        let module = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/cosmos");
        let mut build = Command::new("go");
        build
            .env("CGO_ENABLED", "0")
            .args(["-C", module, "build", "-pgo=off", "-tags", "pebbledb", "-o"]);
        measure(build.arg(program).arg("./node")).map(|_| Value::Null)
    })?;
    Ok(Command::new(program))
}
