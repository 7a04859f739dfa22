//! `reknit check` and `reknit repair` on a freezer that geth's own code wrote.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::check::{memory_row, timed, timed_exit, write_database};
use crate::child::{Sample, measure, reknit, worker};
use crate::contest::counted;
use crate::costs::{Cost, costs_of};
use crate::fixtures::{Fixtures, warm};
use crate::report::Row;

/// With the default size, the long chain has 14,000 blocks.
const ACCOUNTS_PER_BLOCK: u64 = 250;

pub fn beside_the_limit(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let blocks = fixtures.accounts / ACCOUNTS_PER_BLOCK;
    let (long, short) = (database(fixtures, blocks)?, database(fixtures, blocks / 5)?);
    let bare = || {
        warm(&long)?;
        let folder = long.join("geth/chaindata/ancient/chain");
        let sample = timed(&mut worker("bare-chain", &folder, &blocks.to_string())?)?;
        counted(sample, "items", 3 * (blocks + 1))
    };
    let [ours, bare, fifth] = costs_of(
        runs,
        [&|| check(fixtures, &long, blocks), &bare, &|| check(fixtures, &short, blocks / 5)],
    )?;
    let reference = "a bare decompress-and-hash loop";
    Ok(vec![
        Row::new("Chain check", &ours.time, reference, &bare.time, 1.0),
        Cost::Cpu.row("Chain check", &ours, reference, &bare, 1.0),
        memory_row(&format!("{} blocks", blocks / 5), &fifth.time),
        memory_row(&format!("{blocks} blocks"), &ours.time),
    ])
}

/// One zeroed sector among the bodies, mended from a copy.
pub fn bad_sector(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    const SECTOR_BYTES: u64 = 4096;
    let sound = database(fixtures, fixtures.accounts / ACCOUNTS_PER_BLOCK)?;
    let damaged = fixtures.copy(&sound, "damaged-chain")?;
    let bodies = damaged.join("geth/chaindata/ancient/chain/bodies.0000.cdat");
    let file_bytes = bodies.metadata()?.len();
    let offset = file_bytes / 3 / SECTOR_BYTES * SECTOR_BYTES;
    File::options().write(true).open(bodies)?.write_all_at(&[0; SECTOR_BYTES as usize], offset)?;

    let check = || {
        let mut check = reknit(&fixtures.empty("scratch")?, ["check"]);
        warm(&damaged)?;
        timed_exit(check.arg(&damaged), 3)
    };
    let repair = || repair_and_undo(fixtures, &damaged, Some(&sound));
    let [repair, check] = costs_of(runs, [&repair, &check])?;
    fixtures.empty("damaged-chain")?;

    // No repair changes a file in place. So it copies the damaged one, and reads that copy back.
    let mut least = check.of(Cost::Bytes);
    least.values.iter_mut().for_each(|megabytes| *megabytes += 2.0 * file_bytes as f64 / 1e6);
    let (work, against) = ("Repair of a frozen sector", "the check, and its data file twice");
    let bytes = repair.of(Cost::Bytes);
    Ok(vec![
        Cost::Cpu.row(work, &repair, "the check alone", &check, 1.0 / 1.3),
        Row::new(&format!("{work}, bytes read"), &bytes, against, &least, 0.95).in_unit("MB"),
    ])
}

/// Times a repair that must mend everything, and puts the damage back.
pub fn repair_and_undo(fixtures: &Fixtures, datadir: &Path, copy: Option<&Path>) -> Result<Sample> {
    let mut repair = reknit(&fixtures.empty("scratch")?, ["repair", "--yes"]);
    if let Some(copy) = copy {
        repair.arg("--from").arg(copy);
    }
    warm(datadir)?;
    let sample = timed(repair.arg(datadir))?;
    measure(reknit(&fixtures.empty("scratch")?, ["repair", "--undo", "--yes"]).arg(datadir))?;
    Ok(sample)
}

fn check(fixtures: &Fixtures, datadir: &Path, blocks: u64) -> Result<Sample> {
    let mut check = reknit(&fixtures.empty("scratch")?, ["check", "--only=chain"]);
    warm(datadir)?;
    let sample = timed(check.arg(datadir))?;
    ensure!(sample.result["chain"]["blocks"] == blocks + 1, "{}", sample.result);
    Ok(sample)
}

fn database(fixtures: &Fixtures, blocks: u64) -> Result<PathBuf> {
    let flags = ["-accounts=100".to_owned(), format!("-blocks={blocks}")];
    Ok(write_database(fixtures, &format!("chain-{blocks}"), &flags)?.0)
}
