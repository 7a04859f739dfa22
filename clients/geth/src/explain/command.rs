//! The command to run next, with the folders that the log names.

use std::path::Path;

use reknit_supervise::text::shell_word;

use super::explanation::Explanation;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Check,
    CheckState,
    CheckChain,
    /// The ancient folder in the log is the one in doubt, so the operator must name it.
    CheckWithAncient,
    Repair,
    RestorePruned,
    /// Nothing that reknit does would help.
    Nothing,
}

pub fn line(step: Step, explanation: &Explanation) -> Option<String> {
    let (verb, flags) = match step {
        Step::Check => ("check", ""),
        Step::CheckState => ("check", " --only state"),
        Step::CheckChain | Step::CheckWithAncient => ("check", " --only chain"),
        Step::Repair => ("repair", ""),
        Step::RestorePruned => ("repair", " --restore-pruned --peer ENODE"),
        Step::Nothing => return None,
    };
    let word = |path: &Path| shell_word(&path.to_string_lossy());
    let database = explanation.database().map_or("DIR".into(), word);
    let ancient = match step {
        Step::CheckWithAncient => Some("ANCIENT".into()),
        _ => explanation.moved_ancient().map(word),
    };
    let ancient = ancient.map(|folder| format!(" --ancient {folder}")).unwrap_or_default();
    Some(format!("reknit {verb} {database}{ancient}{flags}"))
}

/// What the capitals in that line stand for.
pub fn placeholders(step: Step, explanation: &Explanation) -> Vec<&'static str> {
    let mut meanings: Vec<&str> = Vec::new();
    if explanation.database().is_none() {
        meanings.push("geth's data directory for DIR");
    }
    match step {
        Step::CheckWithAncient => meanings.push("the folder of its old blocks for ANCIENT"),
        Step::RestorePruned => meanings.push("the enode:// URL of an unpruned node for ENODE"),
        _ => {}
    }
    meanings
}
