//! `explain`: says what a line or a log of geth's means, and what to run next.

mod advice;
mod command;
pub mod words;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::Args;
use reknit::geth::Explanation;
use serde_json::json;

use crate::app::Output;

#[derive(Args)]
#[command(after_help = "Example:\n  journalctl -u geth --since -1d | reknit explain -")]
pub struct Flags {
    /// A line or a log, in quotes; or a file that holds it; or - to read stdin
    #[arg(value_name = "TEXT", allow_hyphen_values = true)]
    text: OsString,
}

pub fn run(flags: Flags) -> Result<Output> {
    let explanation = read(Path::new(&flags.text))?;
    ensure!(
        !explanation.is_empty(),
        "there is no text to explain. geth logs to stderr: to pipe it, add 2>&1"
    );
    ensure!(
        !explanation.is_binary(),
        "this is not text. Pipe a compressed log through zcat, and a journal through journalctl"
    );
    let advice = advice::on(explanation.cause());
    let json = json!({
        "kind": explanation.damage(),
        "cause": explanation.cause(),
        "meaning": advice.meaning,
        "restart": advice.restart,
        "command": command::line(advice.step, &explanation),
        "database": explanation.database(),
        "ancient": explanation.moved_ancient(),
        "symptoms": explanation.symptoms(),
    });
    Output::new(&json, words::describe(&explanation))
}

fn read(text: &Path) -> Result<Explanation> {
    if text == Path::new("-") {
        return Explanation::read(io::stdin().lock()).context("cannot read stdin");
    }
    let line = text.to_string_lossy();
    // Every message of geth's has a space, so a lone path was meant as a file.
    let is_path = line.contains(['/', '.']) && !line.contains(char::is_whitespace);
    if is_path || text.is_file() {
        let explanation = File::open(text).and_then(Explanation::read);
        return explanation.with_context(|| format!("cannot read the log {text:?}"));
    }
    Ok(Explanation::of(&line))
}
