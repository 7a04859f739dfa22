//! A check's progress: a bar on a terminal, log lines elsewhere.

use std::time::Duration;

use indicatif::HumanCount;
use reknit::check::Progress;
use tokio::sync::watch::Receiver;

use crate::app::App;
use crate::progress_bar::PercentBar;

const REDRAW: Duration = Duration::from_millis(200);

/// Shows `progress` until the check ends or the future is dropped.
pub fn show(app: &App, progress: Receiver<Progress>) -> impl Future<Output = ()> + use<> {
    let bar = PercentBar::new(app);
    let interval = if bar.is_hidden() { app.settings.heal.pulse_interval } else { REDRAW };
    async move {
        loop {
            tokio::time::sleep(interval).await;
            let progress = *progress.borrow();
            if progress.percent >= 100.0 {
                return;
            }
            if bar.is_hidden() {
                tracing::info!("checking: {}", pace(&progress));
            }
            bar.show(progress.percent, pace(&progress));
        }
    }
}

fn pace(progress: &Progress) -> String {
    let left = match progress.seconds_left.map(Duration::from_secs) {
        Some(left) => format!("about {} left", humantime::format_duration(left)),
        None => "starting".into(),
    };
    let faults = progress.faults.by_kind().map(|(_, count)| count).sum();
    format!("{:.1}%, {left}, faults so far: {}", progress.percent, HumanCount(faults))
}
