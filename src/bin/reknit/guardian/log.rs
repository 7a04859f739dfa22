//! `guardian log`: what this guardian has signed.

use std::collections::VecDeque;

use anyhow::Result;
use reknit::guardian::SignedRequest;
use serde_json::json;

use super::command_result::CommandResult;
use super::context::Context;
use super::words::quoted;

pub fn run(context: &Context<'_>, last: usize) -> Result<CommandResult> {
    let store = context.store()?;
    let mut requests: VecDeque<SignedRequest> = VecDeque::new();
    let mut total: u64 = 0;
    let mut first = None;
    let unreadable = store.signed_requests(|entry| {
        total += 1;
        first.get_or_insert(entry.time);
        requests.push_back(entry);
        if requests.len() > last {
            requests.pop_front();
        }
    })?;

    let mut lines = Vec::new();
    let mut votes = Vec::new();
    for (record, signed) in store.votes()? {
        let verb = if signed { "Signed" } else { "Refused" };
        lines.push(format!("{verb} the record {} of version {}.", record.hash(), record.version));
        votes.push(json!({"hash": record.hash(), "version": record.version, "signed": signed}));
    }
    for entry in &requests {
        let time = humantime::format_rfc3339_seconds(entry.time);
        lines.push(format!("{time}  generation {}  {}", entry.generation, quoted(&entry.request)));
    }
    if unreadable > 0 {
        lines.push(format!("Entries that cannot be read: {unreadable}."));
    }
    lines.push(match first {
        None => "No signature is recorded here. If `guardian/signed` was lost, or this directory was \
                 restored, ask the other guardians before you conclude that there was none."
            .into(),
        Some(time) => format!(
            "Requests signed here since {}, where the record begins: {total}, of which {} are shown.",
            humantime::format_rfc3339_seconds(time),
            requests.len()
        ),
    });
    let json =
        json!({"votes": votes, "requests": requests, "total": total, "unreadable": unreadable});
    Ok(CommandResult::new(lines.join("\n"), json))
}
