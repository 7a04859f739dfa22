//! `reknit check` on a Bonsai database, beside a geth with the same state and beside RocksDB itself.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::check::{self, memory_row, timed};
use crate::child::{measure, reknit};
use crate::contest::{counted, interleave};
use crate::fixtures::{Fixtures, State, go_writer, warm};
use crate::report::Row;

const ROCKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/rocksdb/rocks");
/// The release of rocksdbjni that Besu uses.
const ROCKSDB_VERSION: &str = "10.6.2";

pub fn beside_geth_and_rocksdb(fixtures: &Fixtures, runs: usize) -> Result<Vec<Row>> {
    let geth = &check::database(fixtures, 1)?;
    let (datadir, _) = fixtures.once(&format!("besu-{}", geth.nodes), |datadir| {
        // Opening it would change the geth that is timed.
        let source = fixtures.copy(&geth.datadir, "scratch")?;
        measure(go_writer("besu").arg(ROCKS).arg(source).arg(datadir)).map(|_| Value::Null)
    })?;
    let besu = &State { datadir, root: geth.root.clone(), nodes: geth.nodes };
    // Its chain is one block, so this reads little but the checksums.
    let files = || {
        let mut command = reknit(&fixtures.empty("scratch")?, ["check", "--only", "chain"]);
        warm(&besu.datadir)?;
        counted(timed(command.arg(&besu.datadir))?, "nodes_read", 0)
    };
    let verify_checksum = || {
        warm(&besu.datadir)?;
        let database = besu.datadir.join("database");
        let sample =
            measure(Command::new(ROCKS).args([ROCKSDB_VERSION, "verify", "besu"]).arg(database))?;
        ensure!(sample.result["seconds"].is_number(), "{}", sample.result);
        Ok(sample)
    };
    let [ours, of_geth, files, verify_checksum] = interleave(
        runs,
        [
            &|| check::check(fixtures, besu, warm),
            &|| check::check(fixtures, geth, warm),
            &files,
            &verify_checksum,
        ],
    )?;
    let size = format!("Bonsai with {}", besu.size());
    Ok(vec![
        Row::new(&format!("Check of {size}"), &ours, "a check of geth", &of_geth, 1.0 / 1.3),
        memory_row(&size, &ours),
        Row::new(
            "Check of its files alone",
            &files,
            "RocksDB's VerifyChecksum",
            &verify_checksum,
            2.0,
        ),
    ])
}
