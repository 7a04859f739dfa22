//! A host that checks a client's files before it starts the client, and mends them if it must.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use reknit::check::repair::{self, Sources};
use reknit::check::{NextStep, Setup, check};
use reknit::geth::CheckDetails;
use reknit::supervise::Scope;

/// Gives the step that `reknit repair --yes` would print as its last line.
async fn make_ready(scope: &Scope, dir: &Path) -> Result<NextStep> {
    let report = check(scope, Setup::new(dir)).await?;
    if report.is_complete() {
        return Ok(report.next_step());
    }
    println!("{} has damage: {}", report.client_name, report.faults);
    if let Some(details) = report.details.get::<CheckDetails>() {
        println!("{} accounts and slots are out of reach", details.out_of_reach);
    }

    // The client cannot start until the plan is applied or discarded.
    let database = repair::lock(Setup::new(dir))?;
    let plan = database.plan(scope, Sources::default()).await?;
    let summary = if plan.summary().is_complete() {
        plan.apply().await?
    } else {
        // This host leaves a partial repair to its operator.
        plan.discard().await?
    };
    Ok(summary.next_step())
}

#[actix_rt::main]
async fn main() -> Result<()> {
    let home = tempfile::tempdir()?;
    write_damaged_geth(&home.path().join("geth/chaindata"))?;
    let next_step = make_ready(&Scope::default(), home.path()).await?;
    println!("{next_step}");
    ensure!(next_step.may_start);
    Ok(())
}

/// The small database of `reknit devnet`, with the sector that holds its root node zeroed.
fn write_damaged_geth(database: &Path) -> Result<()> {
    let sound = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/bin/reknit/devnet/chaindata");
    fs::create_dir_all(database)?;
    for name in ["000006.sst", "000008.log", "MANIFEST-000007"] {
        let mut contents = fs::read(sound.join(name))?;
        if name.ends_with(".sst") {
            contents[..4096].fill(0);
        }
        fs::write(database.join(name), contents)?;
    }
    for marker in ["marker.format-version.000001.013", "marker.manifest.000002.MANIFEST-000007"] {
        fs::write(database.join(marker), "")?;
    }
    Ok(())
}
