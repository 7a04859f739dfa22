//! A repair's result, for scripts.

use std::path::PathBuf;

use anyhow::Result;
use reknit::check::repair::Summary;
use serde_json::{Value, json};

use crate::check::json::{add_details, add_start, checked};

pub fn repaired(summary: &Summary) -> Result<Value> {
    let text = |path: &PathBuf| path.to_string_lossy().into_owned();
    let mut fields = json!({
        "complete": summary.is_complete(),
        "faults": summary.found.faults,
        "left": summary.left,
        "next_step": summary.next_step(),
        "applied": summary.is_applied(),
        "written": summary.written,
        "unmendable": summary.unmendable,
        "bytes": summary.bytes,
        "log_cut": summary.is_log_cut,
        "saved_blocks": summary.saved_blocks.as_ref().map(text),
        "fault_list": summary.left_list.as_ref().map(text),
        "peer_trouble": summary.peer_trouble,
        "discovery": summary.discovery,
        "not_checked": summary.not_checked,
        "kept": summary.kept.as_ref().map(text),
        "kept_beside": summary.kept_beside.iter().map(text).collect::<Value>(),
        "check": checked(&summary.found)?,
        // Scripts may rely on these whatever the client. One that has them sets them in its details.
        "steps": [],
        "reset": [],
        "findings": [],
        "chain_faults": [],
        "side_files": [],
        "harmless": 0,
        "lost": [],
        "needs_discard": [],
        "withheld": null,
    });
    add_start(&mut fields, summary.start.as_ref());
    add_details(&mut fields, &summary.details)?;
    Ok(fields)
}
