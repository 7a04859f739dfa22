//! Simulated passes as timelines in the terminal.

use std::time::Duration;

use reknit::guardian::{SimulatedPass, Simulation, Step};

use reknit::supervise::text::printable;

use super::words::{LAPSE_CAVEAT, OVERLAP_BOUND};

const WIDTH: usize = 48;

pub fn simulations(runs: &[Simulation]) -> String {
    let mut lines = Vec::new();
    for run in runs {
        lines.push(
            format!("{}  {}", printable(run.id.chars()), printable(run.title.chars()))
                .trim_end()
                .into(),
        );
        lines.extend(run.passes.iter().flat_map(pass));
        lines.push(String::new());
    }
    lines.push("█ turn   ▒ turn that lapsed or was cut   ░ window   × skipped   → deferred".into());
    lines.push(
        "Stall is time with no turn running. Its bound is the turn limit plus the grace window."
            .into(),
    );
    let passes = || runs.iter().flat_map(|run| &run.passes);
    if passes().any(|pass| !pass.timing.overlap) {
        lines.push(LAPSE_CAVEAT.into());
    }
    if passes().any(|pass| pass.timing.overlap) {
        lines.push(OVERLAP_BOUND.into());
    }
    lines.join("\n")
}

fn pass(pass: &SimulatedPass) -> Vec<String> {
    let [start, end, stall, bound] = [pass.start, pass.end, pass.stall, pass.timing.worst_stall()]
        .map(|time| time.as_secs_f64());
    let mut lines =
        vec![format!("  pass {}: {start}s to {end}s, stall {stall}s (bound {bound}s)", pass.id)];
    if pass.timing.overlap {
        let length = (pass.end - pass.start).as_secs_f64();
        let longest = pass.timing.longest_pass(pass.order.len()).as_secs_f64();
        lines[0] += &format!(", overlapping turns, length {length}s (bound {longest}s)");
    }
    let names: Vec<_> = pass.order.iter().map(|name| printable(name.chars())).collect();
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    for (who, name) in pass.order.iter().zip(names) {
        lines.push(format!("    {name:<width$} {}", row(pass, who)).trim_end().into());
    }
    lines
}

fn row(pass: &SimulatedPass, who: &str) -> String {
    let span = (pass.end - pass.start).as_millis().max(1);
    let column = |at: Duration| ((at - pass.start).as_millis() * WIDTH as u128 / span) as usize;
    let (mut cells, mut notes) = ([' '; WIDTH], Vec::new());
    let steps: Vec<_> = pass.events.iter().filter(|step| step.who == who).collect();
    for (index, step) in steps.iter().enumerate() {
        let next = steps.get(index + 1);
        let until = next.map_or(pass.end, |next| next.at);
        let (mark, word) = match (step.kind, next.map(|next| next.kind)) {
            (Step::Window, Some(Step::Turn)) => ('░', "wait"),
            (Step::Window, Some(_)) => ('░', "skip"),
            (Step::Window, None) => ('░', "cut"),
            (Step::Turn, Some(Step::Done)) => ('█', "done"),
            (Step::Turn, Some(_)) => ('▒', "lapse"),
            (Step::Turn, None) => ('▒', "cut"),
            (Step::Skip, _) => {
                cells[column(step.at).clamp(1, WIDTH) - 1] = '×';
                continue;
            }
            (Step::Defer, _) => {
                cells[column(step.at).min(WIDTH - 1)] = '→';
                notes.push(format!("defer {}", step.at.as_secs_f64()));
                continue;
            }
            _ => continue,
        };
        let from = column(step.at).min(WIDTH - 1);
        cells[from..column(until).max(from + 1)].fill(mark);
        notes.push(format!("{word} {}-{}", step.at.as_secs_f64(), until.as_secs_f64()));
    }
    format!("│{}│ {}", String::from_iter(cells), notes.join(", "))
}
