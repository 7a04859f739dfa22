//! What the texts of `check` and `repair` share.

use indicatif::HumanCount;

/// Of the files, of the state and of the chain.
pub const FAULTS_SHOWN: usize = 20;

pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}
