//! `guardian log`: what this guardian has signed.

use std::collections::VecDeque;

use anyhow::Result;
use reknit::guardian::SignedRequest;
use serde_json::json;

use super::context::Context;
use super::report::Report;
use super::words::quoted;

pub fn run(context: &Context<'_>, last: usize) -> Result<Report> {
    let store = context.store()?;
    let mut requests: VecDeque<SignedRequest> = VecDeque::new();
    let mut total: u64 = 0;
    let unreadable = store.signed_requests(|entry| {
        total += 1;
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
    lines.push(format!(
        "Requests signed with this share: {total}, of which {} are shown.",
        requests.len()
    ));
    let json =
        json!({"votes": votes, "requests": requests, "total": total, "unreadable": unreadable});
    Ok(Report::new(lines.join("\n"), json))
}
