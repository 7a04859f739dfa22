//! Runs contestants in turn, and makes sure that each did the work.

use anyhow::{Result, ensure};

use crate::child::Sample;
use crate::report::Series;

pub type Contestant<'a> = &'a dyn Fn() -> Result<Sample>;

pub fn interleave<const N: usize>(
    runs: usize,
    contestants: [Contestant<'_>; N],
) -> Result<[Series; N]> {
    let mut all: [Series; N] = std::array::from_fn(|_| Series::default());
    for run in 0..runs {
        // Each takes its turn to go first.
        for index in (0..N).map(|index| (index + run) % N) {
            let sample = contestants[index]()?;
            let load = std::fs::read_to_string("/proc/loadavg")?;
            let load = load.split_whitespace().next().unwrap_or_default();
            let Sample { seconds, peak_anon_bytes, usage, .. } = &sample;
            eprintln!(
                "run {run}, contestant {index}: {seconds:.3} s, {} MB, {usage}, load {load}",
                peak_anon_bytes / 1_000_000
            );
            all[index].push(&sample);
        }
    }
    Ok(all)
}

/// Fails unless the contestant did all of the work.
pub fn counted(sample: Sample, field: &str, expected: u64) -> Result<Sample> {
    ensure!(sample.result[field] == expected, "{field} is not {expected}: {}", sample.result);
    Ok(sample)
}
