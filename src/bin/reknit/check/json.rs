//! A check's result, for scripts.

use anyhow::Result;
use reknit::check::{Damage, Details, Report, Start};
use serde_json::{Value, json};

pub fn checked(report: &Report) -> Result<Value> {
    let mut fields = json!({
        "complete": report.is_complete(),
        "client": report.client,
        "engine": report.engine,
        "scheme": report.scheme,
        "root": report.root,
        "nodes_read": report.nodes_read,
        "faults": report.faults,
        "not_checked": report.not_checked,
        "next_step": report.next_step(),
        "database": report.database.to_string_lossy(),
        "quick": report.is_quick,
        "live": report.is_live,
        "by_checksums": report.is_by_checksums,
        "resumed": report.resumed,
        "seconds": report.seconds,
        "damage": report.damage.iter().map(file_damage).collect::<Value>(),
        "fault_list": report.fault_list.as_ref().map(|path| path.to_string_lossy()),
        "unlisted": report.unlisted,
        "unknown": report.unknown,
        // Scripts may rely on these whatever the client. One that has them sets them in its details.
        "findings": [],
        "flat_state": null,
        "no_state": null,
        "out_of_reach": 0,
        "chain": null,
        "side_files": [],
    });
    add_start(&mut fields, report.start.as_ref());
    add_details(&mut fields, &report.details)?;
    Ok(fields)
}

/// Adds what the client will do when it is started.
pub fn add_start(fields: &mut Value, start: Option<&Start>) {
    let Start { starts_at, rewind, erases, hazards } = start.cloned().unwrap_or_default();
    fields["starts_at"] = json!(starts_at);
    fields["erases"] = json!(erases);
    fields["hazards"] = json!(hazards);
    fields["rewind"] = if rewind > 0 { json!(rewind) } else { Value::Null };
}

/// Adds the fields that only this client has.
pub fn add_details(fields: &mut Value, details: &Details) -> Result<()> {
    if let Value::Object(own) = serde_json::to_value(details)? {
        for (name, value) in own {
            fields[name] = value;
        }
    }
    Ok(())
}

/// `lost` is the first key that may be lost, and the first beyond those.
fn file_damage(damage: &Damage) -> Value {
    let hex = |key: &[u8]| format!("0x{}", hex::encode(key));
    let lost = damage.lost.as_ref().map(|range| [hex(&range.from), hex(&range.to)]);
    json!({"file": damage.file, "kind": damage.kind, "offset": damage.offset, "lost": lost})
}
