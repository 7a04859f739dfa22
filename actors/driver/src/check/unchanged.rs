//! Checks files that were proved sound and have not been written since. Only the disk can have
//! changed them, and checksums show that.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::checkpoint::Checkpoint;
use super::jobs::{ChecksumJob, Shared, TaskJob};
use super::proofs::Proofs;
use super::stage::{Check, Findings, Stage, TaskOutput};
use crate::error::Error;
use crate::progress::{Progress, Work};
use crate::session::Session;

/// The record of a check that found no damage.
#[derive(Serialize, Deserialize)]
pub struct Proved<F> {
    pub checkpoint: Checkpoint<F>,
    /// As `change_stamp` gave it before that check began.
    pub change_stamp: u64,
    pub nodes_read: u64,
}

/// Whether every table passes its checksums, and the files without checksums their tasks.
pub async fn is_still_sound<C: Check>(
    session: &Session,
    check: &Arc<C>,
    proofs: &Arc<Proofs>,
    stages: &[Stage<C>],
    proved: &Proved<C::Findings>,
) -> Result<bool, Error> {
    let mut checksums: Vec<ChecksumJob> = Vec::new();
    for database in check.databases() {
        let job = |(span, _)| ChecksumJob { database: database.clone(), span };
        checksums.extend(database.file_spans(&[]).into_iter().map(job));
    }
    if check.databases().is_empty() {
        return Ok(false);
    }
    let shared = Arc::new(Shared {
        check: check.clone(),
        workspace: session.workspace.clone(),
        proofs: proofs.clone(),
        earlier: C::Findings::default(),
        are_tables_proved: true,
    });
    let mut others: Vec<TaskJob<C>> = Vec::new();
    let numbered = stages.iter().flat_map(|stage| match stage {
        Stage::Tasks(tasks) => tasks.iter().map(|task| Some(task.what)).collect(),
        Stage::Walk(_) => vec![None],
    });
    for (number, task) in numbered.enumerate() {
        if let Some(task) = task.filter(|task| check.reads_other_files(*task)) {
            others.push(TaskJob { shared: shared.clone(), task, number, lists_faults: false });
        }
    }

    let began = Instant::now();
    let mut work = Work { total: (checksums.len() + others.len()) as f64, ..Work::default() };
    let mut count_job = || {
        work.done += 1.0;
        let (percent, seconds_left) = (work.percent(), work.seconds_left(began.elapsed()));
        session.setup.progress.send_replace(Progress {
            percent,
            seconds_left,
            ..Progress::default()
        });
    };
    session.run_jobs(checksums, async |()| count_job()).await?;
    let mut other_files = 0;
    let take = async |(number, output): (usize, TaskOutput<C::Findings>)| {
        other_files ^= digest(number, &output.findings);
        count_job();
    };
    session.run_jobs(others, take).await?;
    Ok(check.damage().is_empty() && other_files == proved.checkpoint.other_files)
}

/// Some damage shows only in sums that are judged with those of all other tasks. So a task must find
/// exactly what it found before, and not merely no fault.
pub fn digest(task: usize, findings: &impl Findings) -> u64 {
    let json = serde_json::to_vec(findings).expect("findings have only plain fields");
    xxh3_64_with_seed(&json, task as u64)
}
