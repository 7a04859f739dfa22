//! `reknit check --only chain` on a freezer that geth's own code wrote.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::check::{memory_row, timed, write_database};
use crate::child::{Sample, reknit, worker};
use crate::contest::{counted, interleave};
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
    let [ours, bare, fifth] = interleave(
        runs,
        [&|| check(fixtures, &long, blocks), &bare, &|| check(fixtures, &short, blocks / 5)],
    )?;
    Ok(vec![
        Row::new("Chain check", &ours, "a bare decompress-and-hash loop", &bare, 0.7),
        memory_row(&format!("{} blocks", blocks / 5), &fifth),
        memory_row(&format!("{blocks} blocks"), &ours),
    ])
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
