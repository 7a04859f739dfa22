//! A cold check and repair of a geth with a state, a chain and a journal, larger than memory.

use std::cell::RefCell;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::check::{MEMORY_LIMIT_MB, timed, timed_exit, write_database};
use crate::child::{Sample, measure, reknit};
use crate::contest::interleave;
use crate::fixtures::{Fixtures, chill};
use crate::report::{Row, Series};

const FAULTS: u64 = 100;

pub fn beyond_memory(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    // By default 21M accounts, 175,000 blocks and a journal of 400 MiB.
    let accounts = fixtures.accounts * 6;
    let flags = [
        format!("-accounts={accounts}"),
        format!("-blocks={}", fixtures.accounts / 20),
        format!("-journal={}", fixtures.accounts / 8750),
        format!("-faults={FAULTS}"),
    ];
    let (datadir, _) = write_database(fixtures, &format!("whole-node-{accounts}"), &flags)?;
    let own_datadir = fixtures.path("scratch");
    let run = |words: &[&str], exit_code: i32| -> Result<Sample> {
        chill(&datadir)?;
        timed_exit(reknit(&own_datadir, words).arg(&datadir), exit_code)
    };
    let read = || {
        chill(&datadir)?;
        // Most of the engine's logs are stale, kept for reuse, and a check skips them.
        let files = ["-type", "f", "!", "-name", "*.log"];
        let each_file = ["-exec", "sh", "-c", r#"cat "$@" >/dev/null"#, "sh", "{}", "+"];
        timed(Command::new("find").arg(&datadir).args(files).args(each_file))
    };
    let repairs = RefCell::new(Series::default());
    let check_and_repair = || {
        let (check, repair) = (run(&["check"], 3)?, run(&["repair", "--yes"], 0)?);
        eprintln!("the repair: {:.3} s, {}", repair.seconds, repair.usage);
        let written = |kind: &str| repair.result["written"][kind].as_u64().unwrap_or(0);
        ensure!(written("nodes") + written("flat") == FAULTS, "{}", repair.result);
        repairs.borrow_mut().push(&repair);
        measure(reknit(&own_datadir, ["repair", "--undo", "--yes"]).arg(&datadir))?;
        Ok(check)
    };
    let [read, state, check] =
        interleave(runs, [&read, &|| run(&["check", "--only=state"], 3), &check_and_repair])?;
    let repair = repairs.take();
    Ok(vec![
        Row::new("Cold check of a whole node", &check, "reading its files", &read, 0.25),
        Row::new("Its state alone", &state, "the whole check", &check, 1.0),
        Row::new("Its repair after that check", &repair, "the check", &check, 4.0),
        Row::memory("Memory of a whole node's check", &check, MEMORY_LIMIT_MB),
        Row::memory("Memory of its repair", &repair, MEMORY_LIMIT_MB),
    ])
}
