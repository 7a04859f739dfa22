//! An explanation in a few lines, for a tired operator. The last one says what to do.

use reknit_supervise::text::printable;

use super::advice::{self, Advice, Restart};
use super::command;
use super::explanation::{Explanation, Symptom};

pub fn describe(explanation: &Explanation) -> String {
    let symptoms = explanation.symptoms();
    let advice = advice::on(explanation.cause());
    let mut lines: Vec<String> = Vec::new();
    if let Some(symptom) = symptoms.first() {
        lines.push(format!("Line {}: {}", symptom.line, printable(symptom.excerpt.chars())));
    }
    lines.push(format!("{}. {}", advice.title, advice.meaning));
    if symptoms.first().is_some_and(|symptom| symptom.is_past) {
        lines.push("geth has imported blocks since that line, so it seems to be over.".into());
    }
    lines.extend(symptoms.iter().skip(1).map(|symptom| also(symptom)));
    lines.push(restart(advice.restart).into());
    lines.push(next_step(&advice, explanation));
    lines.join("\n")
}

fn also(symptom: &Symptom) -> String {
    let title = advice::on(Some(symptom.cause)).title;
    let since = if symptom.is_past { " It has imported blocks since." } else { "" };
    format!("Also, line {}: {title}.{since}", symptom.line)
}

fn restart(restart: Restart) -> &'static str {
    match restart {
        Restart::Worse => {
            "Don't start geth again, or let a service restart it: that can make it worse."
        }
        Restart::Useless => "Starting geth again does not make it worse, and does not mend it.",
        Restart::Harmless => "Starting geth again does not make it worse.",
        Restart::Unknown => "This cannot tell whether starting geth again would make it worse.",
    }
}

fn next_step(advice: &Advice, explanation: &Explanation) -> String {
    let Some(line) = command::line(advice.step, explanation) else {
        return format!("{}.", advice.action);
    };
    let placeholders = command::placeholders(advice.step, explanation);
    if placeholders.is_empty() {
        format!("{}:\n  {line}", advice.action)
    } else {
        format!("{}, with {}:\n  {line}", advice.action, placeholders.join(" and "))
    }
}
