//! Finds all the signs in a record with one pass over it, and says what they mean.

use std::collections::HashMap;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::cause::Cause;
use super::signs::{DECISIVE, IMPORTED, IN_STATE_FREEZER, OPENS_ENGINE, OPENS_FREEZER};
use super::signs::{ORDINARY, OWN_FAILURE, REQUESTED};
use super::text::squeeze;

const AND: &str = " & ";

static PHRASES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let meanings = DECISIVE.iter().chain(ORDINARY).map(|(_, signs)| *signs);
    let contexts =
        [IN_STATE_FREEZER, OWN_FAILURE, REQUESTED, IMPORTED, OPENS_ENGINE, OPENS_FREEZER];
    let signs = meanings.chain(contexts).flatten();
    let mut phrases: Vec<&str> = signs.flat_map(|sign| sign.split(AND)).collect();
    phrases.sort_unstable();
    phrases.dedup();
    phrases
});

static SEARCHER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let squeezed = PHRASES.iter().map(|phrase| squeeze(phrase));
    let searcher = AhoCorasick::builder().kind(Some(AhoCorasickKind::DFA)).build(squeezed);
    searcher.expect("the phrases are few and short")
});

/// The known phrases of one record, and where each first starts in its squeezed text.
pub struct Phrases(HashMap<&'static str, usize>);

impl Phrases {
    pub fn of(record: &str) -> Self {
        let mut found: HashMap<&str, usize> = HashMap::new();
        for hit in SEARCHER.find_overlapping_iter(&squeeze(record)) {
            found.entry(PHRASES[hit.pattern().as_usize()]).or_insert(hit.start());
        }
        Self(found)
    }

    pub fn has(&self, signs: &[&str]) -> bool {
        self.position(signs).is_some()
    }

    /// What the record means, and where it says so.
    pub fn meaning(&self) -> Option<(Cause, usize)> {
        // Most records of a log are imports, or hold no phrase.
        if self.0.is_empty() || self.0.len() == 1 && self.has(IMPORTED) {
            return None;
        }
        let mut meanings = DECISIVE.iter().chain(ORDINARY);
        let (cause, at) =
            meanings.find_map(|(cause, signs)| Some((*cause, self.position(signs)?)))?;
        let cause = match cause {
            Cause::Freezer if self.has(IN_STATE_FREEZER) => Cause::StateHistory,
            // geth cuts its history back to the state on disk after every unclean stop.
            Cause::Truncation if self.has(IN_STATE_FREEZER) => Cause::UncleanStop,
            Cause::AbsentState if self.has(OWN_FAILURE) && !self.has(REQUESTED) => Cause::HeadState,
            cause => cause,
        };
        Some((cause, at))
    }

    fn position(&self, signs: &[&str]) -> Option<usize> {
        signs.iter().find_map(|sign| {
            let mut starts = sign.split(AND).map(|phrase| self.0.get(phrase).copied());
            starts.try_fold(0, |last: usize, start| Some(last.max(start?)))
        })
    }
}
