//! What each kind of damage costs to mend, in CPU time, as a multiple of one check of the path scheme.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::check::{MEMORY_LIMIT_MB, timed, write_database};
use crate::child::{Sample, measure, measure_exit, reknit};
use crate::contest::{counted, interleave};
use crate::fixtures::{Fixtures, warm};
use crate::geth_node::GethNode;
use crate::report::{Row, Series};

const SCATTERED: u64 = 10_000;
const SECTOR_BYTES: usize = 512;

/// A database that geth's code wrote, and what it says of it.
struct Geth {
    datadir: PathBuf,
    written: Value,
}

impl Geth {
    /// By default 900,000 accounts, which have 3M nodes.
    fn write(fixtures: &Fixtures, flags: &[&str]) -> Result<Self> {
        Self::with_accounts(fixtures, fixtures.accounts * 9 / 35, flags)
    }

    fn with_accounts(fixtures: &Fixtures, accounts: u64, flags: &[&str]) -> Result<Self> {
        let mut all = vec![format!("-accounts={accounts}"), format!("-seed={}", fixtures.seed)];
        all.extend(flags.iter().map(|flag| flag.to_string()));
        let (datadir, written) = write_database(fixtures, &format!("harm{}", all.concat()), &all)?;
        Ok(Self { datadir, written })
    }

    fn count(&self, name: &str) -> Result<u64> {
        self.written[name].as_u64().context("no count")
    }

    fn check(&self, fixtures: &Fixtures) -> Result<Sample> {
        let mut check = reknit(&fixtures.empty("scratch")?, ["check"]);
        warm(&self.datadir)?;
        let sample = timed(check.arg(&self.datadir))?;
        // The hash scheme stores a node once, where the fixture counts it at each place.
        ensure!(sample.result["nodes_read"].as_u64() > Some(self.count("nodes")? / 100 * 99));
        Ok(sample)
    }

    /// Fails unless it writes just what the fixture has left out.
    fn repair(&self, fixtures: &Fixtures, source: &[&str]) -> Result<Sample> {
        let sample = repair(&fixtures.empty("scratch")?, &self.datadir, source)?;
        let written = |kind: &str| sample.result["written"][kind].as_u64().unwrap_or(0);
        ensure!(written("nodes") + written("flat") == self.count("omitted")?, "{}", sample.result);
        Ok(sample)
    }

    fn path(&self) -> Result<&str> {
        self.datadir.to_str().context("the path is no text")
    }
}

/// Timed from start to exit, and then undone.
fn repair(own_datadir: &Path, datadir: &Path, source: &[&str]) -> Result<Sample> {
    warm(datadir)?;
    let sample = timed(reknit(own_datadir, ["repair", "--yes"]).args(source).arg(datadir))?;
    measure(reknit(own_datadir, ["repair", "--undo", "--yes"]).arg(datadir))?;
    Ok(sample)
}

fn in_cpu_time(sample: Sample) -> Sample {
    eprintln!("{:.2} s from start to exit", sample.seconds);
    Sample { seconds: sample.usage.cpu_seconds, ..sample }
}

/// Its CPU time against `most` checks, and its memory.
fn rows(work: &str, series: &Series, check: &Series, most: f64) -> [Row; 2] {
    [
        Row::new(work, series, "a check of the path scheme", check, 1.0 / most).in_unit("s of CPU"),
        Row::memory(&format!("Memory: {work}"), series, MEMORY_LIMIT_MB),
    ]
}

pub fn path_scheme(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let sound = Geth::write(fixtures, &[])?;
    let no_root = Geth::write(fixtures, &["-lose-root"])?;
    let scattered = Geth::write(fixtures, &[&format!("-lose-nodes={SCATTERED}")])?;
    let no_storage = Geth::write(fixtures, &["-lose-storage"])?;
    let bad_sector = fixtures.copy(&sound.datadir, "bad-sector")?;
    spoil_a_sector(&bad_sector.join("geth/chaindata"), fixtures.seed)?;
    let after_check = || {
        let own_datadir = fixtures.empty("scratch")?;
        measure_exit(reknit(&own_datadir, ["check"]).arg(&bad_sector), 3)?;
        repair(&own_datadir, &bad_sector, &[])
    };
    let from_copy = || {
        warm(&sound.datadir)?;
        no_storage.repair(fixtures, &["--from", sound.path()?])
    };
    let [check, after_check, no_root, scattered, no_storage] = interleave(
        runs,
        [
            &|| sound.check(fixtures).map(in_cpu_time),
            &|| after_check().map(in_cpu_time),
            &|| no_root.repair(fixtures, &[]).map(in_cpu_time),
            &|| scattered.repair(fixtures, &[]).map(in_cpu_time),
            &|| from_copy().map(in_cpu_time),
        ],
    )?;
    let all = [
        rows("Repair of a bad sector after a check", &after_check, &check, 0.25),
        rows("Repair of the root node", &no_root, &check, 1.3),
        rows("Repair of 10,000 scattered nodes", &scattered, &check, 1.5),
        rows("Repair of all storage from a copy", &no_storage, &check, 4.0),
    ];
    Ok(all.concat())
}

