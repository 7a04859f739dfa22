//! A check's progress: a bar on a terminal, log lines elsewhere.

use std::time::Duration;

use anyhow::Result;
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use reknit::check::Progress;
use tokio::sync::watch::Receiver;

use crate::app::App;

const REDRAW: Duration = Duration::from_millis(200);

/// Shows `progress` until the check ends or the future is dropped.
pub fn show(app: &App, progress: Receiver<Progress>) -> Result<impl Future<Output = ()> + use<>> {
    let bar = app.progress.add(ProgressBar::new(1000)).with_finish(ProgressFinish::AndClear);
    bar.set_style(ProgressStyle::with_template("{bar:32} {wide_msg}")?);
    let interval = if bar.is_hidden() { app.settings.heal.pulse_interval } else { REDRAW };
    Ok(async move {
        loop {
            tokio::time::sleep(interval).await;
            let progress = *progress.borrow();
            if progress.percent >= 100.0 {
                return;
            }
            if bar.is_hidden() {
                tracing::info!("checking: {}", pace(&progress));
            }
            bar.set_position((progress.percent * 10.0) as u64);
            bar.set_message(pace(&progress));
        }
    })
}

fn pace(progress: &Progress) -> String {
    let left = match progress.seconds_left.map(Duration::from_secs) {
        Some(left) => format!("about {} left", humantime::format_duration(left)),
        None => "starting".into(),
    };
    let faults = progress.faults.by_kind().map(|(_, count)| count).sum();
    format!("{:.1}%, {left}, faults so far: {}", progress.percent, HumanCount(faults))
}
