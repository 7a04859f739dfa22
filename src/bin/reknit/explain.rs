//! `explain`: says what a line or a log of a client's means, and what to run next.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use clap::Args;
use reknit::check::{LogVerdict, explain};

use crate::app::Output;

#[derive(Args)]
#[command(after_help = "Example:\n  journalctl -u geth --since -1d | reknit explain -")]
pub struct Flags {
    /// A line or a log, in quotes; or a file that holds it; or - to read stdin
    #[arg(value_name = "TEXT", allow_hyphen_values = true)]
    text: OsString,
}

pub fn run(flags: Flags) -> Result<Output> {
    let verdict = read(Path::new(&flags.text))?;
    Output::new(&verdict.details, verdict.text)
}

fn read(text: &Path) -> Result<LogVerdict> {
    if text == Path::new("-") {
        return Ok(explain(io::stdin().lock())?);
    }
    let line = text.to_string_lossy();
    // Every message of a client's has a space, so a lone path was meant as a file.
    let is_path = line.contains(['/', '.']) && !line.contains(char::is_whitespace);
    if is_path || text.is_file() {
        let file = File::open(text).with_context(|| format!("cannot read the log {text:?}"))?;
        return Ok(explain(file)?);
    }
    Ok(explain(line.as_bytes())?)
}
