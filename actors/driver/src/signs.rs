//! A reader of logs for a client whose errors are known by a few phrases each.

use aho_corasick::AhoCorasick;
use reknit_supervise::text::{clipped, printable};
use serde_json::json;

use crate::details::Details;
use crate::explain::{LogReader, LogVerdict, Recognition};

/// One thing that can be wrong.
pub struct Cause {
    /// As `--json` has it.
    pub name: &'static str,
    /// A key of `faults`, or `head`.
    pub kind: &'static str,
    /// A line shows the cause if it has all the phrases of one of these.
    pub signs: &'static [&'static [&'static str]],
    /// What is wrong, in a sentence or two.
    pub meaning: &'static str,
}

/// The error lines of one client.
pub struct ErrorLines {
    /// A cause comes before those that it can bring about.
    pub causes: &'static [Cause],
    /// These show a log to be this client's, when its error is one that others print too.
    pub own_phrases: &'static [&'static str],
    /// What mends each cause.
    pub command: &'static str,
    /// The last line, which names that command.
    pub advice: &'static str,
}

impl ErrorLines {
    /// A reader that has read nothing yet.
    pub fn reader(&'static self) -> Box<dyn LogReader> {
        let symptoms = vec![None; self.causes.len()];
        let signs = self.causes.iter().flat_map(|cause| cause.signs).copied().flatten();
        let phrases =
            AhoCorasick::new(signs.chain(self.own_phrases)).expect("the phrases are few and short");
        Box::new(SignReader { lines: self, phrases, lines_read: 0, has_own_line: false, symptoms })
    }
}

struct SignReader {
    lines: &'static ErrorLines,
    /// Finds any of their phrases in one pass, so that most lines of a log need no other.
    phrases: AhoCorasick,
    lines_read: u64,
    has_own_line: bool,
    /// For each cause, the number and the text of the first line that shows it.
    symptoms: Vec<Option<(u64, String)>>,
}

impl SignReader {
    fn note_signs(&mut self, line: &str) {
        let shows = |sign: &&[&str]| sign.iter().all(|phrase| line.contains(phrase));
        for (cause, symptom) in self.lines.causes.iter().zip(&mut self.symptoms) {
            if symptom.is_none() && cause.signs.iter().any(shows) {
                *symptom = Some((self.lines_read + 1, printable(clipped(line.trim()).chars())));
            }
        }
        self.has_own_line |= self.lines.own_phrases.iter().any(|phrase| line.contains(phrase));
    }
}

impl LogReader for SignReader {
    fn read_line(&mut self, line: &str) {
        if self.phrases.is_match(line) {
            self.note_signs(line);
        }
        self.lines_read += u64::from(line.ends_with('\n'));
    }

    fn finish(self: Box<Self>) -> LogVerdict {
        let shown = self.lines.causes.iter().zip(&self.symptoms);
        let shown: Vec<_> =
            shown.filter_map(|(cause, symptom)| Some((cause, symptom.as_ref()?))).collect();
        let Some((cause, (line, excerpt))) = shown.first() else {
            let text =
                "This shows no error that reknit knows. Run `reknit check` on the node's folder."
                    .into();
            let details = Details::new(json!({"kind": "unknown"}));
            return LogVerdict { recognition: Recognition::Nothing, text, details };
        };
        let symptoms = shown.iter().map(|(cause, (line, excerpt))| {
            json!({"cause": cause.name, "line": line, "excerpt": excerpt, "is_past": false})
        });
        let details = Details::new(json!({
            "kind": cause.kind,
            "cause": cause.name,
            "meaning": cause.meaning,
            "command": self.lines.command,
            "symptoms": symptoms.collect::<Vec<_>>(),
        }));
        let text = format!("Line {line}: {excerpt}\n{}\n{}", cause.meaning, self.lines.advice);
        let recognition =
            if self.has_own_line { Recognition::OwnCause } else { Recognition::Cause };
        LogVerdict { recognition, text, details }
    }
}
