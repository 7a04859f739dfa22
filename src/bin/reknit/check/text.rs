//! A check's result and the next step, for a tired operator.

use reknit::check::{Report, Start, Term, count, first_lines};

pub fn describe(report: &Report) -> String {
    let mut lines = findings(report);
    lines.push(not_checked(&report.not_checked));
    lines.push(report.next_step().to_string());
    lines.join("\n")
}

/// Which database and state were checked, and what is wrong with them.
pub fn findings(report: &Report) -> Vec<String> {
    let (client, engine) = (report.client_name, report.engine);
    let mut lines = vec![format!("Database: {:?} ({client}, {engine})", report.database)];
    lines.extend(report.overview.clone());
    if !report.unknown.is_empty() {
        lines.push(format!("Unknown, and left alone: {}.", report.unknown.join("; ")));
    }
    if report.is_complete() {
        return lines;
    }
    lines.push(format!("\nDamaged: {}.", report.faults));
    let files = report.damage.iter().map(ToString::to_string);
    lines.extend(indented(&first_lines(files, "and more in the files, which --json lists")));
    lines.extend(indented(&report.fault_lines));
    if let Some(list) = &report.fault_list {
        lines.push(if report.unlisted == 0 {
            format!("Every fault in the state is listed in {list:?}.")
        } else {
            let unlisted = count(report.unlisted, "fault");
            format!("All but {unlisted} in the state are listed in {list:?}.")
        });
    }
    if !report.is_live {
        lines.extend(hazards(client, report.start.as_ref()));
    }
    lines.push(String::new());
    lines
}

/// What a start would do, if it is not safe.
pub fn hazards(client: &str, start: Option<&Start>) -> Option<String> {
    let hazards = phrases(&start?.hazards);
    if hazards.is_empty() {
        return None;
    }
    Some(format!("If it were started, {client} would {}.", hazards.join("; and ")))
}

pub fn not_checked(terms: &[Term]) -> String {
    format!("Not checked: {}.", phrases(terms).join("; "))
}

pub fn indented(lines: &[String]) -> Vec<String> {
    lines.iter().map(|line| format!("  {line}")).collect()
}

fn phrases(terms: &[Term]) -> Vec<&str> {
    terms.iter().map(|term| term.phrase.as_str()).collect()
}