/// In the middle of a table that the seed picks.
fn spoil_a_sector(chaindata: &Path, seed: u8) -> Result<()> {
    let mut tables: Vec<PathBuf> = Vec::new();
    for entry in fs::read_dir(chaindata)? {
        let path = entry?.path();
        if path.extension().is_some_and(|own| own == "sst") && path.metadata()?.len() > 1 << 20 {
            tables.push(path);
        }
    }
    tables.sort();
    let table = &tables[usize::from(seed) * 7 % tables.len()];
    let file = File::options().write(true).open(table)?;
    Ok(file.write_all_at(&[0; SECTOR_BYTES], file.metadata()?.len() / 2)?)
}

pub fn hash_scheme(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let by_path = Geth::write(fixtures, &[])?;
    let sound = Geth::write(fixtures, &["-scheme=hash"])?;
    let no_root = Geth::write(fixtures, &["-scheme=hash", "-lose-root"])?;
    let [check, by_hash, no_root] = interleave(
        runs,
        [
            &|| by_path.check(fixtures).map(in_cpu_time),
            &|| sound.check(fixtures).map(in_cpu_time),
            &|| no_root.repair(fixtures, &[]).map(in_cpu_time),
        ],
    )?;
    let megabytes = |bytes: u64| Series { values: vec![bytes as f64 / 1e6], ..Series::default() };
    let read = megabytes(sound.check(fixtures)?.usage.requested_bytes);
    let database = reknit_lsm::Database::open(&sound.datadir.join("geth/chaindata"))?;
    let size = megabytes(database.approximate_size(&[], &[]));
    let work = "All that a check of the hash scheme reads, its scratch files too";
    let mut all = rows("Check of the hash scheme", &by_hash, &check, 3.0).to_vec();
    all.push(Row::new(work, &read, "the database", &size, 1.0 / 3.0).in_unit("MB"));
    all.extend(rows("Repair of the hash scheme's root node", &no_root, &check, 5.0));
    Ok(all)
}

/// A state that is one contract and little else, so that `heal` has the same work as a repair.
pub fn large_contract(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let mut all: Vec<Row> = Vec::new();
    // By default 200,000 slots, and 2M.
    for slots in [fixtures.accounts * 2 / 35, fixtures.accounts * 4 / 7] {
        let contract = format!("-contract={slots}");
        let sound = Geth::with_accounts(fixtures, 1000, &[&contract])?;
        let damaged = Geth::with_accounts(fixtures, 1000, &[&contract, "-lose-contract"])?;
        let served = fixtures.copy(&sound.datadir, "served")?;
        let server = GethNode::start(fixtures, &served, "full")?;
        let info = server.call("admin_nodeInfo", json!([]))?;
        let enode = info["enode"].as_str().context("no enode")?;
        let root = sound.written["root"].as_str().context("no root")?;
        let heal = || {
            let words = ["heal", "--root", root, "--peer", enode];
            let mut heal = reknit(&fixtures.empty("scratch")?, words);
            counted(timed(&mut heal)?, "nodes_healed", sound.count("nodes")?)
        };
        let from_copy = || damaged.repair(fixtures, &["--from", sound.path()?]);
        let from_peer = || damaged.repair(fixtures, &["--peer", enode]);
        let [heal, from_copy, from_peer] = interleave(runs, [&heal, &from_copy, &from_peer])?;
        for (source, series) in [("a copy", from_copy), ("a peer", from_peer)] {
            let work = format!("Repair of {slots} slots from {source}");
            all.push(Row::new(&work, &series, "heal from that peer", &heal, 0.5));
            all.push(Row::memory(&format!("Memory: {work}"), &series, MEMORY_LIMIT_MB));
        }
    }
    Ok(all)
}
