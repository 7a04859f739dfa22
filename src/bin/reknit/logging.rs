//! Logs and progress bars, which share stderr.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use clap::ValueEnum;
use indicatif::{MultiProgress, ProgressDrawTarget};
use reknit::supervise::TRACE_TARGET;
use tracing_subscriber::EnvFilter;

use crate::redact;

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

static FORMAT: OnceLock<LogFormat> = OnceLock::new();

/// Any stranger's packet can make `discv5` log an error.
const DEFAULT_FILTER: &str = "error,reknit=info,discv5=off";

/// Installs the subscriber, and returns the place for progress bars.
pub fn init(format: LogFormat) -> MultiProgress {
    FORMAT.get_or_init(|| format);
    let draws_bars = format == LogFormat::Text && io::stderr().is_terminal();
    let progress = MultiProgress::with_draw_target(if draws_bars {
        ProgressDrawTarget::stderr()
    } else {
        ProgressDrawTarget::hidden()
    });
    let mut wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| DEFAULT_FILTER.into());
    if format == LogFormat::Json {
        // Message spans give each line its flow. In text they would bury the line.
        wanted = format!("{TRACE_TARGET}=debug,{wanted}");
    }
    let bars = progress.clone();
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(wanted))
        .log_internal_errors(false)
        .with_writer(move || AboveBars(bars.clone()));
    match format {
        LogFormat::Text => {
            let has_colour = draws_bars && std::env::var_os("NO_COLOR").is_none();
            logs.with_target(false).with_ansi(has_colour).init();
        }
        LogFormat::Json => {
            logs.json().with_span_list(false).init();
            std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        }
    }
    progress
}

/// Says why the command failed, whatever RUST_LOG hides.
pub fn fatal(error: &anyhow::Error) {
    let message = redact::message(&format!("{error:#}"));
    let line = match FORMAT.get() {
        Some(LogFormat::Json) => {
            serde_json::json!({"level": "ERROR", "fields": {"message": message}}).to_string()
        }
        _ => format!("error: {message}"),
    };
    let _ = writeln!(io::stderr(), "{line}");
}

struct AboveBars(MultiProgress);

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.suspend(|| io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
