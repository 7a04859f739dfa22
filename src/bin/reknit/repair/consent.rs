//! Nothing is written in the client's folders without a yes.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use reknit::supervise::Scope;
use tokio::sync::oneshot;

use super::flags::Flags;

pub fn will_ask(flags: &Flags) -> bool {
    !flags.yes && io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// With no terminal and no `--yes`, or once `scope` is cancelled, the answer is no.
pub async fn ask(scope: &Scope, flags: &Flags, question: &str) -> Result<bool> {
    if !will_ask(flags) {
        return Ok(flags.yes);
    }
    eprint!("{question} [y/N] ");
    let (tell, told) = oneshot::channel();
    // A read of the terminal cannot be cancelled, so nothing waits for this thread.
    std::thread::spawn(move || tell.send(io::stdin().lines().next()));
    let line = tokio::select! {
        line = told => line?.transpose().context("cannot read the answer")?,
        () = scope.cancelled() => None,
    };
    Ok(line.is_some_and(|line| matches!(line.trim().to_lowercase().as_str(), "y" | "yes")))
}
