//! Progress bars. They are drawn only on a terminal, and cleared when they are dropped.

use std::sync::mpsc::{self, RecvTimeoutError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::app::App;

/// Steps of a [`PercentBar`], so that it moves by tenths of a percent.
const STEPS: u64 = 1000;

fn add(app: &App, length: u64, template: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are constants");
    let bar = ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear);
    app.progress.add(bar)
}

/// A bar for work that estimates its own percentage and time left.
pub struct PercentBar(ProgressBar);

impl PercentBar {
    pub fn new(app: &App) -> Self {
        Self(add(app, STEPS, "{bar:32} {wide_msg}"))
    }

    /// Whether stderr is no terminal, so that nothing is drawn.
    pub fn is_hidden(&self) -> bool {
        self.0.is_hidden()
    }

    pub fn show(&self, percent: f64, message: String) {
        self.0.set_position((percent / 100.0 * STEPS as f64) as u64);
        self.0.set_message(message);
    }
}

/// A bar for a blocking command that counts its work. Without a terminal, it logs lines instead.
pub struct CountBar {
    pub bar: ProgressBar,
    /// Dropping it ends the thread that logs.
    _running: mpsc::Sender<()>,
}

impl CountBar {
    /// `total` is 0 if it is not known.
    pub fn new(app: &App, doing: &'static str, total: u64) -> Self {
        let template = match total {
            0 => "{spinner} {msg}: {human_pos} so far",
            _ => "{bar:32} {msg} {percent}%, {eta} left",
        };
        let bar = add(app, total, template).with_message(doing);
        let (running, ended) = mpsc::channel();
        if bar.is_hidden() {
            let bar = bar.clone();
            let interval = app.settings.heal.pulse_interval;
            std::thread::spawn(move || {
                while ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                    match (bar.position() * 100).checked_div(total) {
                        Some(percent) => tracing::info!("{doing}: {percent}% of the input is done"),
                        None => tracing::info!("{doing}: {} so far", bar.position()),
                    }
                }
            });
        }
        Self { bar, _running: running }
    }
}
