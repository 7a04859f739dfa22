//! A check's result, for the textfile collector of Prometheus's node exporter.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path};
use std::time::SystemTime;

use anyhow::{Context, Result};
use reknit::check::Report;
use tempfile::NamedTempFile;

use crate::metrics::Metrics;

/// The exporter runs as another user.
const MODE: u32 = 0o644;

/// Finds a mistyped folder before the check, which may take hours.
pub fn ensure_writable(path: &Path) -> Result<()> {
    create_beside(path).map(drop).with_context(|| format!("cannot write the metrics to {path:?}"))
}

/// The exporter sees the old file or the new one, and never a part.
pub fn write(path: &Path, report: &Report) -> Result<()> {
    let replace = || -> io::Result<()> {
        let mut file = create_beside(path)?;
        file.write_all(metrics_of(report).encode().as_bytes())?;
        file.as_file().set_permissions(Permissions::from_mode(MODE))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    replace().with_context(|| format!("cannot write the metrics to {path:?}"))
}

/// Its name does not end in `.prom`, so the exporter passes it by.
fn create_beside(path: &Path) -> io::Result<NamedTempFile> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    NamedTempFile::new_in(path::absolute(path)?.with_file_name(""))
}

fn metrics_of(report: &Report) -> Metrics {
    let is_part = report.is_partial || report.is_engine_only;
    let extent = if report.is_quick {
        "start"
    } else if is_part {
        "part"
    } else {
        "all"
    };
    let mut metrics = Metrics::with_labels([
        ("client", report.client.to_owned()),
        ("database", report.database.to_string_lossy().into_owned()),
        ("extent", extent.to_owned()),
    ]);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    metrics.gauge("last_check_timestamp_seconds", "When the last check ended", now);
    metrics.gauge("last_check_duration_seconds", "How long it ran", report.seconds);
    metrics.gauge("last_check_complete", "Whether it found no damage", report.is_complete());
    let faults = report.faults.by_kind().map(|(kind, count)| (kind, count as f64));
    metrics.gauges("last_check_faults", "The faults that it found", "kind", faults);
    metrics
}
