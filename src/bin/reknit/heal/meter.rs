//! Progress of a blocking command: a bar on a terminal, log lines elsewhere.

use std::sync::mpsc::{self, RecvTimeoutError};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use crate::app::App;

pub struct Meter {
    pub bar: ProgressBar,
    /// Dropping it ends the thread that logs.
    _running: mpsc::Sender<()>,
}

impl Meter {
    /// `total` is 0 if it is not known.
    pub fn new(app: &App, doing: &'static str, total: u64) -> Result<Self> {
        let bar = app.progress.add(ProgressBar::new(total)).with_message(doing);
        let template = match total {
            0 => "{spinner} {msg}: {human_pos} so far",
            _ => "{bar:32} {msg} {percent}%, {eta} left",
        };
        bar.set_style(ProgressStyle::with_template(template)?);
        let (running, ended) = mpsc::channel();
        let watched = bar.clone();
        let interval = app.settings.heal.pulse_interval;
        std::thread::spawn(move || {
            while watched.is_hidden()
                && ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout)
            {
                match (watched.position() * 100).checked_div(total) {
                    Some(percent) => tracing::info!("{doing}: {percent}% of the input is done"),
                    None => tracing::info!("{doing}: {} so far", watched.position()),
                }
            }
        });
        Ok(Self { bar, _running: running })
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
