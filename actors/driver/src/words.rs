//! Phrases that the sentences of all clients share.

use indicatif::HumanCount;

/// How many faults of each kind a text lists.
pub const FAULTS_SHOWN: usize = 20;

/// A number and its noun, such as "1 block" or "1,200 blocks".
pub fn count(number: u64, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", HumanCount(number))
}

/// The first [`FAULTS_SHOWN`] of `lines`, followed by `more` if there are others.
pub fn first_lines(lines: impl IntoIterator<Item = String>, more: &str) -> Vec<String> {
    let mut lines = lines.into_iter();
    let mut shown: Vec<String> = lines.by_ref().take(FAULTS_SHOWN).collect();
    if lines.next().is_some() {
        shown.push(more.to_owned());
    }
    shown
}
